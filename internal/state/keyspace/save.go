package keyspace

import (
	"encoding/binary"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/codec"
)

// Checkpoint records, in key order. Object numbers are big-endian u64.
//
//	'c' name          a catalog entry
//	'm'               the next object number, the space of each database, and any format above 1
//	'o' number        kind, space, key, expiry, then the value's head
//	'o' number part   a part of that value
const (
	recordCatalog = 'c'
	recordMeta    = 'm'
	recordObject  = 'o'
	objectKeyLen  = 9
)

// A step of a checkpoint stops after this many objects or bytes.
const (
	stepObjects = 512
	stepBytes   = 512 << 10
)

type saveState uint8

const (
	stateChanged  saveState = 1 << iota // it has changed since the last cut
	stateQueued                         // the checkpoint under way has yet to save it
	stateStored                         // has a head in the store
	stateHasParts                       // may have parts there
)

// A saver writes checkpoints a step at a time. The cut only notes which objects
// to save. If one of them is about to change again, it is saved first.
type saver struct {
	dirty   bool  // whether anything has changed since the last cut
	grown   int64 // bytes of memory that values have gained since then
	changed []*Object
	catalog []string

	batch   checkpoint.Batch
	queue   []*Object
	object  *Object // the one being saved
	key     []byte
	head    codec.Writer
	written int
}

// change must precede any change to o. record calls it.
func (o *Object) change() {
	k := o.db.keyspace
	if o.state&stateChanged == 0 {
		k.saver.saveIfQueued(o)
		o.state |= stateChanged
		k.saver.changed = append(k.saver.changed, o)
	}
	if k.measuring != o {
		k.measure()
		k.measuring = o
	}
}

// Unsaved says roughly what the next checkpoint would write: a number of objects
// and blocks, which is 0 only if there is nothing, and the bytes of new entries.
func (k *Keyspace) Unsaved() (objects, bytes int) {
	// A changed block costs a few times what a changed key does, above all in memory.
	const blockWeight = 4
	objects = max(len(k.saver.changed), blockWeight*k.cache.Changes())
	if k.saver.dirty {
		objects = max(objects, 1)
	}
	// Growth counts for less, since values are far smaller on disk than in memory.
	// It matters when a short effect, such as a copy, makes a large value.
	const growthDiscount = 8
	return objects, max(k.cache.Stats().UnsavedBytes, int(k.Growth()/growthDiscount))
}

// Growth returns the bytes of memory that values have gained since the last cut.
func (k *Keyspace) Growth() int64 {
	k.measure()
	return k.saver.grown
}

// BeginCheckpoint cuts a checkpoint of the state as it is now. No effects may
// be untaken, and the last checkpoint must have been stored.
func (k *Keyspace) BeginCheckpoint(batch checkpoint.Batch) {
	s := &k.saver
	k.measure()
	s.grown = 0
	s.batch, s.queue, s.changed, s.dirty = batch, s.changed, s.queue[:0], false
	for _, o := range s.queue {
		o.state = o.state&^stateChanged | stateQueued
	}
	for _, name := range s.catalog {
		if key, value := append([]byte{recordCatalog}, name...), k.catalog[name]; value != nil {
			batch.Put(key, value)
		} else {
			batch.Delete(key)
		}
	}
	s.catalog = nil
	var meta codec.Writer
	meta.Uint(k.nextNumber).Size(len(k.dbs))
	for _, db := range k.dbs {
		meta.Size(db.space)
	}
	if k.format > Format1 {
		meta.Size(int(k.format))
	}
	batch.Put([]byte{recordMeta}, meta.Buf)
	k.cache.BeginCheckpoint(batch)
}

// ContinueCheckpoint saves some more, and reports whether the batch is complete.
func (k *Keyspace) ContinueCheckpoint() (done bool) {
	s := &k.saver
	s.written = 0
	for i := 0; i < stepObjects && s.written < stepBytes && len(s.queue) > 0; i++ {
		if s.saveSlice(s.queue[0]) {
			break
		}
		s.saveIfQueued(s.queue[0])
		s.queue[0] = nil
		s.queue = s.queue[1:]
	}
	if len(s.queue) > 0 {
		return false
	}
	s.batch, s.object = nil, nil
	if cap(s.head.Buf) > stepBytes {
		s.head.Buf = nil
	}
	return true
}

// CheckpointStored says that the Archive can now read the last batch's blocks.
func (k *Keyspace) CheckpointStored() { k.cache.CheckpointStored() }

// saveSlice reports whether o has to wait for the next step.
func (s *saver) saveSlice(o *Object) (more bool) {
	v, sliced := o.value.(checkpoint.SlicedValue)
	s.object = o
	return sliced && o.state&stateQueued != 0 && v.SaveSlice(s, stepBytes)
}

func (s *saver) saveIfQueued(o *Object) {
	if o.state&stateQueued == 0 {
		return
	}
	o.state &^= stateQueued
	s.object = o
	switch {
	case o.value != nil:
		s.head.Buf = s.head.Buf[:0]
		s.head.Byte(byte(o.kind)).Size(o.db.space).Text(o.key).Int(o.expireAt)
		o.value.Save(&s.head, s)
		s.batch.Put(s.recordKey(nil), s.head.Buf)
		s.written += len(s.head.Buf)
		o.state |= stateStored
	case o.state&stateHasParts != 0:
		s.DeletePrefix(nil)
	case o.state&stateStored != 0:
		s.Delete(nil)
	}
}

func (s *saver) recordKey(part []byte) []byte {
	s.key = append(binary.BigEndian.AppendUint64(append(s.key[:0], recordObject), s.object.number), part...)
	return s.key
}

// Put implements checkpoint.Parts for the object being saved.
func (s *saver) Put(key, part []byte) {
	s.object.state |= stateHasParts
	s.written += len(key) + len(part)
	s.batch.Put(s.recordKey(key), part)
}

// Delete implements checkpoint.Parts.
func (s *saver) Delete(key []byte) { s.batch.Delete(s.recordKey(key)) }

// DeletePrefix implements checkpoint.Parts.
func (s *saver) DeletePrefix(prefix []byte) {
	start := s.recordKey(prefix)
	end := append([]byte(nil), start...)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	s.batch.DeleteRange(start, end)
}
