package stream

import (
	"math"
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// maxRewrites bounds the blocks that one checkpoint rewrites.
const maxRewrites = 512

// blockChanges are the changes to blocks that no checkpoint has stored yet.
type blockChanges struct {
	unsaved  []*cachedBlock
	saving   []*cachedBlock
	drops    []blockRange
	rewrites map[checkpoint.BlockKey]bitmap // the entries to leave out
}

type blockRange struct {
	volume   uint64
	from, to Position
}

// Changes returns the number of block changes that await a checkpoint.
func (c *Cache) Changes() int {
	return len(c.changes.unsaved) + len(c.changes.drops) + len(c.changes.rewrites)
}

// BeginCheckpoint hands every block change so far to batch. Format 1 has no parts.
func (c *Cache) BeginCheckpoint(batch checkpoint.Batch, inParts bool) {
	if inParts {
		batch.DividePieces(firstPart)
	}
	changes := &c.changes
	c.saveRewrites(batch)
	for _, r := range changes.unsaved {
		if r.unsavedBytes == 0 {
			continue // the block was dropped after it was listed
		}
		r.writer.close()
		batch.AppendBlock(r.key, r.unsavedFrom, slices.Clip(r.data[len(r.data)-int(r.unsavedBytes):]))
		r.unsavedBytes, r.saving = 0, true
		changes.saving = append(changes.saving, r)
	}
	for _, drop := range changes.drops {
		batch.DropBlocks(drop.volume, drop.from, drop.to)
	}
	clear(changes.unsaved)
	changes.unsaved, changes.drops = changes.unsaved[:0], changes.drops[:0]
	c.stats.UnsavedBytes = 0
}

func (c *Cache) saveRewrites(batch checkpoint.Batch) {
	budget := maxRewrites
	for key, deleted := range c.changes.rewrites {
		if r := c.blocks[key]; r != nil && r.pinned() {
			continue // the store has to hold all of it first
		}
		batch.RewriteBlock(key, func(data []byte) []byte { return withoutDeleted(data, deleted) })
		delete(c.changes.rewrites, key)
		budget--
		if budget == 0 {
			return
		}
	}
}

// CheckpointStored lets the blocks of the last checkpoint leave memory.
func (c *Cache) CheckpointStored() {
	for _, r := range c.changes.saving {
		if r.saving {
			r.saving = false
			c.link(r)
		}
	}
	clear(c.changes.saving)
	c.changes.saving = c.changes.saving[:0]
	c.Evict()
}

// heldByOthers reports whether a copy of s, or its original, needs the block.
func (c *Cache) heldByOthers(s *Stream, key checkpoint.BlockKey) bool {
	for _, other := range c.holders[key.Volume] {
		if other == s {
			continue
		}
		if p := other.index.findPosition(key.Start); other.index.valid(p) && other.index.key(p) == key {
			return true
		}
	}
	return false
}

func (c *Cache) hold(s *Stream, volume uint64) {
	if !slices.Contains(s.volumes, volume) {
		s.volumes = append(s.volumes, volume)
		c.holders[volume] = append(c.holders[volume], s)
	}
}

// rewrite asks the store to reclaim the deleted entries of a full block.
func (c *Cache) rewrite(s *Stream, key checkpoint.BlockKey, deleted bitmap) {
	if !c.heldByOthers(s, key) {
		c.changes.rewrites[key] = slices.Clone(deleted)
	}
}

// drop says that s has no more use for the block that ends at end.
func (c *Cache) drop(s *Stream, key checkpoint.BlockKey, end Position) {
	if c.heldByOthers(s, key) {
		return
	}
	delete(c.changes.rewrites, key)
	c.setOutline(key, nil)
	if r := c.blocks[key]; r != nil {
		neverSaved := r.unsavedBytes > 0 && r.unsavedFrom == key.Start
		if n := len(c.changes.unsaved); n > 0 && c.changes.unsaved[n-1] == r {
			c.changes.unsaved = slices.Delete(c.changes.unsaved, n-1, n)
		}
		c.forget(r)
		if neverSaved {
			return
		}
	}
	drops := c.changes.drops
	if n := len(drops); n > 0 && drops[n-1].volume == key.Volume && drops[n-1].to == key.Start {
		drops[n-1].to = end
	} else {
		c.changes.drops = append(drops, blockRange{key.Volume, key.Start, end})
	}
}

// release gives up all the blocks of s. It looks at single blocks only where
// they are shared or unsaved; cached ones are left to age out.
func (c *Cache) release(s *Stream) {
	var whole []uint64
	x := &s.index
	for p := x.lastPlace(); x.valid(p); p = x.before(p) {
		key := x.key(p)
		if r := c.blocks[key]; len(c.holders[key.Volume]) > 1 || (r != nil && r.pinned()) {
			c.drop(s, key, x.at(p).end())
			continue
		}
		if !slices.Contains(whole, key.Volume) {
			whole = append(whole, key.Volume)
			c.changes.drops = append(c.changes.drops, blockRange{key.Volume, 0, math.MaxUint64})
		}
		for start := range x.pages[p.page].tombstones {
			delete(c.changes.rewrites, checkpoint.BlockKey{Volume: key.Volume, Start: start})
		}
		p.block = 0
	}
	s.index, s.groups, s.idempotency = index{}, nil, nil // cached blocks may still point to s
	for _, volume := range s.volumes {
		c.holders[volume] = slices.DeleteFunc(c.holders[volume], func(holder *Stream) bool { return holder == s })
		if len(c.holders[volume]) == 0 {
			delete(c.holders, volume)
		}
	}
}
