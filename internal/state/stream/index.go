package stream

import (
	"slices"
	"sort"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// A Position is an entry's place in the order of adding. Only Add moves it on, so
// it is the same on every server whatever their block sizes and checkpoints.
// Effects therefore name entries by position, and apply without reading any.
type Position = uint64

// maxPageBlocks bounds what a checkpoint rewrites of the index for one change.
const maxPageBlocks = 64

// A block describes consecutive entries, at least one of which is live.
type block struct {
	start       Position
	last        ID     // no live entry here is greater, and none further on is as small
	bytes       uint32 // stored size, less the entries deleted one by one
	count, live uint16
}

func (b *block) end() Position { return b.start + Position(b.count) }

// tombstones record the entries of a block that were deleted one by one.
type tombstones struct {
	deleted     bitmap // by distance from the block's start
	unreclaimed uint32 // bytes of them that the store still holds
}

// A page is a part of the index, whose blocks are all in one volume.
type page struct {
	number     Position // the start of the first block it ever had
	volume     uint64
	blocks     []block
	tombstones map[Position]tombstones // by block start
	live       int

	dirty, stored bool // as a checkpoint part
	shared        bool // with a View, so it is copied before it changes
}

func (p *page) clone() *page {
	c := *p
	c.shared, c.blocks, c.tombstones = false, slices.Clone(p.blocks), nil
	for start, h := range p.tombstones {
		c.setTombstones(start, tombstones{slices.Clone(h.deleted), h.unreclaimed})
	}
	return &c
}

func (p *page) setTombstones(start Position, h tombstones) {
	if p.tombstones == nil {
		p.tombstones = map[Position]tombstones{}
	}
	p.tombstones[start] = h
}

// An index says which entries are live and which blocks hold them.
type index struct {
	pages  []*page
	head   Position // everything before it is trimmed
	length int
}

// A place addresses a block in an index, until the index changes. Stepping off
// either end gives a place that is not valid.
type place struct {
	page, block int
}

func (x *index) valid(p place) bool { return p.page >= 0 && p.page < len(x.pages) }
func (x *index) at(p place) *block  { return &x.pages[p.page].blocks[p.block] }
func (x *index) lastPlace() place   { return x.before(place{len(x.pages), 0}) }

func (x *index) key(p place) checkpoint.BlockKey {
	return checkpoint.BlockKey{Volume: x.pages[p.page].volume, Start: x.at(p).start}
}

func (x *index) deleted(p place) bitmap {
	return x.pages[p.page].tombstones[x.at(p).start].deleted
}

func (x *index) after(p place) place {
	if p.block+1 < len(x.pages[p.page].blocks) {
		return place{p.page, p.block + 1}
	}
	return place{p.page + 1, 0}
}

func (x *index) before(p place) place {
	switch {
	case p.block > 0:
		return place{p.page, p.block - 1}
	case p.page > 0:
		return place{p.page - 1, len(x.pages[p.page-1].blocks) - 1}
	}
	return place{page: -1}
}

// search returns the first block that reached is true of.
func (x *index) search(reached func(*block) bool) place {
	i := sort.Search(len(x.pages), func(i int) bool {
		blocks := x.pages[i].blocks
		return reached(&blocks[len(blocks)-1])
	})
	if i == len(x.pages) {
		return place{i, 0}
	}
	blocks := x.pages[i].blocks
	return place{i, sort.Search(len(blocks), func(j int) bool { return reached(&blocks[j]) })}
}

// findID returns the first block that may hold id or anything greater.
func (x *index) findID(id ID) place {
	return x.search(func(b *block) bool { return !b.last.Less(id) })
}

// findPosition returns the first block that holds pos or anything later.
func (x *index) findPosition(pos Position) place {
	return x.search(func(b *block) bool { return b.end() > pos })
}

func (x *index) isLive(p place, pos Position) bool {
	b := x.at(p)
	return pos >= max(b.start, x.head) && pos < b.end() && !x.deleted(p).has(int(pos-b.start))
}

// liveBefore counts the live entries of one block that come before pos.
func (x *index) liveBefore(p place, pos Position) int {
	b := x.at(p)
	from, to := max(b.start, x.head), min(pos, b.end())
	if to <= from {
		return 0
	}
	deleted := x.deleted(p)
	return int(to-from) - deleted.countBelow(int(to-b.start)) + deleted.countBelow(int(from-b.start))
}

// rank counts all the live entries before pos.
func (x *index) rank(pos Position) int {
	p := x.findPosition(pos)
	if !x.valid(p) {
		return x.length
	}
	n := x.liveBefore(p, pos)
	for _, earlier := range x.pages[:p.page] {
		n += earlier.live
	}
	for _, earlier := range x.pages[p.page].blocks[:p.block] {
		n += int(earlier.live)
	}
	return n
}

// positionAfter returns the least position with n live entries before it,
// where n <= length.
func (x *index) positionAfter(n int) Position {
	if n == 0 {
		return x.head
	}
	var p place
	for ; n > x.pages[p.page].live; p.page++ {
		n -= x.pages[p.page].live
	}
	for ; n > int(x.at(p).live); p.block++ {
		n -= int(x.at(p).live)
	}
	start, deleted := x.at(p).start, x.deleted(p)
	pos := max(start, x.head)
	if deleted == nil {
		return pos + Position(n)
	}
	for ; n > 0; pos++ {
		if !deleted.has(int(pos - start)) {
			n--
		}
	}
	return pos
}

// edit returns page i, ready to be changed.
func (x *index) edit(i int) *page {
	if x.pages[i].shared {
		x.pages[i] = x.pages[i].clone()
	}
	x.pages[i].dirty = true
	return x.pages[i]
}

// adjustLive adds delta to the live counts of a block and all that contains it.
func (x *index) adjustLive(p place, delta int) *block {
	edited := x.edit(p.page)
	b := &edited.blocks[p.block]
	b.live = uint16(int(b.live) + delta)
	edited.live += delta
	x.length += delta
	return b
}

// deleteAt removes s[i]. Queues mostly remove the first, which moves nothing.
func deleteAt[T any](s []T, i int) []T {
	if i == 0 && len(s) > 1 {
		clear(s[:1])
		return s[1:]
	}
	return slices.Delete(s, i, i+1)
}
