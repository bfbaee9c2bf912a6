package keyspace

import (
	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/codec"
)

// A step of a checkpoint stops after this many objects or bytes.
const (
	stepObjects = 512
	stepBytes   = 512 << 10
)

// These convert what a short effect has done to saver.work.
const (
	combinedBytesPerWork  = 256
	discardedBytesPerWork = 64
	workPerMember         = 4
)

// A saver writes checkpoints a step at a time. The cut only notes which objects
// to save. If one of them is about to change again, it is saved first.
type saver struct {
	dirty bool  // whether anything has changed since the last cut
	grown int64 // bytes of memory that values have gained since then
	// rewritten counts the bytes that were stored already, and are stored again for a change among them.
	rewritten int64
	// work is what replaying the effects costs beyond their length, as the bytes of log that would take as long.
	work    int64
	changed []*Object
	catalog []string
	// Flushing a database deletes keys that have no Object. Flushing the last deletes all
	// that is below a number.
	deleted      []stub
	deletedBelow uint64

	serial    uint8 // of the last checkpoint begun
	storing   bool  // it has yet to reach the store
	separates bool  // its format can store values apart
	deleting  []stub
	batch     checkpoint.Batch
	queue     []*Object
	deferred  []func() (more bool) // what saved values have left for later
	object    *Object              // the one being saved
	key       []byte
	head      codec.Writer
	written   int
}

// change must precede any change to o. record calls it.
func (o *Object) change() {
	k := o.db.keyspace
	if o.state&stateChanged == 0 {
		if o.state&stateBorrowed != 0 {
			panic("keyspace: a change to an object that is only for reading")
		}
		k.saver.saveIfQueued(o)
		o.state |= stateChanged
		k.saver.changed = append(k.saver.changed, o)
		if o.state&stateHasParts == 0 {
			k.saver.rewritten += o.counted
		}
	}
	if k.measuring != o {
		k.measure()
		k.measuring = o
	}
}

// forget is told of an object that is discarded. If no checkpoint has it, none will have to
// write it, but a replay would still make it.
func (s *saver) forget(o *Object) {
	if o.state&stateStored == 0 {
		s.grown = max(s.grown-o.counted, 0)
		s.work += o.counted / discardedBytesPerWork
	}
}

// Unsaved says roughly what the next checkpoint would write, or spare a recovery: a number of
// objects and blocks, which is 0 only if there is nothing, and a number of bytes.
func (k *Keyspace) Unsaved() (objects, bytes int) {
	// A changed block costs a few times what a changed key does, above all in memory.
	const blockWeight = 4
	objects = max(len(k.saver.changed)+len(k.saver.deleted), blockWeight*k.cache.Changes())
	if k.saver.dirty {
		objects = max(objects, 1)
	}
	// Growth counts for less, since values are far smaller on disk than in memory.
	// It matters when a short effect, such as a copy, makes a large value.
	const growthDiscount = 8
	k.measure()
	return objects, max(k.cache.Stats().UnsavedBytes, int((k.Growth()+k.saver.rewritten)/growthDiscount+k.saver.work))
}

// Growth returns the bytes of memory that values have gained since the last cut. It is asked before each
// write, so it leaves out what the latest object has gained since Memory or Pinned was last called.
func (k *Keyspace) Growth() int64 { return k.saver.grown }

// ChangedBytes returns about the most that the next checkpoint will write of values. That can be far
// more than the log has, since a short effect can copy a value, or change one byte of a page.
func (k *Keyspace) ChangedBytes() int64 { return min(k.Growth()+k.saver.rewritten, k.memory) }

// BeginCheckpoint cuts a checkpoint of the state as it is now. No effects may
// be untaken, and the last checkpoint must have been stored.
func (k *Keyspace) BeginCheckpoint(batch checkpoint.Batch) {
	s := &k.saver
	k.measure()
	s.grown, s.rewritten, s.work = 0, 0, 0
	s.batch, s.queue, s.changed, s.dirty = batch, s.changed, s.queue[:0], false
	s.serial, s.storing, s.separates = s.serial+1, true, k.format > Format1
	for _, o := range s.queue {
		o.state, o.savedIn = o.state&^stateChanged|stateQueued, s.serial
	}
	if s.deletedBelow > 0 {
		for _, prefix := range []byte{recordObject, recordValue, recordPage} {
			batch.DeleteRange([]byte{prefix}, appendObjectKey(nil, prefix, s.deletedBelow))
		}
	}
	s.deleting, s.deleted, s.deletedBelow = s.deleted, nil, 0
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
		db.packing.cut = db.Len()
	}
	if k.format > Format1 {
		meta.Size(int(k.format))
	}
	batch.Put([]byte{recordMeta}, meta.Buf)
	k.cache.BeginCheckpoint(batch, k.format > Format1)
}

// ContinueCheckpoint saves some more, and reports whether the batch is complete.
func (k *Keyspace) ContinueCheckpoint() (done bool) {
	s := &k.saver
	s.written = 0
	for i := 0; i < stepObjects && s.written < stepBytes && len(s.queue) > 0; i++ {
		if i%MaxLookahead == 0 {
			k.touched += touch(s.queue[:min(len(s.queue), MaxLookahead)])
		}
		if s.saveSlice(s.queue[0]) {
			break
		}
		s.saveIfQueued(s.queue[0])
		s.queue[0] = nil
		s.queue = s.queue[1:]
	}
	for i := 0; i < stepObjects && len(s.deleting) > 0; i++ {
		s.deleteRecords(s.deleting[0])
		s.deleting = s.deleting[1:]
	}
	if len(s.deferred) > 0 && !s.deferred[0]() {
		s.deferred = s.deferred[1:]
	}
	if len(s.queue) > 0 || len(s.deleting) > 0 || len(s.deferred) > 0 {
		return false
	}
	s.batch, s.object, s.deleting, s.deferred = nil, nil, nil, nil
	if cap(s.head.Buf) > stepBytes {
		s.head.Buf = nil
	}
	return true
}

// CheckpointStored says that the store can now read the last batch.
func (k *Keyspace) CheckpointStored() {
	k.saver.storing = false
	for _, db := range k.dbs {
		db.packing.stored = db.packing.cut
	}
	k.packDue = true
	k.renewHope()
	k.cache.CheckpointStored()
}

// isSaving reports whether o may be in a checkpoint that the store does not have yet.
// Serial numbers wrap around, which can only delay an eviction.
func (s *saver) isSaving(o *Object) bool { return s.storing && o.savedIn == s.serial }

// saveSlice reports whether o has to wait for the next step.
func (s *saver) saveSlice(o *Object) (more bool) {
	v, sliced := o.value.(checkpoint.SlicedValue)
	s.object = o
	return sliced && o.state&stateQueued != 0 && v.SaveSlice((*partWriter)(s), stepBytes)
}

func (s *saver) saveIfQueued(o *Object) {
	if o.state&stateQueued == 0 {
		return
	}
	o.state &^= stateQueued
	s.object = o
	if o.value == nil {
		s.deleteRecords(stubOf(o))
		return
	}
	s.head.Buf = s.head.Buf[:0]
	writeName(&s.head, o)
	nameLen := len(s.head.Buf)
	o.value.Save(&s.head, (*partWriter)(s))
	s.written += len(s.head.Buf)
	if s.mayBeApart() && (o.state&stateApart != 0 || len(s.head.Buf)-nameLen > maxInlineBytes) {
		o.state |= stateApart
		s.batch.Put(s.recordKey(recordValue, nil), s.head.Buf[nameLen:])
		s.head.Buf = s.head.Buf[:nameLen]
		s.head.Buf[0] |= apartFlag
		s.head.Bool(o.state&stateHasParts != 0).Int(o.nextExpiry())
	}
	s.batch.Put(s.recordKey(recordObject, nil), s.head.Buf)
	o.state |= stateStored
	o.attachPages()
}

// mayBeApart reports whether the value being saved is, or can now be, apart from the index.
func (s *saver) mayBeApart() bool {
	o := s.object
	return s.separates && o.kind != KindStream && o.state&(stateHasParts|stateApart) != stateHasParts
}

func (s *saver) deleteRecords(of stub) {
	state, hasParts := of.state(), of.state()&stateHasParts != 0
	if state&stateApart != 0 || state&stateStored != 0 && !hasParts {
		s.key = appendObjectKey(s.key[:0], recordObject, of.number())
		s.batch.Delete(s.key)
	}
	switch {
	case hasParts:
		s.batch.DeleteRange(objectSpan(state.valuePrefix(), of.number()))
		if state&stateApart != 0 && of.kind() == KindList {
			s.batch.DeleteRange(objectSpan(recordPage, of.number()))
		}
	case state&stateApart != 0:
		s.key = appendObjectKey(s.key[:0], recordValue, of.number())
		s.batch.Delete(s.key)
	}
}

func (s *saver) recordKey(prefix byte, part []byte) []byte {
	s.key = append(appendObjectKey(s.key[:0], prefix, s.object.number), part...)
	return s.key
}

func (s *saver) putPart(prefix func(objectState) byte, key, part []byte) {
	if s.mayBeApart() {
		s.object.state |= stateApart
	}
	s.object.state |= stateHasParts
	s.written += len(key) + len(part)
	s.batch.Put(s.recordKey(prefix(s.object.state), key), part)
}

// A partWriter is a saver as the checkpoint.Parts of the object being saved.
type partWriter saver

func (w *partWriter) Put(key, part []byte) { (*saver)(w).putPart(objectState.valuePrefix, key, part) }

func (w *partWriter) Delete(key []byte) {
	w.batch.Delete((*saver)(w).recordKey(w.object.state.valuePrefix(), key))
}

func (w *partWriter) DeletePrefix(prefix []byte) {
	start := (*saver)(w).recordKey(w.object.state.valuePrefix(), prefix)
	end := append([]byte(nil), start...)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	w.batch.DeleteRange(start, end)
}

func (w *partWriter) Defer(step func() bool) checkpoint.Parts {
	w.deferred = append(w.deferred, step)
	o := w.object // which may come to hold another value
	return &partWriter{batch: w.batch, object: &Object{number: o.number, kind: o.kind, state: o.state}}
}

func (w *partWriter) Pages() checkpoint.Pages {
	if !(*saver)(w).mayBeApart() {
		return nil
	}
	return (*pageWriter)(w)
}

// A pageWriter is a saver as the checkpoint.Pages of that object.
type pageWriter saver

func (w *pageWriter) Put(key, page []byte) { (*saver)(w).putPart(objectState.pagePrefix, key, page) }
func (w *pageWriter) Delete(key []byte)    { w.batch.Delete((*saver)(w).recordKey(recordPage, key)) }
