package keyspace

import (
	"errors"
	"math"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/list"
	"github.com/millrace/millrace/internal/state/stream"
)

// A value is cold while only the store has it. Its key then takes one of two forms:
//
//   - An Object whose value is a coldValue. That is enough to inspect, expire or delete it.
//   - A stub, which has no Object and so no deadline. A lookup makes the Object again.
//
// A cold value is read back before it is used or changed, so a checkpoint never has to save one.

// A coldValue stands in for a value that is in the store.
type coldValue struct {
	checkpoint.Value       // never called
	nextExpiry       int64 // of a hash's fields
}

var coldWithoutExpiry = new(coldValue)

func (*coldValue) Memory() int         { return 0 }
func (v *coldValue) NextExpiry() int64 { return v.nextExpiry }

// A slot is a database's entry for a name.
type slot struct {
	object *Object // nil while the stub stands for it
	stub   stub
}

// A stub holds an object's number (51 bits), kind (3) and state (10). The time of its
// last use is the entry's tag.
type stub uint64

func stubOf(o *Object) stub { return stub(o.number<<13 | uint64(o.kind)<<10 | uint64(o.state)) }

func (s stub) number() uint64     { return uint64(s >> 13) }
func (s stub) kind() Kind         { return Kind(s >> 10 & 7) }
func (s stub) state() objectState { return objectState(s & (1<<10 - 1)) }

// find returns the object with index i in the database, which may be -1 for none.
func (db *DB) find(i int) *Object {
	if i < 0 {
		return nil
	}
	if _, s := db.keys.At(i); s.object != nil {
		return s.object
	}
	return db.revive(i)
}

// revive gives the stub with index i its Object again.
func (db *DB) revive(i int) *Object {
	o := db.objectFor(i)
	o.counted, o.pinned = stubBytes(o.key, stubOf(o)), uint32(slotBytes+len(o.key))
	if !o.Cold() {
		o.unpack()
		db.keys.MoveKey(i, o.key)
	}
	db.keys.SetAt(i, slot{object: o})
	db.keyspace.noteLoaded(o.count())
	return o
}

func (db *DB) objectFor(i int) *Object {
	key, s := db.keys.At(i)
	return &Object{
		key: key, db: db, value: coldWithoutExpiry, usedAt: *db.keys.Tag(i),
		number: s.stub.number(), kind: s.stub.kind(), state: s.stub.state(),
	}
}

// view returns the object with index i for reading only, and leaves a stub as it is.
func (db *DB) view(i int) *Object {
	if _, s := db.keys.At(i); s.object != nil {
		return s.object
	}
	o := db.objectFor(i)
	if !o.Cold() {
		o.value = packedValue
	}
	o.state |= stateBorrowed | stateCold
	return o
}

// borrow returns o for reading only. If it is cold, its value stays out of the keyspace.
func (o *Object) borrow() *Object {
	if !o.Cold() {
		return o
	}
	borrowed := *o
	borrowed.state |= stateBorrowed
	return &borrowed
}

// Cold reports whether the value is only in the store.
func (o *Object) Cold() bool { return o.state&stateCold != 0 }

// Load brings a cold value into memory until the end of the command. Whatever uses a
// value calls it. A command has to only if it would otherwise make a change first.
//
// It panics with a stream.ReadError if the store fails, and under MayWait with a Fetch.
func (o *Object) Load() {
	if o.Cold() {
		o.loadCold()
	}
}

// loadAs is Load for a caller that has no use for a value of another kind.
func (o *Object) loadAs(kind Kind) {
	if o.Cold() && o.kind == kind {
		o.loadCold()
	}
}

func (o *Object) loadCold() {
	if o.value == value(packedValue) {
		o.unpack()
		return
	}
	k := o.db.keyspace
	if k.mayWait() && o.state&stateBorrowed == 0 {
		k.Stats.Hits = k.begun.hits // The next run counts them.
		panic(k.fetchOf(o))
	}
	v, err := readValue(k.store, stubOf(o))
	if err != nil {
		panic(&stream.ReadError{Err: o.damaged(err)})
	}
	o.admit(v)
}

// admit makes v, which was read from the store, the value of the cold object.
func (o *Object) admit(v value) {
	k := o.db.keyspace
	o.value, o.state = v, o.state&^stateCold
	o.attachPages()
	if o.state&stateBorrowed != 0 {
		return
	}
	delete(k.fetches, o.number)
	k.cold--
	k.Stats.ValuesRead++
	k.noteLoaded(o.count())
	k.ahead.noteValue(stubOf(o))
}

// readValue decodes a stored value that is no stream. It may run on any goroutine.
func readValue(from checkpoint.RecordReader, s stub) (value, error) {
	v, err := readRecords(from, s, math.MaxInt)
	if err != nil {
		return nil, err
	}
	return v, v.Loaded()
}

// readRecords loads the head of a stored value, and at most so many of its parts.
func readRecords(from checkpoint.RecordReader, s stub, parts int) (value, error) {
	v, found := behaviors[s.kind()].empty(nil), false
	start, end := objectSpan(s.state().valuePrefix(), s.number())
	r := new(codec.Reader) // A long list has a part for each chunk.
	err := from.Records(start, end, func(key, record []byte) error {
		*r = *codec.NewReader(record)
		switch {
		case len(key) == objectKeyLen:
			if s.state()&stateApart == 0 {
				readName(r)
			}
			v.Load(r)
			found = true
		case parts == 0:
			return errReadEnough
		case found:
			v.LoadPart(key[objectKeyLen:], r)
			parts--
		default:
			return errMissingRecord
		}
		return r.End()
	})
	switch {
	case err != nil && !errors.Is(err, errReadEnough):
		return nil, err
	case !found:
		return nil, errMissingRecord
	}
	return v, nil
}

var (
	errMissingRecord = errors.New("a record is missing from the store")
	errReadEnough    = errors.New("enough records have been read")
)

// attachPages tells a list that has been loaded or saved where its chunks are.
func (o *Object) attachPages() {
	if l, ok := o.value.(list.Editor); ok {
		l.Attach((*objectPages)(o))
	}
}

// objectPages is an Object as a checkpoint.PageReader.
type objectPages Object

func (p *objectPages) ReadPage(key []byte, decode func(*codec.Reader)) {
	o := (*Object)(p)
	k, found := o.db.keyspace, false
	start := append(appendObjectKey(nil, o.state.pagePrefix(), o.number), key...)
	err := k.store.Records(start, append(start[:len(start):len(start)], 0), func(_, page []byte) error {
		r := codec.NewReader(page)
		decode(r)
		found = true
		return r.End()
	})
	if err == nil && !found {
		err = errMissingRecord
	}
	if err != nil {
		panic(&stream.ReadError{Err: o.damaged(err)})
	}
}
