package store

import "github.com/cockroachdb/pebble/v2"

// Pebble's cache is for its own indexes. The keyspace caches blocks.
const cacheBytes = 8 << 20

// A cache is Pebble's, held to cacheBytes. Pebble charges a large batch to its
// cache until the flush, which would empty it at every checkpoint. So the cache
// is made larger, and the excess is reserved except for what a batch needs.
type cache struct {
	*pebble.Cache
	unreserve func()
}

func newCache() *cache {
	c := &cache{Cache: pebble.NewCache(cacheBytes + maxSpareBytes)}
	c.unreserve = c.Reserve(maxSpareBytes)
	return c
}

func (c *cache) makeRoomFor(batchBytes int) {
	c.unreserve()
	c.unreserve = c.Reserve(max(0, maxSpareBytes-batchBytes))
}

// recycleBuffer offers the last batch's buffer to the next, unless an iterator
// from before the flush could still be reading it. A small batch lets the
// buffer go, so a store that falls quiet does not keep it. This relies on Pebble
// being done with the buffer once the batch is flushed.
func (s *Store) recycleBuffer() {
	buffer := s.lent
	s.lent = nil
	if s.readers.Load() == 0 && len(buffer) >= memTableBytes && cap(buffer) <= maxSpareBytes {
		s.spare.Store(&buffer)
	}
}
