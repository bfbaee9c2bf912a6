// Package stream is the stream data type: entries in blocks that mostly live
// in the store, and consumer groups in memory.
//
// Invariants:
//   - Live entries have increasing IDs, in the order of their positions.
//   - The index alone says which entries are live. A block's bytes are only
//     appended to, so any copy of them is right as far as it goes.
//   - No mutator reads a block. Whatever needs an entry's contents is decided
//     beforehand, through a Cursor, so that replaying effects never waits.
package stream

import (
	"math"
	"slices"
)

// A block takes a quarter of its stream's length in entries, within these
// bounds, so that a capped stream stays near its cap in memory and on disk.
const (
	minBlockEntries = 100
	maxBlockEntries = 4096
)

// A Stream is a log of entries, with its consumer groups.
type Stream struct {
	cache  *Cache
	volume uint64       // where its new blocks go
	tail   *cachedBlock // a hint: where the last entry went
	index  index
	next   Position
	sealed bool // the last block takes no more entries; see SetCounters
	blocks int
	bytes  int64 // the sum over its blocks

	counters    Counters
	setUpTo     ID       // the greatest last ID that SetCounters has seen; see Vouches
	groups      []*Group // by name
	nextGroup   uint64
	orderings   int // groups that have an Ordering
	trims       trimTally
	idempotency *idempotency // nil while there is none and the settings are the defaults
	upkeep      *Upkeep      // nil until it is needed

	volumes     []uint64 // where its blocks are: its own volume, and any that it shares through COPY
	vouched     Range    // a hint: IDs that Vouches has approved since the last deletion
	extraMemory int      // of groups, idempotency, upkeep and tombstones
	staleParts  [][]byte // checkpoint parts to delete
	loading     *loading
}

// Counters are the facts about a stream that outlive its entries.
type Counters struct {
	LastID       ID
	MaxDeletedID ID
	EntriesAdded uint64
}

// An Editor changes a Stream. It cannot be made from one, since its field is unexported.
type Editor struct{ *stream }

type stream = Stream

// New returns the editor of an empty stream. volume is a number that no other has had.
func New(cache *Cache, volume uint64) Editor {
	s := &Stream{cache: cache, volume: volume}
	cache.hold(s, volume)
	return Editor{s}
}

// ReadOnly returns the stream without the means to change it.
func (s Editor) ReadOnly() *Stream { return s.stream }

// Release frees the blocks of a stream that is being deleted.
func (s Editor) Release() { s.cache.release(s.stream) }

// Clone returns a copy, which shares the blocks written so far.
func (s Editor) Clone(volume uint64) Editor {
	c := New(s.cache, volume)
	c.index = index{head: s.index.head, length: s.index.length}
	for _, p := range s.index.pages {
		p = p.clone()
		p.stored = false
		c.index.pages = append(c.index.pages, p)
		c.cache.hold(c.stream, p.volume)
	}
	c.next, c.blocks, c.bytes, c.trims, c.orderings = s.next, s.blocks, s.bytes, s.trims, s.orderings
	c.counters, c.setUpTo, c.nextGroup, c.extraMemory = s.counters, s.setUpTo, s.nextGroup, s.extraMemory
	for _, g := range s.groups {
		c.groups = append(c.groups, g.clone(c.stream))
	}
	c.idempotency, c.upkeep = s.idempotency.clone(), s.upkeep.clone()
	return c
}

// Len returns the number of entries.
func (s *Stream) Len() int { return s.index.length }

// NextPosition returns the position that the next entry will get.
func (s *Stream) NextPosition() Position { return s.next }

// Counters returns the stream's counters.
func (s *Stream) Counters() Counters { return s.counters }

// Blocks returns the number of blocks, and of the index pages that list them.
func (s *Stream) Blocks() (blocks, pages int) { return s.blocks, len(s.index.pages) }

// Bytes returns the size of the stream's blocks before compression.
func (s *Stream) Bytes() int64 { return s.bytes }

// Memory estimates the bytes that the stream keeps outside the Cache.
func (s *Stream) Memory() int {
	const streamBytes, pageBytes, blockBytes = 352, 72, 32
	return streamBytes + len(s.index.pages)*pageBytes + s.blocks*blockBytes + s.extraMemory
}

// Touch reads what an Add will need depth pointers into the stream, to have it cached.
func (s *Stream) Touch(depth int) byte {
	pages, tail := s.index.pages, s.tail
	switch {
	case depth == 0 || len(pages) == 0 || tail == nil:
		return byte(s.next) + byte(s.counters.EntriesAdded) + byte(s.extraMemory)
	case depth == 1:
		return byte(pages[len(pages)-1].live) + byte(len(tail.data)) + byte(tail.unsavedBytes)
	case len(tail.data) == 0:
		return 0
	}
	blocks := pages[len(pages)-1].blocks
	return byte(blocks[len(blocks)-1].count) + tail.data[len(tail.data)-1]
}

// Add appends an entry, whose ID must be greater than the last ID.
func (s Editor) Add(id ID, fields Fields) {
	x := &s.index
	p, capacity := x.lastPlace(), 0
	if size := len(fields.Names) + len(fields.Values) + maxEntryOverhead; !s.isOpen(p) || !s.hasRoom(x.at(p), size) {
		p, capacity = s.startBlock(p)
	}
	b := x.adjustLive(p, 1)
	if key := x.key(p); s.tail == nil || s.tail.key != key || s.tail.unsavedBytes == 0 {
		s.tail = s.cache.writable(key, s.next, b.last)
		s.tail.tailOf = s.stream
	}
	added := s.cache.appendEntry(s.tail, id, fields, capacity)
	b.count++
	b.last = id
	b.bytes += uint32(added)
	s.bytes += int64(added)
	s.next++
	s.counters.LastID = id
	s.counters.EntriesAdded++
}

// isOpen reports whether p is the block that the next entry would continue.
func (s *Stream) isOpen(p place) bool {
	x := &s.index
	return x.valid(p) && x.at(p).end() == s.next && !s.sealed && x.pages[p.page].volume == s.volume
}

func (s *Stream) hasRoom(b *block, size int) bool {
	maxEntries := min(max(s.index.length/4, minBlockEntries), maxBlockEntries)
	return int(b.count) < maxEntries && int(b.bytes)+size <= s.cache.blockBytes
}

// startBlock adds an empty block after last, and guesses the buffer it needs.
func (s *Stream) startBlock(last place) (_ place, capacity int) {
	x := &s.index
	if x.valid(last) {
		s.reclaim(last)
		// A block that filled between two checkpoints will be followed by another.
		key := x.key(last)
		if r := s.cache.blocks[key]; r != nil && r.unsavedBytes > 0 && r.unsavedFrom == key.Start {
			capacity = len(r.data) + len(r.data)/2
		}
	}
	if !x.valid(last) || last.block+1 >= maxPageBlocks || x.pages[last.page].volume != s.volume {
		x.pages = append(x.pages, &page{number: s.next, volume: s.volume})
	}
	p := x.edit(len(x.pages) - 1)
	p.blocks = append(p.blocks, block{start: s.next})
	s.blocks++
	s.sealed = false
	return x.lastPlace(), capacity
}

// SetCounters overwrites the counters. No live entry may be above LastID.
func (s Editor) SetCounters(counters Counters) {
	s.setUpTo = slices.MaxFunc([]ID{s.setUpTo, s.counters.LastID, counters.LastID}, ID.Compare)
	s.counters, s.vouched = counters, Range{}
	s.restartSweep()
	for _, g := range s.groups {
		g.forgetPlace() // new IDs may now fall below its cursor
	}
	if s.LastBlockEndsAbove(counters.LastID) {
		// New IDs could fall below the deleted entries that end the block, so they
		// go into another. Only the layout changes: blocks differ between servers,
		// and positions must not.
		p := s.index.lastPlace()
		s.index.edit(p.page).blocks[p.block].last = counters.LastID
		s.sealed = true
	}
}

// LastBlockEndsAbove reports whether the last block has had an entry above id.
func (s *Stream) LastBlockEndsAbove(id ID) bool {
	p := s.index.lastPlace()
	return s.index.valid(p) && id.Less(s.index.at(p).last)
}

// ReopensIDs reports whether a last ID of id would let new entries take the IDs
// of deleted ones that follow live entries. It does not depend on block sizes.
func (s *Stream) ReopensIDs(id ID) bool {
	x := &s.index
	return x.length > 0 && id.Less(s.counters.LastID) && !x.isLive(x.lastPlace(), s.next-1)
}

// MarkDeleted raises the greatest deleted ID to id. XDEL does; trims do not.
func (s Editor) MarkDeleted(id ID) {
	if s.counters.MaxDeletedID.Less(id) {
		s.counters.MaxDeletedID = id
	}
}

// tombstonesOverhead estimates the memory that a block's tombstones take.
const tombstonesOverhead = 160

// IsLive reports whether the entry at pos is live. It reads no block.
func (s *Stream) IsLive(pos Position) bool {
	p := s.index.findPosition(pos)
	return s.index.valid(p) && s.index.isLive(p, pos)
}

// A Victim is an entry to delete, with the bytes that its values take.
type Victim struct {
	Position Position
	Size     int
}

// DeleteEntry removes the entry at pos, whose values take size bytes. It reports
// whether there was one.
func (s Editor) DeleteEntry(pos Position, size int) bool {
	x := &s.index
	p := x.findPosition(pos)
	if !x.valid(p) || !x.isLive(p, pos) {
		return false
	}
	s.deleteIn(p, []Victim{{pos, size}})
	return true
}

// DeleteEntries removes one or more live entries, which are all in one block.
func (s Editor) DeleteEntries(victims []Victim) {
	s.deleteIn(s.index.findPosition(victims[0].Position), victims)
}

func (s *Stream) deleteIn(p place, victims []Victim) {
	x := &s.index
	s.vouched = Range{}
	if s.orderings > 0 {
		s.noteDeleted(victims)
	}
	b := x.adjustLive(p, -len(victims))
	if b.live == 0 {
		s.removeBlock(p)
		return
	}
	h, had := x.pages[p.page].tombstones[b.start]
	if !had {
		s.extraMemory += tombstonesOverhead
	}
	for _, v := range victims {
		freed := min(uint32(v.Size), b.bytes)
		b.bytes -= freed
		s.bytes -= int64(freed)
		h.unreclaimed += freed
		h.deleted.set(int(v.Position - b.start))
	}
	x.pages[p.page].setTombstones(b.start, h)
	if !s.isOpen(p) {
		s.reclaim(p)
	}
}

// reclaim has a closed block rewritten once half of it is waste, so that all
// the rewrites of a block together cost no more than writing it did.
func (s *Stream) reclaim(p place) {
	x := &s.index
	b := x.at(p)
	if h := x.pages[p.page].tombstones[b.start]; h.unreclaimed > 0 && h.unreclaimed >= b.bytes {
		s.cache.rewrite(s, x.key(p), h.deleted)
		x.edit(p.page).setTombstones(b.start, tombstones{deleted: x.deleted(p)})
	}
}

func (s *Stream) removeBlock(p place) {
	x := &s.index
	b := *x.adjustLive(p, -int(x.at(p).live))
	s.cache.drop(s, x.key(p), b.end())
	s.blocks--
	s.bytes -= int64(b.bytes)
	edited := x.pages[p.page]
	if _, had := edited.tombstones[b.start]; had {
		delete(edited.tombstones, b.start)
		s.extraMemory -= tombstonesOverhead
	}
	edited.blocks = slices.Delete(edited.blocks, p.block, p.block+1)
	if len(edited.blocks) > 0 {
		return
	}
	if edited.stored {
		s.staleParts = append(s.staleParts, pageKey(edited))
	}
	x.pages = deleteAt(x.pages, p.page)
}

// Trim removes the n oldest entries, where n <= Len.
func (s Editor) Trim(n int) {
	x := &s.index
	head := x.positionAfter(n)
	s.vouched = Range{}
	if s.trims.overtaken > 0 {
		s.trims.entries += int64(n)
	}
	for n > 0 {
		live := int(x.at(place{}).live)
		if n < live {
			x.adjustLive(place{}, -n)
			break
		}
		s.removeBlock(place{})
		n -= live
	}
	x.head = head
	if s.orderings > 0 {
		s.noteTrimmed()
	}
}

// WholeBlocks counts the entries of the leading blocks that hold, together, at
// most limit entries, all with IDs of at most upTo. It reads no block.
func (s *Stream) WholeBlocks(limit int, upTo ID) int {
	x, n := &s.index, 0
	for p := (place{}); x.valid(p); p = x.after(p) {
		b := x.at(p)
		if n+int(b.live) > limit || upTo.Less(b.last) {
			break
		}
		n += int(b.live)
	}
	return n
}

// CountUpTo returns how many entries have IDs of at most id.
func (s *Stream) CountUpTo(id ID) int {
	var cursor Cursor
	cursor.Open(s)
	return cursor.countUpTo(id)
}

// HasAfter reports whether any entry has an ID greater than id.
func (s *Stream) HasAfter(id ID) bool {
	x := &s.index
	p := x.lastPlace()
	if !x.valid(p) || !id.Less(x.at(p).last) {
		return false
	}
	return x.isLive(p, x.at(p).end()-1) || s.CountUpTo(id) < x.length
}

// Vouches reports whether the index alone shows that a pending entry is still
// in the stream. It cannot if the entry's block has lost entries, if the entry
// could belong to a block that is gone, or if XSETID may have reused its ID.
func (s *Stream) Vouches(pending ID) bool {
	if s.vouched.Limit > 0 && !pending.Less(s.vouched.First) && !s.vouched.Last.Less(pending) {
		return true
	}
	x := &s.index
	p := x.findID(pending)
	if !x.valid(p) || x.at(p).live != x.at(p).count || !s.setUpTo.Less(pending) {
		return false
	}
	var previousEnd Position
	if previous := x.before(p); x.valid(previous) {
		previousEnd = x.at(previous).end()
	}
	if previousEnd != x.at(p).start {
		return false
	}
	s.vouched = Range{First: pending, Last: x.at(p).last, Limit: NoLimit}
	return true
}

// NoLimit is the Limit of a Range that has none.
const NoLimit = math.MaxInt

// A Range selects the entries with IDs from First to Last, inclusive.
type Range struct {
	First, Last ID
	Limit       int  // the most entries to take
	Reverse     bool // take them newest first
}

// After returns the range of up to limit entries whose IDs are above id.
func After(id ID, limit int) Range {
	first, ok := id.Next()
	if !ok {
		return Range{First: MaxID}
	}
	return Range{First: first, Last: MaxID, Limit: limit}
}

// Only returns the range that holds nothing but id.
func Only(id ID) Range { return Range{First: id, Last: id, Limit: 1} }
