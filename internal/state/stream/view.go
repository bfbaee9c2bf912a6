package stream

import (
	"cmp"
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// A View is a stream's entries as they were at one moment. It shares nothing
// that changes, so one goroutine at a time may read it while the stream goes on.
type View struct {
	index    index
	unsaved  map[checkpoint.BlockKey]contents
	snapshot checkpoint.Snapshot
}

// View freezes the stream's entries. The caller must close the result.
func (s *Stream) View() *View {
	v := &View{
		index:    s.index,
		unsaved:  map[checkpoint.BlockKey]contents{},
		snapshot: s.cache.store.Snapshot(),
	}
	v.index.pages = slices.Clone(v.index.pages)
	x := &v.index
	for _, p := range x.pages {
		p.shared = true
	}
	for p := x.lastPlace(); x.valid(p); p = x.before(p) {
		r := s.cache.blocks[x.key(p)]
		if r == nil || !r.pinned() {
			break // checkpoints take blocks in order
		}
		r.writer.close()
		v.unsaved[r.key] = r.contents
	}
	return v
}

// Close lets the store reclaim what was deleted since the view was taken.
func (v *View) Close() error { return v.snapshot.Close() }

// OpenView points the cursor at a view.
func (c *Cursor) OpenView(v *View) { c.open(v, &v.index) }

func (v *View) peek(key checkpoint.BlockKey) contents { return v.unsaved[key] }

func (v *View) searchFrom(key checkpoint.BlockKey, _ ID) Position { return key.Start }

func (v *View) read(key checkpoint.BlockKey, pos, end Position) (contents, error) {
	stored, err := v.snapshot.ReadBlock(key)
	whole := v.unsaved[key].precededBy(key.Start, stored)
	return whole, cmp.Or(err, whole.mustCover(pos, end))
}
