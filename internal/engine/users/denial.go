package users

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/redis/acl"
)

// A Denial is something that a user was refused.
type Denial struct {
	Reason       acl.Reason
	Object, User string // the object is a command, key or channel
}

// Explain does not name the key or channel.
func (d Denial) Explain() string {
	if d.Reason == acl.DeniedCommand {
		return d.ExplainInFull()
	}
	return fmt.Sprintf("No permissions to access a %v", d.Reason)
}

// ExplainInFull names what was refused.
func (d Denial) ExplainInFull() string {
	if d.Reason == acl.DeniedCommand {
		return fmt.Sprintf("User %s has no permissions to run the '%s' command", d.User, d.Object)
	}
	return fmt.Sprintf("User %s has no permissions to access the '%s' %v", d.User, d.Object, d.Reason)
}

const (
	// A denial adds to the count of an equal one that is among the newest
	// mergedEntries, and no older than mergedTime.
	mergedEntries = 10
	mergedTime    = time.Minute
	// maxLoggedName bounds the key, channel or user name that an entry keeps.
	maxLoggedName = 4 << 10
)

// A DenialLog is what ACL LOG shows.
type DenialLog struct {
	Entries []LoggedDenial // oldest first
	nextID  int64
}

// A LoggedDenial is one entry of that.
type LoggedDenial struct {
	Denial
	Context, Client  string
	ID, Count        int64
	Created, Updated time.Duration // since the Unix epoch
}

// Add gives an entry its ID, count and time of creation, and keeps it.
func (l *DenialLog) Add(entry LoggedDenial) {
	shortened := func(name string) string { return strings.Clone(name[:min(len(name), maxLoggedName)]) }
	entry.Object, entry.User = shortened(entry.Object), shortened(entry.User)
	entry.ID, entry.Count, entry.Created = l.nextID, 1, entry.Updated
	for i := len(l.Entries) - 1; i >= max(len(l.Entries)-mergedEntries, 0); i-- {
		if old := l.Entries[i]; old.Denial == entry.Denial && old.Context == entry.Context && entry.Updated-old.Updated <= mergedTime {
			entry.ID, entry.Count, entry.Created = old.ID, old.Count+1, old.Created
			l.Entries = slices.Delete(l.Entries, i, i+1)
			break
		}
	}
	if entry.Count == 1 {
		l.nextID++
	}
	l.Entries = append(l.Entries, entry)
}

// Trim drops the oldest entries beyond maxLen.
func (l *DenialLog) Trim(maxLen int) { l.Entries = l.Entries[max(len(l.Entries)-maxLen, 0):] }
