package keyspace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/state/codec"
)

// A Loader fills an empty keyspace from a checkpoint's records.
type Loader struct {
	keyspace *Keyspace
	spaces   []*DB
	object   *Object             // the one whose parts are arriving
	visit    func(*Object) error // gets each object, in place of the keyspace
}

// Loader returns a loader for k, which must be new.
func (k *Keyspace) Loader() *Loader { return &Loader{keyspace: k} }

// Visitor returns a loader that passes each object to visit, for reading only, and
// keeps none. k must be new, and is of no use afterwards.
func (k *Keyspace) Visitor(visit func(*Object) error) *Loader {
	return &Loader{keyspace: k, visit: visit}
}

// Load takes the next record, in key order. It keeps neither argument.
func (l *Loader) Load(key, record []byte) error {
	r := codec.NewReader(record)
	switch {
	case len(key) > 1 && key[0] == recordCatalog:
		l.keyspace.catalog[string(key[1:])] = slices.Clone(record)
		return nil
	case len(key) == 1 && key[0] == recordMeta:
		l.loadMeta(r)
	case len(key) < objectKeyLen || key[0] != recordObject:
		r.Fail()
	case len(key) == objectKeyLen:
		if err := l.Finish(); err != nil {
			return err
		}
		l.loadHead(binary.BigEndian.Uint64(key[1:]), r)
	case l.object != nil && l.object.number == binary.BigEndian.Uint64(key[1:]):
		l.object.state |= stateHasParts
		l.object.value.LoadPart(key[objectKeyLen:], r)
	default:
		r.Fail()
	}
	if err := r.End(); err != nil {
		return fmt.Errorf("checkpoint record %.40q: %w", key, err)
	}
	return nil
}

func (l *Loader) loadMeta(r *codec.Reader) {
	k := l.keyspace
	k.nextNumber = r.Uint()
	l.spaces = make([]*DB, r.Count())
	for index := range l.spaces {
		db := k.DB(index)
		db.space = r.Size()
		if db.space >= len(l.spaces) || l.spaces[db.space] != nil {
			r.Fail()
			return
		}
		l.spaces[db.space] = db
	}
	if r.More() {
		k.format = k.decodeFormat(r)
	}
}

func (l *Loader) loadHead(number uint64, r *codec.Reader) {
	kind, space, key, expireAt := Kind(r.Byte()), r.Size(), r.Text(), r.Int()
	if behaviors[kind] == nil || space >= len(l.spaces) || number >= l.keyspace.nextNumber || l.spaces[space] == nil {
		r.Fail()
		return
	}
	o := &Object{key: key, db: l.spaces[space], number: number, expireAt: expireAt, kind: kind, state: stateStored}
	o.value = behaviors[kind].empty(o)
	o.value.Load(r)
	l.object = o
}

// Finish completes the last object. It follows the last record.
func (l *Loader) Finish() error {
	o := l.object
	l.object = nil
	if o == nil {
		return nil
	}
	if err := o.value.Loaded(); err != nil {
		return o.damaged(err)
	}
	if l.visit != nil {
		return l.visit(o)
	}
	if o.db.keys.FindString(o.key) != nil {
		return o.damaged(errors.New("it is stored twice"))
	}
	o.db.insert(o)
	o.reschedule()
	o.review()
	o.counted = int64(o.Memory())
	l.keyspace.memory += o.counted
	return nil
}

func (o *Object) damaged(err error) error {
	return fmt.Errorf("%v %.100q in database %d: %w", o.kind, o.key, o.db.index, err)
}
