package keyspace

import (
	"github.com/millrace/millrace/internal/state/heap"
	"github.com/millrace/millrace/internal/state/stream"
)

// An Object is a key with its value. It keeps its identity through RENAME and
// MOVE, and must not be used after it is deleted, or kept past a command unless it is a stream.
type Object struct {
	key      string
	db       *DB
	value    value  // nil once deleted
	number   uint64 // never reused; names its records in the store
	expireAt int64
	counted  int64 // its share of Keyspace.memory
	deadline heap.Handle
	usedAt   uint32 // Unix seconds
	pinned   uint32 // its share of Keyspace.pinned, or whollyPinned
	state    objectState
	kind     Kind
	savedIn  uint8 // see saver.isSaving
}

type objectState uint16

const (
	stateChanged  objectState = 1 << iota // it has changed since the last cut
	stateQueued                           // the checkpoint under way has yet to save it
	stateStored                           // has a head in the store
	stateHasParts                         // may have parts there
	stateApart                            // its value is stored apart from the index
	stateCold                             // its value is only in the store
	stateUsed                             // since the hand of eviction last passed it
	stateBorrowed                         // it is a copy for reading, which no database lists

	// Two more bits hold the size class of a cold value, an index of sizeBounds.
	sizeClassShift             = iota
	sizeClassBits  objectState = 3 << sizeClassShift
)

// editorOf returns o's value, or the zero E if it is of another kind. Editors must
// not leave this package, since a change that is made without an effect is lost.
func editorOf[E value](o *Object) E {
	editor, _ := o.value.(E)
	return editor
}

// Exists reports whether a lookup found the key. o may be nil.
func (o *Object) Exists() bool { return o != nil }

// Key returns the object's name.
func (o *Object) Key() string { return o.key }

// DB returns the database that holds the object.
func (o *Object) DB() *DB { return o.db }

// Kind returns the object's type.
func (o *Object) Kind() Kind { return o.kind }

// Encoding returns Redis's name for the nearest thing to the value's layout.
func (o *Object) Encoding() string {
	o.Load()
	if o.kind == KindString {
		return o.AsText().encoding()
	}
	if v, ok := o.value.(interface{ Encoding() string }); ok {
		return v.Encoding()
	}
	return o.kind.String()
}

func (o *Object) use(unixMs int64) {
	o.usedAt = uint32(unixMs / 1000)
	o.state |= stateUsed
}

// IdleSeconds returns the time since a command last used the object.
func (o *Object) IdleSeconds() int64 {
	if o.usedAt == 0 {
		return 0 // it has not been used since the server started
	}
	return max(o.db.keyspace.now/1000-int64(o.usedAt), 0)
}

// Delete removes the key.
func (o *Object) Delete() {
	o.record(opDelete)
	o.db.remove(o)
	o.discard()
}

// discard frees an object that no database lists any more.
func (o *Object) discard() {
	k := o.db.keyspace
	k.deadlines.Remove(&o.deadline)
	k.saver.forget(o)
	if s, ok := o.value.(stream.Editor); ok {
		s.Release()
		if s.Upkeep() != nil {
			o.AsStream().ReviewAt(stream.Never)
		}
	}
	if o.Cold() {
		k.cold--
	}
	o.value, o.state = nil, o.state&^stateCold
}

// MoveTo gives the object a name that is free in db.
func (o *Object) MoveTo(db *DB, key []byte) {
	o.Load()
	o.record(opMove).Size(db.index).Bytes(key)
	o.db.remove(o)
	o.db, o.key = db, string(key)
	db.insert(o)
	o.review()
}

// LoadWhole is Load, and brings in all of a list as well.
func (o *Object) LoadWhole() {
	o.Load()
	if l := o.AsList(); o.kind == KindList && l.ColdBytes() > 0 {
		l.warm(l.edit().WarmAll)
	}
}

// CopyTo makes a copy, with the same expiry, under a name that is free in db.
func (o *Object) CopyTo(db *DB, key []byte) *Object {
	o.LoadWhole()
	o.record(opCopy).Size(db.index).Bytes(key)
	copied := db.newObject(key, o.kind)
	copied.value, copied.expireAt = behaviors[o.kind].clone(o, copied), o.expireAt
	copied.change()
	db.insert(copied)
	copied.reschedule()
	copied.review()
	return copied
}
