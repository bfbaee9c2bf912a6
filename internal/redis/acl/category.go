// Package acl decides what users may do, by Redis's rules.
//
// Invariants:
//   - A password is kept only as its hash, and no error's text quotes one.
//   - Changing a user makes a new one, so a refused rule changes nothing.
//   - A user's Rules make a user with the same permissions, which is how users are stored.
package acl

import "slices"

// Categories is a set of Redis's command categories.
type Categories uint32

// The categories, in the order in which Redis lists them.
const (
	Keyspace Categories = 1 << iota
	Read
	Write
	Set
	SortedSet
	List
	Hash
	String
	Array
	Bitmap
	HyperLogLog
	Geo
	Stream
	PubSub
	Admin
	Fast
	Slow
	Blocking
	Dangerous
	Connection
	Transaction
	Scripting
)

var categoryNames = [...]string{
	"keyspace", "read", "write", "set", "sortedset", "list", "hash", "string", "array", "bitmap", "hyperloglog", "geo",
	"stream", "pubsub", "admin", "fast", "slow", "blocking", "dangerous", "connection", "transaction", "scripting",
}

// CategoryNamed returns the category with this name in any letter case, or 0.
func CategoryNamed(name string) Categories {
	if bit := slices.Index(categoryNames[:], lower(name)); bit >= 0 {
		return 1 << bit
	}
	return 0
}

// Names returns the names of the categories in c, without the @.
func (c Categories) Names() []string {
	var names []string
	for bit, name := range categoryNames {
		if c&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}
