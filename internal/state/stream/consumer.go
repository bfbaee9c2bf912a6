package stream

import (
	"iter"
	"maps"
	"slices"
	"strings"
)

// A Consumer is a member of a Group.
type Consumer struct {
	name     string
	slot     uint32
	blocked  int32 // clients that wait under its name
	pending  int
	least    ID // none of its pending IDs is below this, so a search skips the others' older entries
	seenAt   int64
	activeAt int64
	heardAt  int64
	dirty    bool
}

// Name returns the consumer's name.
func (c *Consumer) Name() string { return c.name }

// Pending returns the number of pending entries that the consumer owns.
func (c *Consumer) Pending() int { return c.pending }

// SeenAt returns when the consumer last tried to read or claim, in Unix ms.
func (c *Consumer) SeenAt() int64 { return c.seenAt }

// ActiveAt returns when it last succeeded, or -1.
func (c *Consumer) ActiveAt() int64 { return c.activeAt }

// Seen notes an attempt to read or claim. This alone is not worth a sync, so it
// is no effect, and is stored only along with the consumer's next change.
func (c *Consumer) Seen(now int64) { c.seenAt = now }

// Heard notes a sign of life that is no attempt to read, and so not for XINFO.
func (c *Consumer) Heard(now int64) { c.heardAt = now }

// Block notes that a client has begun to wait under the consumer's name.
func (c *Consumer) Block() { c.blocked++ }

// Unblock undoes one Block.
func (c *Consumer) Unblock(now int64) { c.blocked, c.heardAt = c.blocked-1, now }

// SilentSince returns when the consumer was last heard of, which is now for one
// that is blocked.
func (c *Consumer) SilentSince(now int64) int64 {
	if c.blocked > 0 {
		return now
	}
	return max(c.seenAt, c.heardAt)
}

// Consumer returns the named consumer, or nil.
func (g *Group) Consumer(name []byte) *Consumer { return g.consumers[string(name)] }

// ConsumerCount returns the number of consumers.
func (g *Group) ConsumerCount() int { return len(g.consumers) }

// Consumers returns the consumers in order of name. The slice is read-only.
func (g *Group) Consumers() []*Consumer {
	if g.byName == nil {
		g.byName = slices.SortedFunc(maps.Values(g.consumers), func(a, b *Consumer) int { return strings.Compare(a.name, b.name) })
	}
	return g.byName
}

// EachConsumer yields the consumers in no order. The caller may delete them.
func (g *Group) EachConsumer() iter.Seq[*Consumer] {
	return func(yield func(*Consumer) bool) {
		for _, c := range g.slots {
			if c != nil && !yield(c) {
				return
			}
		}
	}
}

// CreateConsumer adds a consumer under an unused name.
func (g GroupEditor) CreateConsumer(name []byte, now int64) *Consumer {
	c := &Consumer{name: string(name), slot: uint32(len(g.slots)), seenAt: now, activeAt: -1}
	if n := len(g.freeSlots); n > 0 {
		c.slot, g.freeSlots = g.freeSlots[n-1], g.freeSlots[:n-1]
	}
	g.addConsumer(c)
	g.consumerChanged(c)
	return c
}

func (g *Group) addConsumer(c *Consumer) {
	for int(c.slot) >= len(g.slots) {
		g.slots = append(g.slots, nil)
	}
	g.consumers[c.name], g.slots[c.slot], g.byName = c, c, nil
	g.stream.extraMemory += consumerOverhead + len(c.name)
}

func (g *Group) consumerChanged(c *Consumer) {
	g.dirty = true
	if !c.dirty {
		c.dirty = true
		g.dirtySlots = append(g.dirtySlots, c.slot)
	}
}

// Activate notes that c has read or claimed something.
func (g GroupEditor) Activate(c *Consumer, now int64) {
	c.seenAt, c.activeAt = now, now
	g.consumerChanged(c)
}

// DeleteConsumer removes c, and with it the pending entries that it owns.
func (g GroupEditor) DeleteConsumer(c *Consumer) {
	if c.pending > 0 {
		g.stream.restartSweep()
	}
	l := &g.pending
	type loss struct{ chunk, records int }
	var losses []loss
	first, _ := l.search(c.least)
	for i := first.chunk; c.pending > 0; i++ {
		ch := l.chunks[i]
		if ch.owners&ownerBit(c.slot) == 0 {
			continue
		}
		before := c.pending
		l.change(ch)
		for j := range slices.Backward(ch.holds) {
			if ch.records[j].owner == c.slot {
				g.releaseKeys(ch.holdsOf(j, 1))
				ch.holds = slices.Delete(ch.holds, j, j+1)
			}
		}
		ch.records = slices.DeleteFunc(ch.records, func(r record) bool {
			if r.owner == c.slot {
				g.discount(r)
				g.dropCopy(r.id)
			}
			return r.owner == c.slot
		})
		if c.pending < before {
			losses = append(losses, loss{i, before - c.pending})
		}
	}
	for _, lost := range slices.Backward(losses) { // so that dropping a chunk moves only those that stay
		l.shrunk(lost.chunk, lost.records)
	}
	g.consumerChanged(c)
	delete(g.consumers, c.name)
	g.byName = nil
	g.slots[c.slot], g.freeSlots = nil, append(g.freeSlots, c.slot)
	g.stream.extraMemory -= consumerOverhead + len(c.name)
}
