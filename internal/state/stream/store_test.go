package stream

import (
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/testkit/checkpointtest"
)

// A memoryStore is a store of blocks. Like the real one, it shows a batch only
// once that is applied.
type memoryStore struct {
	checkpoint.Batch        // only the block methods are called
	checkpoint.RecordReader // never called
	checkpointtest.PartFiles
	blocks map[checkpoint.BlockKey][]byte
	queued []func()
}

func (s *memoryStore) AppendBlock(key checkpoint.BlockKey, _ uint64, piece []byte) {
	s.queued = append(s.queued, func() { s.blocks[key] = slices.Concat(s.blocks[key], piece) })
}

func (s *memoryStore) RewriteBlock(key checkpoint.BlockKey, shrink func([]byte) []byte) {
	s.queued = append(s.queued, func() { s.blocks[key] = shrink(s.blocks[key]) })
}

func (s *memoryStore) DropBlocks(volume, from, to uint64) {
	s.queued = append(s.queued, func() {
		maps.DeleteFunc(s.blocks, func(key checkpoint.BlockKey, _ []byte) bool {
			return key.Volume == volume && from <= key.Start && key.Start < to
		})
	})
}

func (s *memoryStore) apply() {
	for _, change := range s.queued {
		change()
	}
	s.queued = nil
}

func (s *memoryStore) ReadBlock(key checkpoint.BlockKey) ([]byte, error) {
	return slices.Clone(s.blocks[key]), nil
}

func (s *memoryStore) DividePieces(firstPart func([]byte) int) { s.PartFiles.DividePieces(firstPart) }

func (s *memoryStore) LocateBlock(key checkpoint.BlockKey) ([]byte, []checkpoint.Part, error) {
	return slices.Clone(s.blocks[key]), s.Locate(s.blocks[key]), nil
}

func (s *memoryStore) Snapshot() checkpoint.Snapshot {
	return &memoryStore{blocks: maps.Clone(s.blocks)}
}

func (s *memoryStore) Close() error { return nil }

func (s *memoryStore) bytes() (n int) {
	for _, block := range s.blocks {
		n += len(block)
	}
	return n
}
