package keyspace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/codec"
)

// A Salvager loads a checkpoint that lacks some of its records. It
// leaves out each key that is incomplete.
type Salvager struct {
	loader loader
	source checkpoint.RecordReader
	keep   func(key, record []byte)
	lose   func(error)

	hasMeta bool
	held    codec.Writer // the records of the object being loaded
	refused []byte       // the record key of the last object left out
}

// Salvager returns a salvager for k, which must be new. It is given the index, and reads
// the other records from source. It passes the records that it accepts to keep, which must
// put them in k's store before k is used, and says what it leaves out to lose.
func (k *Keyspace) Salvager(source checkpoint.RecordReader, keep func(key, record []byte), lose func(error)) *Salvager {
	return &Salvager{loader: loader{keyspace: k}, source: source, keep: keep, lose: lose}
}

// Load takes the next record, in key order. It keeps neither argument.
func (s *Salvager) Load(key, record []byte) {
	if len(key) < objectKeyLen || key[0] != recordObject {
		if err := s.loader.load(key, record); err != nil {
			s.lose(err)
			return
		}
		s.hasMeta = s.hasMeta || key[0] == recordMeta
		s.keep(key, record)
		return
	}
	head, number := key[:objectKeyLen], binary.BigEndian.Uint64(key[1:])
	if bytes.Equal(head, s.refused) {
		return
	}
	if o := s.loader.object; o == nil || o.number != number {
		s.Finish()
	}
	if !s.hasMeta && len(key) == objectKeyLen {
		s.assumeMeta(number, record)
	}
	err := s.loader.load(key, record)
	if err == nil {
		s.held.Bytes(key).Bytes(record)
		return
	}
	s.refused = bytes.Clone(head)
	if s.loader.object != nil {
		s.drop(s.loader.object.damaged(err))
	} else {
		s.lose(errors.New("a key whose name cannot be read"))
	}
}

// assumeMeta makes room for an object as if no databases were ever swapped.
func (s *Salvager) assumeMeta(number uint64, head []byte) {
	l, r := &s.loader, codec.NewReader(head)
	if len(l.spaces) == 0 {
		s.lose(errors.New("the numbering of the databases: any SWAPDB is undone"))
	}
	r.Byte()
	for space := min(r.Size(), maxDBIndex); len(l.spaces) <= space; {
		l.spaces = append(l.spaces, l.keyspace.DB(len(l.spaces)))
	}
	l.keyspace.nextNumber = number + 1
}

// Finish completes the last object. It follows the last record.
func (s *Salvager) Finish() {
	if o := s.loader.object; o != nil && o.Cold() {
		if err := s.keepValue(o); err != nil {
			s.drop(err)
		}
	}
	if err := s.loader.finish(); err != nil {
		s.drop(err)
	}
	for r := codec.NewReader(s.held.Buf); r.More(); {
		s.keep(r.Bytes(), r.Bytes())
	}
	s.held.Buf = s.held.Buf[:0]
}

// keepValue copies a value that is apart from the index, once all of it has proved sound.
func (s *Salvager) keepValue(o *Object) error {
	k := o.db.keyspace
	own := k.store
	k.store = s.source
	err := o.verify()
	k.store = own
	for _, prefix := range []byte{recordValue, recordPage} {
		if start, end := objectSpan(prefix, o.number); err == nil {
			err = s.source.Records(start, end, func(key, record []byte) error {
				s.keep(key, record)
				return nil
			})
		}
	}
	return err
}

func (s *Salvager) drop(cause error) {
	s.lose(fmt.Errorf("all of %w", cause))
	s.loader.object, s.held.Buf = nil, s.held.Buf[:0]
}

// BlockKeys yields the name of each block in use, once for each stream that uses it.
func (k *Keyspace) BlockKeys() iter.Seq[checkpoint.BlockKey] {
	return func(yield func(checkpoint.BlockKey) bool) {
		for s := range k.streams() {
			for key := range s.BlockKeys() {
				if !yield(key) {
					return
				}
			}
		}
	}
}

// DeleteUnreadable deletes, as XDEL would, the entries of every block that
// cannot be read, and says which to lose. The changes are not logged.
func (k *Keyspace) DeleteUnreadable(lose func(error)) {
	for s := range k.streams() {
		for _, gap := range s.Gaps() {
			before := s.Len()
			for pos := gap.From; pos < gap.To; pos++ {
				s.DeleteEntry(pos, 0)
				k.TakeEffects()
			}
			lose(s.damaged(fmt.Errorf("%d entries with IDs after %v, up to %v", before-s.Len(), gap.After, gap.Last)))
		}
	}
}
