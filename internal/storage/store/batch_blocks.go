package store

import (
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// encodeBlocks does the work of the batch's changes to blocks.
func (s *Store) encodeBlocks(b *Batch) error {
	rewrites := gatherRewrites(b.changes)
	compressor := startCompressor(b) // It owns b.changes from here on.
	defer compressor.stop()
	setPiece := func(key checkpoint.BlockKey, from uint64, stored []byte) {
		b.key = appendPieceKey(b.key[:0], key, from)
		b.set(b.key, stored)
	}
	for i := range b.changes {
		change := compressor.next(i)
		switch key := change.key; change.kind {
		case changeAppend:
			setPiece(key, change.bound, change.stored)
		case changeDrop:
			b.key = appendBlockKey(appendBlockKey(b.key[:0], key.Volume, key.Start), key.Volume, change.bound)
			b.deleteSpan(span{b.key[:len(b.key)/2], b.key[len(b.key)/2:]})
		case changeRewrite:
			block, err := s.shrunkBlock(key, rewrites[key])
			if err != nil {
				return err
			}
			delete(rewrites, key)
			if block != nil {
				b.deleteSpan(piecesSpan(key))
				setPiece(key, key.Start, compressor.encode(block))
			}
		}
	}
	return nil
}

type shrinkFunc = func(block []byte) []byte

// gatherRewrites lists each block's rewrites in order, so that they can all be
// done at its first. It leaves out the blocks that the batch drops.
func gatherRewrites(changes []blockChange) map[checkpoint.BlockKey][]shrinkFunc {
	rewrites := map[checkpoint.BlockKey][]shrinkFunc{}
	starts := map[uint64][]uint64{} // by volume
	for _, change := range changes {
		if key := change.key; change.kind == changeRewrite {
			rewrites[key] = append(rewrites[key], change.shrink)
			starts[key.Volume] = append(starts[key.Volume], key.Start)
		}
	}
	for _, volume := range starts {
		slices.Sort(volume)
	}
	for _, change := range changes {
		if change.kind != changeDrop {
			continue
		}
		volume := starts[change.key.Volume]
		i, _ := slices.BinarySearch(volume, change.key.Start)
		for ; i < len(volume) && volume[i] < change.bound; i++ {
			delete(rewrites, checkpoint.BlockKey{Volume: change.key.Volume, Start: volume[i]})
		}
	}
	return rewrites
}

// shrunkBlock returns what is to replace a block, or nil to leave it as it is.
func (s *Store) shrunkBlock(key checkpoint.BlockKey, shrinks []shrinkFunc) ([]byte, error) {
	if len(shrinks) == 0 {
		return nil, nil
	}
	block, err := s.ReadBlock(key)
	if isDamage(err) {
		// Its readers get the error. It must not stop every checkpoint.
		s.health.logger.Error("a damaged block keeps its deleted entries", "error", err.Error())
		return nil, nil
	}
	if block == nil {
		return nil, err
	}
	for _, shrink := range shrinks {
		block = shrink(block)
	}
	if block == nil {
		block = []byte{}
	}
	return block, nil
}
