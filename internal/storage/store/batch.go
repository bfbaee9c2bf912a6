package store

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/state/checkpoint"
)

const (
	// maxBatchBytes stays clear of the 4 GiB at which a Pebble batch panics.
	maxBatchBytes = 4<<30 - 1<<20
	// maxSpareBytes is the largest batch buffer that is kept for reuse.
	maxSpareBytes = 32 << 20
	// maxBufferBytes is where the records go on in a new buffer, since growing one is a pause for the loop.
	maxBufferBytes = 16 << 20
	// recordOverhead is more than a batch adds to a key and its record.
	recordOverhead = 32
	// fragmentBytes is the size of the pieces that an entry larger than any block is cut into.
	fragmentBytes = 2 << 20
)

var _ checkpoint.Batch = (*Batch)(nil)

// A Batch is one checkpoint on its way to the store. Records are encoded as
// they come. Changes to blocks are only noted, and Apply does their work.
type Batch struct {
	encoded      *pebble.Batch
	earlier      []*pebble.Batch // records that come before those of encoded
	earlierBytes int
	changes      []blockChange
	firstPart    func(piece []byte) int // nil unless pieces are divided
	key          []byte                 // scratch
	err          error

	deletesRecords, deletesBlocks bool
	hurried                       bool
	outsize                       bool // its buffer is not worth keeping for the next
}

type blockChange struct {
	kind   changeKind
	key    checkpoint.BlockKey
	bound  uint64 // where an appended piece begins, or a dropped range ends
	piece  []byte
	stored []byte // the piece, compressed
	shrink func(block []byte) []byte
}

type changeKind uint8

const (
	changeAppend changeKind = iota
	changeRewrite
	changeDrop
)

// NewBatch begins a batch. One that is never applied needs no closing.
func (s *Store) NewBatch() *Batch {
	b := &Batch{encoded: s.db.NewBatch(), changes: make([]blockChange, 0, s.lastChanges.Load())}
	if spare := s.spare.Swap(nil); spare != nil {
		header := (*spare)[:batchrepr.HeaderLen]
		clear(header)
		b.err = b.encoded.SetRepr(header)
	}
	return b
}

// Expect makes room for so many bytes in a new batch, which spares it the copies of growing.
func (b *Batch) Expect(bytes int) {
	if b.err == nil && bytes > cap(b.encoded.Repr()) {
		b.err, b.outsize = b.encoded.SetRepr(make([]byte, batchrepr.HeaderLen, bytes)), true
	}
}

// Put implements checkpoint.Batch.
func (b *Batch) Put(key, record []byte) {
	if size := b.encoded.Len(); size >= maxBufferBytes && size+len(key)+len(record)+recordOverhead > cap(b.encoded.Repr()) {
		b.earlier, b.earlierBytes, b.encoded = append(b.earlier, b.encoded), b.earlierBytes+size, new(pebble.Batch)
	}
	b.set(b.recordKey(key), record)
}

// Delete implements checkpoint.Batch.
func (b *Batch) Delete(key []byte) {
	b.deletesRecords = true
	if stored := b.recordKey(key); b.hasRoom(len(stored)) {
		b.err = b.encoded.Delete(stored, nil)
	}
}

// DeleteRange implements checkpoint.Batch.
func (b *Batch) DeleteRange(start, end []byte) {
	b.deletesRecords = true
	b.key = append(append(b.recordKey(start), recordPrefix), end...)
	b.deleteSpan(span{b.key[:1+len(start)], b.key[1+len(start):]})
}

// AppendBlock implements checkpoint.Batch.
func (b *Batch) AppendBlock(key checkpoint.BlockKey, from uint64, piece []byte) {
	// Compression and Pebble's flush would copy a huge piece five times, so it is stored as
	// many. Its block takes nothing more, which leaves the positions after it free as keys.
	for huge := len(piece) > config.MaxBlockSize; huge && len(piece) > fragmentBytes; from++ {
		b.changes = append(b.changes, blockChange{kind: changeAppend, key: key, bound: from, piece: piece[:fragmentBytes]})
		piece = piece[fragmentBytes:]
	}
	b.changes = append(b.changes, blockChange{kind: changeAppend, key: key, bound: from, piece: piece})
}

// RewriteBlock implements checkpoint.Batch.
func (b *Batch) RewriteBlock(key checkpoint.BlockKey, shrink func(block []byte) []byte) {
	b.deletesBlocks = true
	b.changes = append(b.changes, blockChange{kind: changeRewrite, key: key, shrink: shrink})
}

// DropBlocks implements checkpoint.Batch.
func (b *Batch) DropBlocks(volume, from, to uint64) {
	b.deletesBlocks = true
	key := checkpoint.BlockKey{Volume: volume, Start: from}
	b.changes = append(b.changes, blockChange{kind: changeDrop, key: key, bound: to})
}

// DividePieces implements checkpoint.Batch.
func (b *Batch) DividePieces(firstPart func(piece []byte) int) { b.firstPart = firstPart }

// Hurry says that writers outrun the store, so that Apply may use two processors.
func (b *Batch) Hurry() { b.hurried = true }

func (b *Batch) recordKey(key []byte) []byte {
	b.key = append(append(b.key[:0], recordPrefix), key...)
	return b.key
}

func (b *Batch) set(key, value []byte) {
	if b.hasRoom(len(key) + len(value)) {
		b.err = b.encoded.Set(key, value, nil)
	}
}

func (b *Batch) deleteSpan(keys span) {
	if bytes.Compare(keys.start, keys.end) < 0 && b.hasRoom(len(keys.start)+len(keys.end)) {
		b.err = b.encoded.DeleteRange(keys.start, keys.end, nil)
	}
}

func (b *Batch) hasRoom(n int) bool {
	if b.err == nil && int64(b.earlierBytes)+int64(b.encoded.Len())+int64(n) > maxBatchBytes {
		b.err = fmt.Errorf("a checkpoint is limited to %d bytes", int64(maxBatchBytes))
	}
	return b.err == nil
}

// Apply makes the batch and its metadata readable, all at once, and uses the
// batch up. It compresses and may read, so it is no work for the event loop.
// Any error is final.
func (s *Store) Apply(b *Batch, metadata []byte) error {
	s.health.pace.noteBatch(b.hurried)
	s.joinBuffers(b)
	if err := s.encodeBlocks(b); err != nil {
		return err
	}
	b.set([]byte{metadataPrefix}, metadata)
	if b.err != nil {
		return b.err
	}
	buffer := b.encoded.Repr()
	if len(buffer) >= memTableBytes {
		s.cache.makeRoomFor(cap(buffer))
	}
	if err := s.db.Apply(b.encoded, pebble.NoSync); err != nil {
		return err
	}
	s.lent = buffer
	if b.outsize {
		s.lent = nil
	}
	s.lastChanges.Store(int64(len(b.changes)))
	s.reclaimer.noteDeletions(b.deletesRecords, b.deletesBlocks)
	// Not closed: that would hand the buffer to Pebble's pool as well.
	*b = Batch{}
	return s.health.err()
}

func (s *Store) joinBuffers(b *Batch) {
	if len(b.earlier) == 0 || b.err != nil {
		return
	}
	whole := s.db.NewBatchWithSize(b.earlierBytes + b.encoded.Len() + maxBufferBytes) // with room for the blocks
	for _, each := range append(b.earlier, b.encoded) {
		b.err = cmp.Or(b.err, whole.Apply(each, nil))
	}
	b.encoded, b.earlier, b.earlierBytes = whole, nil, 0
}
