package keyspace

import (
	"github.com/millrace/millrace/internal/state/list"
	"github.com/millrace/millrace/internal/state/stream"
	"github.com/millrace/millrace/internal/state/zset"
)

// Monitoring looks at keys without leaving a trace. Nothing here counts as a use or a hit,
// expires a key, unpacks one, or brings a value into the keyspace.

// NameAt returns the name and the kind of one of the Len keys, and allocates nothing.
// The key may be one that View does not find.
func (db *DB) NameAt(i int) (string, Kind) {
	name, s := db.keys.At(i)
	if s.object != nil {
		return name, s.object.kind
	}
	return name, s.stub.kind()
}

// ScanStreams is Scan, but passes over the other kinds without making objects for them.
func (db *DB) ScanStreams(cursor uint64, count int, visit func(*Object)) uint64 {
	return db.keys.ScanIndexes(cursor, count, func(i int) {
		if _, kind := db.NameAt(i); kind != KindStream {
			return
		}
		if o := db.At(i); o != nil {
			visit(o)
		}
	})
}

// View returns the object at key for reading only, or nil. If the value is cold, each
// view reads it on the spot when it is first used.
func (db *DB) View(key string) *Object {
	db.keyspace.noteReadString(key)
	i := db.keys.IndexString(key)
	if i < 0 || db.keyspace.isForeign(key) {
		return nil
	}
	if o := db.view(i); !o.expired() {
		return o.borrow()
	}
	return nil
}

// NeedsStore reports whether using the value begins with a read of the store.
func (o *Object) NeedsStore() bool { return o.Cold() && o.value != value(packedValue) }

// Bulky reports whether that read may be of any number of records.
func (o *Object) Bulky() bool { return o.NeedsStore() && o.state&stateHasParts != 0 }

// Glimpse returns the length of a list or a sorted set, and some member of the latter. It
// reads only the first records of a value that is Bulky.
func (o *Object) Glimpse() (length int, member []byte) {
	if !o.Bulky() {
		if o.kind == KindList {
			return o.AsList().Len(), nil
		}
		return o.AsZSet().Len(), firstMember(o.AsZSet().Set)
	}
	v, err := readRecords(o.db.keyspace.store, stubOf(o), 1)
	if err != nil {
		panic(&stream.ReadError{Err: o.damaged(err)})
	}
	if l, ok := v.(list.Editor); ok {
		return l.LoadingLen(), nil
	}
	z, _ := v.(zset.Editor)
	return z.LoadingLen(), firstMember(z.ReadOnly())
}

func firstMember(s *zset.Set) (member []byte) {
	if s.Len() > 0 {
		member, _ = s.At(0)
	}
	return member
}
