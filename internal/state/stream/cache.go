package stream

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// contents are the bytes of a block's entries from one position to another.
// A writer needs none of the earlier entries, so from may be past the start.
type contents struct {
	data      []byte
	from, end Position
	before    ID // no entry before from is greater
}

// precededBy returns c with its block's stored beginning in front. If stored
// falls short of c, the result is c.
func (c contents) precededBy(start Position, stored []byte) contents {
	if c.data == nil {
		size, entries := takeRuns(stored, math.MaxUint64)
		return contents{data: stored[:size], from: start, end: start + entries}
	}
	size, entries := takeRuns(stored, c.from-start)
	if entries == 0 || start+entries != c.from {
		return c
	}
	return contents{data: append(stored[:size], c.data...), from: start, end: c.end}
}

// A cachedBlock is a block, or the end of one, in memory.
type cachedBlock struct {
	contents
	key    checkpoint.BlockKey
	writer runWriter

	unsavedBytes   uint32   // the length of the end of data that no checkpoint has taken
	unsavedFrom    Position // where that part begins
	saving         bool     // a checkpoint under way has a piece of it
	earlier, later *cachedBlock
	tailOf         *Stream // the stream whose tail must be cleared when this is evicted
}

// pinned reports whether memory has the only copy of some of its entries.
func (r *cachedBlock) pinned() bool { return r.unsavedBytes > 0 || r.saving }

const cachedBlockOverhead = 200

// A Cache holds the blocks that are in memory, for all the streams of a
// keyspace. Blocks stay until a checkpoint has stored them, and after that for
// as long as they are among the most recently used.
type Cache struct {
	store                checkpoint.Store
	capacity, blockBytes int
	pinBytes             int // where a Plan stops growing, and Retain gives way

	blocks    map[checkpoint.BlockKey]*cachedBlock
	evictable cachedBlock // heads a ring, whose later end was used longest ago
	outlines  outlines
	parts     partSource
	stats     CacheStats

	holders map[uint64][]*Stream // by volume; COPY shares blocks
	changes blockChanges

	// The field names of the last entry added to any stream. With many streams,
	// comparing versions spares each add a trip to its block's memory.
	names        []byte
	namesVersion uint64
	nonblocking  bool // within WithoutWaiting

	retaining     bool // between Retain and EndRetain
	retainedBytes int  // read from the store since Retain
}

// CacheStats describes a Cache.
type CacheStats struct {
	CachedBytes  int // of blocks that the store has too, and of outlines
	UnsavedBytes int // of entries that no checkpoint has taken yet
	BlockReads   int // blocks that came from the store
}

// NewCache returns a cache of capacity bytes, for streams whose blocks grow to
// blockBytes.
func NewCache(store checkpoint.Store, capacity, blockBytes int) *Cache {
	c := &Cache{
		store: store, capacity: capacity, blockBytes: blockBytes, pinBytes: maxPinBytes,
		blocks:  map[checkpoint.BlockKey]*cachedBlock{},
		holders: map[uint64][]*Stream{},
		changes: blockChanges{rewrites: map[checkpoint.BlockKey]bitmap{}},
	}
	c.evictable.earlier, c.evictable.later = &c.evictable, &c.evictable
	return c
}

// maxPinBytes is the most cold blocks that one command keeps in memory at once, however much there is.
const maxPinBytes = 64 << 20

// LimitPinned lowers the bytes of cold blocks that one command keeps in memory at once.
func (c *Cache) LimitPinned(bytes int64) { c.pinBytes = int(min(bytes, maxPinBytes)) }

// Stats returns the current figures.
func (c *Cache) Stats() CacheStats { return c.stats }

// Store returns where the cold blocks are, for reading them in the background.
func (c *Cache) Store() checkpoint.Store { return c.store }

// Evict drops blocks until the cache is within its capacity.
func (c *Cache) Evict() {
	for c.stats.CachedBytes > c.capacity {
		c.forget(c.evictable.later)
		c.ageOutlines()
	}
}

// Retain keeps every block in memory until EndRetain, so that what was read once
// cannot fail to be read again. It gives way at the limit of LimitPinned.
func (c *Cache) Retain() { c.retaining = true }

// EndRetain lets the cache shrink to its capacity again.
func (c *Cache) EndRetain() {
	if c.retainedBytes > 0 {
		c.Evict()
	}
	c.retaining, c.retainedBytes = false, 0
}

// Load reads a block from the store, and panics as a Cursor does if that fails.
func (c *Cache) Load(key checkpoint.BlockKey) {
	if _, err := c.readWhole(key); err != nil {
		panic(&ReadError{key, err})
	}
}

// Admit takes a block that was read from the store. Call Evict once the
// reader that wanted it has had its turn.
func (c *Cache) Admit(key checkpoint.BlockKey, stored []byte) {
	c.stats.BlockReads++
	r := c.blocks[key]
	if r != nil && !r.pinned() && r.from == key.Start {
		// This read may have begun before the cached block grew, or the reverse.
		if _, entries := takeRuns(stored, math.MaxUint64); key.Start+entries > r.end {
			c.forget(r)
			r = nil
		}
	}
	if r == nil {
		r = &cachedBlock{key: key}
		c.blocks[key] = r
	}
	c.unlink(r)
	r.writer.close()
	r.contents = r.precededBy(key.Start, stored)
	c.link(r)
}

func (c *Cache) peek(key checkpoint.BlockKey) contents {
	r := c.blocks[key]
	if r == nil {
		return contents{}
	}
	if c.evictable.earlier != r {
		c.unlink(r)
		c.link(r)
	}
	return r.contents
}

func (c *Cache) searchFrom(key checkpoint.BlockKey, _ ID) Position { return key.Start }

func (c *Cache) read(key checkpoint.BlockKey, pos, end Position) (contents, error) {
	whole, err := c.readWhole(key)
	return whole, cmp.Or(err, whole.mustCover(pos, end))
}

func (c *Cache) readWhole(key checkpoint.BlockKey) (contents, error) {
	if c.nonblocking {
		return contents{}, ErrCold
	}
	stored, err := c.store.ReadBlock(key)
	if err != nil {
		return contents{}, err
	}
	return c.keep(key, stored), nil
}

// keep admits a block that the running command has read.
func (c *Cache) keep(key checkpoint.BlockKey, stored []byte) contents {
	c.Admit(key, stored)
	whole := c.blocks[key].contents
	if c.retaining && c.retainedBytes < c.pinBytes {
		c.retainedBytes += len(stored)
	} else {
		c.Evict()
	}
	return whole
}

// link makes r the most recently used, unless it is pinned.
func (c *Cache) link(r *cachedBlock) {
	if r.pinned() {
		return
	}
	r.earlier, r.later = c.evictable.earlier, &c.evictable
	r.earlier.later, r.later.earlier = r, r
	c.stats.CachedBytes += cap(r.data) + cachedBlockOverhead
}

// unlink must precede any change to r's data.
func (c *Cache) unlink(r *cachedBlock) {
	if r.later == nil {
		return
	}
	r.earlier.later, r.later.earlier = r.later, r.earlier
	r.earlier, r.later = nil, nil
	c.stats.CachedBytes -= cap(r.data) + cachedBlockOverhead
}

func (c *Cache) forget(r *cachedBlock) {
	c.unlink(r)
	delete(c.blocks, r.key)
	c.stats.UnsavedBytes -= int(r.unsavedBytes)
	if r.tailOf != nil && r.tailOf.tail == r {
		r.tailOf.tail = nil
	}
	*r = cachedBlock{}
}

// appendEntry adds an entry to a writable block, and returns the bytes added.
// capacity is a hint for a new buffer.
func (c *Cache) appendEntry(r *cachedBlock, id ID, fields Fields, capacity int) int {
	if string(fields.Names) != string(c.names) {
		c.names, c.namesVersion = append(c.names[:0], fields.Names...), c.namesVersion+1
	}
	old := len(r.data)
	if need := len(fields.Names) + len(fields.Values) + maxEntryOverhead; cap(r.data)-old < need {
		grown := min(max(2*old, capacity), c.blockBytes)
		r.data = append(slices.Grow([]byte(nil), max(grown, old+need)), r.data...)
	}
	r.data = r.writer.append(r.data, id, fields, c.namesVersion)
	r.end++
	added := len(r.data) - old
	r.unsavedBytes += uint32(added)
	c.stats.UnsavedBytes += added
	return added
}

// writable returns the cached block, ending at pos and listed as unsaved.
// before is the block's greatest ID so far.
func (c *Cache) writable(key checkpoint.BlockKey, pos Position, before ID) *cachedBlock {
	r := c.blocks[key]
	if r != nil && r.end != pos {
		c.forget(r) // it was read from the store before the block grew
		r = nil
	}
	if r == nil {
		r = &cachedBlock{key: key, contents: contents{from: pos, end: pos, before: before}}
		c.blocks[key] = r
	}
	if r.unsavedBytes == 0 {
		c.unlink(r)
		r.unsavedFrom = pos
		c.changes.unsaved = append(c.changes.unsaved, r)
	}
	return r
}

// ErrCold is the cause of a ReadError within WithoutWaiting.
var ErrCold = errors.New("it is not in memory")

// WithoutWaiting is Guard for work that can be started again: it ends with
// ErrCold at the first block that would have to come from the store.
func (c *Cache) WithoutWaiting(work func()) error {
	c.nonblocking = true
	defer func() { c.nonblocking = false }()
	return Guard(work)
}
