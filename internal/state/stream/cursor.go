package stream

import (
	"errors"
	"sort"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// A blockSource supplies blocks to a Cursor.
type blockSource interface {
	// peek returns what of the block is in memory.
	peek(key checkpoint.BlockKey) contents
	// searchFrom returns a position in the block before which every entry is below id.
	searchFrom(key checkpoint.BlockKey, id ID) Position
	// read gets the entry at pos from the store, with any or all of the others. The block ends at end.
	read(key checkpoint.BlockKey, pos, end Position) (contents, error)
}

var errShortBlock = errors.New("the store lacks some of its entries")

// A Cursor reads live entries. Adding or removing entries invalidates it.
//
// It waits for the store when a block is not in memory, and panics with a
// ReadError if that fails. Stream.Plan tells beforehand what it would wait for.
type Cursor struct {
	source blockSource
	index  *index
	copies Copies

	place    place // the block in contents, if contents has data
	contents contents
	deleted  bitmap
	first    Position // the range of that block that is not trimmed
	end      Position

	runOffset int
	runStart  Position
	runLen    int // 0 if the run is not decoded
	entries   [maxRunEntries]decodedEntry
	pos       Position

	within  Range // what Next has yet to return
	started bool
}

// Open points the cursor at a stream.
func (c *Cursor) Open(s *Stream) { c.open(s.cache, &s.index) }

func (c *Cursor) open(source blockSource, x *index) {
	c.source, c.index, c.copies, c.contents = source, x, nil, contents{}
}

// Select makes Next step through r.
func (c *Cursor) Select(r Range) { c.within, c.started = r, false }

// Next moves to the next entry of the selected range, if there is one.
func (c *Cursor) Next() bool {
	r := &c.within
	if r.Limit <= 0 || r.Last.Less(r.First) {
		return false
	}
	var found bool
	switch {
	case c.started && r.Reverse:
		found = c.ID() != r.First && c.backward(c.place, c.pos)
	case c.started:
		found = c.ID() != r.Last && c.forward(c.place, c.pos+1)
	case r.Reverse:
		found = c.backward(c.locateAfter(r.Last))
	default:
		found = c.forward(c.locate(r.First))
	}
	c.started = true
	r.Limit--
	if !found || c.ID().Less(r.First) || r.Last.Less(c.ID()) {
		r.Limit = 0
		return false
	}
	return true
}

// Find moves to the entry with this ID, if there is one.
func (c *Cursor) Find(id ID) bool {
	if c.copies.Has(id) {
		c.moveToCopy(c.copies[id])
		return true
	}
	// IDs mostly come in order, so the next entry is worth a look.
	if next := c.pos + 1 - c.runStart; next < Position(c.runLen) && c.entries[next].id == id && c.isWhole(c.pos+1) {
		c.pos++
		return true
	}
	p, pos := c.locate(id)
	c.pos = pos
	return c.index.valid(p) && pos >= c.first && pos < min(c.end, c.runStart+Position(c.runLen)) &&
		c.ID() == id && !c.deleted.has(int(pos-c.index.at(p).start))
}

// IDAt moves to the entry that has n others before it, and returns its ID.
func (c *Cursor) IDAt(n int) ID {
	pos := c.index.positionAfter(n+1) - 1
	c.moveTo(c.index.findPosition(pos), pos)
	return c.ID()
}

// Seek moves to the entry at pos, which must be live.
func (c *Cursor) Seek(pos Position) {
	p := c.place
	if c.contents.data == nil || p.page < 0 || pos < c.first || pos >= c.end {
		p = c.index.findPosition(pos)
	}
	c.moveTo(p, pos)
}

// Refresh makes the cursor valid again after its current entry was deleted.
func (c *Cursor) Refresh() {
	if c.index.findPosition(c.pos) == c.place && c.index.valid(c.place) && c.index.at(c.place).end() == c.end {
		c.deleted = c.index.deleted(c.place)
	} else {
		c.contents = contents{}
	}
}

// ID returns the current entry's ID.
func (c *Cursor) ID() ID { return c.entries[c.pos-c.runStart].id }

// Position returns the current entry's position.
func (c *Cursor) Position() Position { return c.pos }

// Fields returns the current entry's fields.
func (c *Cursor) Fields() Fields { return Fields{c.Names(), c.Values()} }

// Names returns the first half of Fields.
func (c *Cursor) Names() []byte {
	return c.entries[c.pos-c.runStart].names.of(c.contents.data[c.runOffset:])
}

// Values returns the second half of Fields.
func (c *Cursor) Values() []byte {
	return c.entries[c.pos-c.runStart].values.of(c.contents.data[c.runOffset:])
}

// Count returns how many entries r selects, reading at most two blocks.
func (c *Cursor) Count(r Range) int {
	if r.Last.Less(r.First) {
		return 0
	}
	n := c.countUpTo(r.Last)
	if before, ok := r.First.Prev(); ok {
		n -= c.countUpTo(before)
	}
	return min(n, r.Limit)
}

func (c *Cursor) countUpTo(id ID) int {
	if !c.index.valid(c.index.findID(id)) {
		return c.index.length
	}
	_, pos := c.locateAfter(id)
	return c.index.rank(pos)
}

// locate returns a position that divides the live entries below id from the
// rest, and its block. If the block is valid, the run at that position, or the
// one that ends there, is decoded.
func (c *Cursor) locate(id ID) (place, Position) {
	if c.contents.data == nil || c.runLen == 0 || id.Less(c.entries[0].id) ||
		c.entries[c.runLen-1].id.Less(id) || c.index.at(c.place).last.Less(id) {
		p := c.index.findID(id)
		if !c.index.valid(p) {
			return p, ^Position(0)
		}
		key := c.index.key(p)
		c.enter(p, max(c.index.firstNeeded(p, c.source.peek(key), id), c.source.searchFrom(key, id)))
		c.seekRun(func(next run, start Position) bool { return start < c.end && !id.Less(next.firstID()) })
	}
	i := sort.Search(c.runLen, func(i int) bool { return !c.entries[i].id.Less(id) })
	return c.place, min(c.runStart+Position(i), c.end)
}

// locateAfter returns a position that divides the live entries above id from
// the rest.
func (c *Cursor) locateAfter(id ID) (place, Position) {
	if id == MaxID {
		return place{page: len(c.index.pages)}, ^Position(0)
	}
	p, pos := c.locate(id)
	if c.index.valid(p) && pos < c.runStart+Position(c.runLen) && c.entries[pos-c.runStart].id == id {
		pos++
	}
	return p, pos
}

// firstNeeded returns the first position of block p that a search for id needs,
// given the part of it that is in memory.
func (x *index) firstNeeded(p place, inMemory contents, id ID) Position {
	first := max(x.at(p).start, x.head)
	if inMemory.from > first && inMemory.from < x.at(p).end() && inMemory.before.Less(id) {
		return inMemory.from
	}
	return first
}

func (c contents) covers(from, end Position) bool {
	return c.data != nil && c.from <= from && c.end >= end
}

func (c contents) mustCover(from, end Position) error {
	if !c.covers(from, end) {
		return errShortBlock
	}
	return nil
}

// enter makes block p readable at pos.
func (c *Cursor) enter(p place, pos Position) {
	b := c.index.at(p)
	if c.place != p || !c.contents.covers(pos, b.end()) {
		key := c.index.key(p)
		c.contents = c.source.peek(key)
		if !c.contents.covers(pos, b.end()) {
			var err error
			c.contents, err = c.source.read(key, pos, b.end())
			if err != nil {
				panic(&ReadError{key, err})
			}
		}
		c.place, c.deleted = p, c.index.deleted(p)
		c.first, c.end = max(b.start, c.index.head), b.end()
	}
	c.runOffset, c.runStart, c.runLen = 0, c.contents.from, 0
}

// seekRun hops forward for as long as take approves the next run, and decodes
// the run where it stops.
func (c *Cursor) seekRun(take func(next run, start Position) bool) {
	for {
		current := run(c.contents.data[c.runOffset:])
		next, start := current[current.size():], c.runStart+Position(current.count())
		if len(next) == 0 || !take(next, start) {
			c.runLen = current.decode(&c.entries)
			return
		}
		c.runOffset, c.runStart = c.runOffset+current.size(), start
	}
}

// moveTo makes the live entry at pos, in block p, the current one.
func (c *Cursor) moveTo(p place, pos Position) {
	if c.place != p || c.contents.data == nil || pos < c.runStart || pos >= c.contents.end {
		c.enter(p, pos)
	}
	if pos >= c.runStart+Position(c.runLen) {
		c.seekRun(func(_ run, start Position) bool { return start <= pos })
	}
	c.pos = pos
}

// isWhole reports whether pos is live in the current block, and that block has no deleted entries.
func (c *Cursor) isWhole(pos Position) bool {
	return c.contents.data != nil && c.deleted == nil && pos >= c.first && pos < c.end
}

// forward moves to the first live entry at or after pos, from block p on.
func (c *Cursor) forward(p place, pos Position) bool {
	if p == c.place && pos-c.runStart < Position(c.runLen) && c.isWhole(pos) {
		c.pos = pos
		return true
	}
	for x := c.index; x.valid(p); p = x.after(p) {
		b, deleted := x.at(p), x.deleted(p)
		for pos = max(pos, b.start, x.head); pos < b.end(); pos++ {
			if !deleted.has(int(pos - b.start)) {
				c.moveTo(p, pos)
				return true
			}
		}
	}
	return false
}

// backward moves to the last live entry before pos, from block p back.
func (c *Cursor) backward(p place, pos Position) bool {
	x := c.index
	if !x.valid(p) {
		p = x.lastPlace()
	}
	for ; x.valid(p); p = x.before(p) {
		b, deleted := x.at(p), x.deleted(p)
		for pos = min(pos, b.end()); pos > max(b.start, x.head); pos-- {
			if !deleted.has(int(pos - 1 - b.start)) {
				c.moveTo(p, pos-1)
				return true
			}
		}
	}
	return false
}
