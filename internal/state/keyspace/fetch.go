package keyspace

import (
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// A Fetch is a cold value that a command has to wait for. Run reads it, and Admit then
// takes it in. Commands that want the same value meanwhile get the same Fetch.
type Fetch struct {
	store    checkpoint.RecordReader
	keyspace *Keyspace
	db       *DB
	key      string
	stub     stub
	value    value // nil if it could not be read
}

// mayWait reports whether the command may be abandoned and run again without anyone noticing.
func (k *Keyspace) mayWait() bool {
	return k.access&MayWait != 0 && k.Stats.Effects+k.Stats.Misses == k.begun.noticed
}

func (k *Keyspace) fetchOf(o *Object) *Fetch {
	if k.fetches[o.number] == nil {
		k.fetches[o.number] = &Fetch{store: k.store, keyspace: k, db: o.db, key: o.key, stub: stubOf(o)}
	}
	return k.fetches[o.number]
}

// Foresee returns the Fetch of a key that may soon be used, or nil if it needs none. Clients
// can see no effect of it. The value counts as in use, or else one that is always
// foreseen and never read would be evicted and fetched over and over.
func (db *DB) Foresee(key []byte) *Fetch {
	i := db.keys.Index(key)
	if i < 0 {
		return nil
	}
	if _, s := db.keys.At(i); s.object == nil && s.stub.state()&stateCold == 0 {
		return nil // It is packed.
	}
	o := db.find(i)
	o.state |= stateUsed
	if !o.Cold() || o.expired() {
		return nil
	}
	return db.keyspace.fetchOf(o)
}

// sizeBounds has the most memory that a value of each size class takes. The first class has no bound.
var sizeBounds = [...]int{0, 16 << 10, 64 << 10, 256 << 10}

// sizeClassOf returns the bits of the state of a value that took so much memory.
func sizeClassOf(bytes int64) objectState {
	class := slices.IndexFunc(sizeBounds[:], func(bound int) bool { return bytes <= int64(bound) })
	return objectState(max(class, 0)) << sizeClassShift
}

// MaxBytes bounds the value's memory. It is 0 for a large value, a list, or one that has been cold since the start.
func (f *Fetch) MaxBytes() int { return sizeBounds[f.stub.state()>>sizeClassShift] }

// HasParts is false of a value that is one record, which is some tens of KiB at most.
func (f *Fetch) HasParts() bool { return f.stub.state()&stateHasParts != 0 }

// Cancel is for a Fetch that will not be run.
func (f *Fetch) Cancel() { delete(f.keyspace.fetches, f.stub.number()) }

// Run may be called on any goroutine. If it fails, the command meets the error itself.
func (f *Fetch) Run() {
	if v, err := readValue(f.store, f.stub); err == nil {
		f.value = v
	}
}

// Admit follows Run. It does nothing if the key has been loaded or deleted meanwhile,
// since the value that was read may then be out of date, or if the keyspace is discarded.
func (f *Fetch) Admit() {
	k, number := f.keyspace, f.stub.number()
	if k.fetches[number] != f {
		return
	}
	delete(k.fetches, number)
	if o := f.db.find(f.db.keys.IndexString(f.key)); o != nil && o.number == number && f.value != nil {
		o.admit(f.value)
	}
}
