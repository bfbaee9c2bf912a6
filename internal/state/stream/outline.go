package stream

import (
	"math"
	"sort"
	"unsafe"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

const (
	// A smaller part would compress badly, and a larger one take longer to read.
	minPartBytes = 3 << 10
	// maxPartReads is the most parts that one selection reads. Beyond that, the block is the better buy.
	maxPartReads = 3
	// Outlines are let go when this many blocks have left the cache since one was last of use.
	maxOutlinesIdle = 4096
	outlineOverhead = 80
)

// firstPart returns the length of the runs that a piece's first part is to hold.
func firstPart(piece []byte) (size int) {
	for size < minPartBytes {
		n, _ := takeRuns(piece[size:], 1)
		if n == 0 {
			return len(piece)
		}
		size += n
	}
	if len(piece)-size < minPartBytes/2 {
		return len(piece)
	}
	return size
}

// An outline lists the parts of a stored block, so that an entry can be read without the
// rest. It takes about an eightieth of the block's memory.
type outline []outlinedPart

type outlinedPart struct {
	first     ID
	from, end uint16 // by distance from the block's start
	checkpoint.Part
}

// newOutline returns nil unless each part is whole runs.
func newOutline(block []byte, parts []checkpoint.Part) outline {
	o, from := make(outline, len(parts)), uint16(0)
	for i, part := range parts {
		size, entries := takeRuns(block[:part.Size], math.MaxUint64)
		if size == 0 || size != int(part.Size) {
			return nil
		}
		o[i] = outlinedPart{run(block).firstID(), from, from + uint16(entries), part}
		block, from = block[size:], o[i].end
	}
	return o
}

func (o outline) memory() int {
	if len(o) == 0 {
		return 0
	}
	return outlineOverhead + len(o)*int(unsafe.Sizeof(o[0]))
}

// outlines are those of the blocks that were read for the sake of a few entries. Like a
// block's bytes, an outline is right as far as it goes, so no change has to withdraw one.
type outlines struct {
	byBlock map[checkpoint.BlockKey]outline
	bytes   int
	idle    int // see maxOutlinesIdle
}

// AdmitParts takes what PartReader.LocateBlock returned. Outlines may fill half of the cache.
func (c *Cache) AdmitParts(key checkpoint.BlockKey, block []byte, parts []checkpoint.Part) {
	c.outlines.idle = 0
	c.setOutline(key, newOutline(block, parts))
	for other := range c.outlines.byBlock { // in random order
		if c.outlines.bytes <= c.capacity/2 {
			break
		}
		c.setOutline(other, nil)
	}
}

// LoadOutlined reads a block, and keeps its outline too. It leaves any error to the cursor that needs the block.
func (c *Cache) LoadOutlined(key checkpoint.BlockKey) {
	if block, parts, err := c.store.LocateBlock(key); err == nil && len(block) > 0 {
		c.AdmitParts(key, block, parts)
		c.keep(key, block)
	}
}

func (c *Cache) setOutline(key checkpoint.BlockKey, o outline) {
	all := &c.outlines
	growth := o.memory() - all.byBlock[key].memory()
	all.bytes += growth
	c.stats.CachedBytes += growth
	switch {
	case len(o) == 0:
		delete(all.byBlock, key)
	case all.byBlock == nil:
		all.byBlock = map[checkpoint.BlockKey]outline{key: o}
	default:
		all.byBlock[key] = o
	}
}

// ageOutlines is called for each block that leaves the cache.
func (c *Cache) ageOutlines() {
	c.outlines.idle++
	if c.outlines.idle > maxOutlinesIdle {
		c.stats.CachedBytes -= c.outlines.bytes
		c.outlines = outlines{}
	}
}

// A partSource is a blockSource that never waits. It reads parts in place of cold blocks, and
// fails with ErrCold where it cannot. Each part is valid until the next is read.
type partSource struct {
	*Cache
	buffer []byte
	reads  int
}

// OpenParts is Open for a few entries that are read once. The cursor panics with ErrCold
// where it would wait for the disk, or read more than a few parts of cold blocks.
func (c *Cursor) OpenParts(s *Stream) {
	parts := &s.cache.parts
	parts.Cache, parts.reads = s.cache, 0
	c.open(parts, &s.index)
}

// HasOutlines reports whether OpenParts has a chance with the plan's blocks.
func (s *Stream) HasOutlines(plan *Plan) bool {
	for _, key := range plan.Needed {
		if s.cache.outlines.byBlock[key] == nil {
			return false
		}
	}
	return true
}

func (s *partSource) searchFrom(key checkpoint.BlockKey, id ID) Position {
	o := s.outlines.byBlock[key]
	if above := sort.Search(len(o), func(i int) bool { return id.Less(o[i].first) }); above > 0 {
		return key.Start + Position(o[above-1].from)
	}
	return key.Start
}

func (s *partSource) read(key checkpoint.BlockKey, pos, end Position) (contents, error) {
	o := s.outlines.byBlock[key]
	if len(o) == 0 || key.Start+Position(o[len(o)-1].end) < end || s.reads == maxPartReads {
		return contents{}, ErrCold
	}
	part := &o[sort.Search(len(o), func(i int) bool { return key.Start+Position(o[i].end) > pos })]
	var ok bool
	s.buffer, ok = s.store.ReadPart(part.Part, s.buffer)
	if !ok {
		return contents{}, ErrCold
	}
	s.reads++
	s.outlines.idle = 0
	return contents{data: s.buffer, from: key.Start + Position(part.from), end: key.Start + Position(part.end)}, nil
}
