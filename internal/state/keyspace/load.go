package keyspace

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/stream"
)

// A loader fills an empty keyspace from the records of a checkpoint's index.
type loader struct {
	keyspace *Keyspace
	spaces   []*DB
	object   *Object             // the one whose parts are arriving
	visit    func(*Object) error // gets each object, in place of the keyspace
	reader   codec.Reader        // whose memory each record reuses
	spare    *Object             // that of a key which has become a stub

	foreignStreams []*Object // They go last, since other streams may share their blocks.
}

// Load fills k, which must be new, from its store's index. Values that are stored
// apart from that stay cold, and so do the others once the limits are reached.
func (k *Keyspace) Load(ctx context.Context) error { return (&loader{keyspace: k}).run(ctx) }

// LoadCatalog is Load for the catalog alone.
func (k *Keyspace) LoadCatalog() error {
	return k.store.Records([]byte{recordCatalog}, []byte{recordCatalog + 1}, (&loader{keyspace: k}).load)
}

// Visit passes each key in k's store to visit, and keeps none. Only a stream may be changed,
// which the store does not see. k must be new, and is of no use afterwards.
func (k *Keyspace) Visit(visit func(*Object) error) error {
	return (&loader{keyspace: k, visit: visit}).run(context.Background())
}

func (l *loader) run(ctx context.Context) error {
	err := l.keyspace.store.Records(nil, []byte{recordValue}, func(key, record []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return l.load(key, record)
	})
	if err != nil {
		return err
	}
	if err := l.finish(); err != nil {
		return err
	}
	for _, o := range l.foreignStreams {
		o.abandon()
	}
	l.keyspace.hasForeign = false
	return nil
}

// load takes the next record, in key order. It keeps neither argument.
func (l *loader) load(key, record []byte) error {
	l.reader = *codec.NewReader(record)
	r := &l.reader
	switch {
	case len(key) > 1 && key[0] == recordCatalog:
		l.keyspace.catalog[string(key[1:])] = slices.Clone(record)
		if string(key[1:]) != shareEntry {
			return nil
		}
		l.keyspace.narrowing = narrowing{share: decodeShare(r), hasForeign: true}
	case len(key) == 1 && key[0] == recordMeta:
		l.loadMeta(r)
	case len(key) < objectKeyLen || key[0] != recordObject:
		r.Fail()
	case len(key) == objectKeyLen:
		if err := l.finish(); err != nil {
			return err
		}
		l.loadHead(binary.BigEndian.Uint64(key[1:]), r)
	case l.object != nil && !l.object.Cold() && l.object.number == binary.BigEndian.Uint64(key[1:]):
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

func (l *loader) loadMeta(r *codec.Reader) {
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

func (l *loader) loadHead(number uint64, r *codec.Reader) {
	name := readName(r)
	if behaviors[name.kind] == nil || name.space >= len(l.spaces) || number >= l.keyspace.nextNumber || l.spaces[name.space] == nil {
		r.Fail()
		return
	}
	o := l.spare
	if o == nil {
		o = new(Object)
	}
	*o = Object{key: string(name.key), db: l.spaces[name.space], number: number, expireAt: name.expireAt, kind: name.kind, state: stateStored}
	l.object, l.spare = o, nil
	if !name.apart {
		o.value = behaviors[o.kind].empty(o)
		o.value.Load(r)
		return
	}
	r.Require(o.kind != KindStream)
	o.state |= stateApart
	if r.Bool() {
		o.state |= stateHasParts
	}
	o.makeCold(r.Int())
}

// finish completes the last object. It follows the last record.
func (l *loader) finish() error {
	k, o := l.keyspace, l.object
	l.object = nil
	if o == nil {
		return nil
	}
	switch {
	case !k.isForeign(o.key):
	case l.visit != nil:
		return nil
	case o.kind == KindStream:
		l.foreignStreams = append(l.foreignStreams, o)
	default:
		k.saver.deleted, l.spare = append(k.saver.deleted, stubOf(o)), o
		return nil
	}
	if !o.Cold() {
		if err := o.value.Loaded(); err != nil {
			return o.damaged(err)
		}
		o.attachPages()
	}
	if l.visit != nil {
		if o.kind != KindStream {
			o.state |= stateBorrowed
		}
		if err := stream.Guard(o.Load); err != nil {
			return err
		}
		return l.visit(o)
	}
	if o.db.keys.IndexString(o.key) >= 0 {
		return o.damaged(errors.New("it is stored twice"))
	}
	o.db.insert(o)
	o.reschedule()
	o.review()
	o.count()
	switch last := o.db.Len() - 1; {
	case o.Cold():
		k.cold++
		o.db.evict(last)
	case k.excess() > 0:
		o.db.passHand(last)
	case last >= k.packFrom:
		o.db.packIfIdle(last, o)
	}
	o.db.packing.stored = o.db.Len()
	if o.value == nil {
		l.spare = o
	}
	return nil
}

func (o *Object) damaged(err error) error {
	return fmt.Errorf("%v %.100q in database %d: %w", o.kind, o.key, o.db.index, err)
}
