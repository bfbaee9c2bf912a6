package stream

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// outline has the cache learn a block's parts, and not the block.
func (w *world) outline(key checkpoint.BlockKey) {
	block, parts, _ := w.store.LocateBlock(key)
	w.cache.AdmitParts(key, block, parts)
}

func TestPartsGiveWhatBlocksWould(t *testing.T) {
	for seed := range uint64(6) {
		w := newWorld(t, seed, 8<<10, 64<<10)
		for range 1500 {
			w.step()
			s := w.subjects[w.random.IntN(len(w.subjects))]
			r := w.anyRange(s)
			r.Limit = 1 + w.random.IntN(1+w.random.IntN(60))
			var cursor Cursor
			cursor.OpenParts(s.stream)
			reads := w.cache.Stats().BlockReads
			err := Guard(func() { w.expect(&cursor, r, s.selected(r)) })
			if err != nil && !errors.Is(err, ErrCold) || w.cache.Stats().BlockReads != reads {
				t.Fatalf("seed %d: %+v has waited for a block, or failed: %v", seed, r, err)
			}
			if unread, cold := errors.AsType[*ReadError](err); cold {
				w.outline(unread.Block)
			}
		}
		if w.store.PartReads < 100 {
			t.Errorf("seed %d: only %d parts were read", seed, w.store.PartReads)
		}
	}
}

func TestOutlinesTakeHalfTheCacheAtMostAndLeaveWhenIdle(t *testing.T) {
	const capacity = 4 << 10
	w := newWorld(t, 1, capacity, 16<<10)
	s := w.subjects[0]
	for i := range 4000 {
		w.add(s, "body", fmt.Sprint(i, strings.Repeat("x", 200)))
	}
	w.restart()
	for key := range s.BlockKeys() {
		w.outline(key)
	}
	if used := w.cache.Stats().CachedBytes; used < capacity/4 || used > capacity/2 {
		t.Errorf("outlines take %d bytes of %d", used, capacity)
	}
	for range maxOutlinesIdle + 1 {
		w.cache.Load(s.index.key(place{}))
	}
	if used := w.cache.Stats().CachedBytes; used != 0 {
		t.Errorf("idle outlines take %d bytes", used)
	}
}

func TestOutlinesLeaveWithTheirTrimmedBlocks(t *testing.T) {
	const entries = 1000
	w := newWorld(t, 1, 64<<10, 16<<10)
	s := w.subjects[0]
	for i := range entries {
		w.add(s, "body", fmt.Sprint(i, strings.Repeat("x", 200)))
	}
	w.restart()
	for key := range s.BlockKeys() {
		w.outline(key)
	}
	before := w.cache.outlines.bytes
	s.Trim(entries)
	if after := w.cache.outlines.bytes; before == 0 || after != 0 {
		t.Errorf("outlines took %d bytes before the trim, and %d after it", before, after)
	}
}
