package stream

import (
	"iter"
	"maps"
	"slices"
	"strings"
)

// Estimates of memory, beside names.
const (
	groupOverhead    = 480
	consumerOverhead = 120
)

// A Group is a consumer group: a cursor, consumers, and the entries that were
// delivered to them and not yet acknowledged.
type Group struct {
	stream *Stream
	number uint64 // never reused within the stream
	name   string
	lastID ID
	policy *activePolicy // nil without one
	totals Totals

	unreadFrom  Position // see ReadUpTo
	knowsUnread bool
	overtaken   bool // see trimTally

	pending     pendingList
	largeCounts map[ID]int64
	copies      copies
	released    int // pending without an owner
	requeued    int // those of them that Requeue made

	consumers map[string]*Consumer
	slots     []*Consumer // slots[noOwner] is nil, as are the free ones
	freeSlots []uint32
	byName    []*Consumer // nil until Consumers is next called

	latestMs, latestTie int64 // of the newest delivery
	sequence            int64 // orders releases, and deliveries dated in the past

	dirty, stored bool
	dirtySlots    []uint32
}

// A GroupEditor changes a Group. Only the Editor of the group's stream makes one.
type GroupEditor struct{ *group }

type group = Group

// Edit returns the editor of one of the stream's groups.
func (s Editor) Edit(g *Group) GroupEditor {
	if g.stream != s.stream {
		panic("stream: the group belongs to another stream")
	}
	return GroupEditor{g}
}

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

// Groups returns the groups in order of name. The caller must not change the slice.
func (s *Stream) Groups() []*Group { return s.groups }

// Group returns the named group, or nil.
func (s *Stream) Group(name []byte) *Group {
	if i, found := s.searchGroups(name); found {
		return s.groups[i]
	}
	return nil
}

func (s *Stream) searchGroups(name []byte) (int, bool) {
	return slices.BinarySearchFunc(s.groups, name, func(g *Group, name []byte) int {
		switch {
		case g.name == string(name):
			return 0
		case g.name < string(name):
			return -1
		}
		return 1
	})
}

// CreateGroup adds a group under an unused name.
func (s Editor) CreateGroup(name []byte, lastID ID) *Group {
	g := s.addGroup(name, s.nextGroup)
	g.lastID, g.dirty = lastID, true
	g.forgetPlace()
	s.restartSweep()
	s.nextGroup++
	return g
}

func (s *Stream) addGroup(name []byte, number uint64) *Group {
	g := &Group{stream: s, number: number, name: string(name), consumers: map[string]*Consumer{}, slots: []*Consumer{nil}}
	i, _ := s.searchGroups(name)
	s.groups = slices.Insert(s.groups, i, g)
	s.extraMemory += groupOverhead + len(name)
	return g
}

// Destroy removes the group from its stream.
func (g GroupEditor) Destroy() {
	s := g.stream
	g.catchUp()
	s.groups = slices.DeleteFunc(s.groups, func(other *Group) bool { return other == g.group })
	s.extraMemory -= groupOverhead + len(g.name) + g.pending.length*recordBytes + g.policyMemory() + g.copies.memory()
	s.restartSweep()
	for name := range g.consumers {
		s.extraMemory -= consumerOverhead + len(name)
	}
	if g.stored {
		s.staleParts = append(s.staleParts, g.partKey(nil))
	}
}

func (g *Group) clone(s *Stream) *Group {
	c := *g
	c.stream, c.dirty, c.stored, c.dirtySlots, c.byName = s, true, false, nil, nil
	if g.policy != nil {
		c.policy = activate(g.policy.Policy)
	}
	c.pending, c.largeCounts, c.copies = g.pending.clone(), maps.Clone(g.largeCounts), g.copies.clone()
	c.consumers, c.slots, c.freeSlots = map[string]*Consumer{}, make([]*Consumer, len(g.slots)), slices.Clone(g.freeSlots)
	for name, original := range g.consumers {
		consumer := *original
		consumer.dirty, consumer.blocked = false, 0
		c.consumers[name], c.slots[consumer.slot] = &consumer, &consumer
		c.consumerChanged(&consumer)
	}
	return &c
}

// Name returns the group's name.
func (g *Group) Name() string { return g.name }

// LastID returns the cursor: entries above it are new to the group.
func (g *Group) LastID() ID { return g.lastID }

// SetLastID moves the cursor.
func (g GroupEditor) SetLastID(id ID) {
	if id.Less(g.lastID) {
		g.stream.restartSweep()
		g.forgetPlace()
	}
	g.catchUp()
	g.lastID, g.dirty, g.knowsUnread = id, true, false
}

// Lag returns the number of entries above the cursor.
func (g *Group) Lag() int {
	if next, ok := g.lastID.Next(); !ok || !g.stream.index.valid(g.stream.index.findID(next)) {
		return 0
	}
	return g.stream.Len() - g.stream.CountUpTo(g.lastID)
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

// A Delivery says how many times an entry has been delivered.
type Delivery struct {
	ID    ID
	Count int64
}

// Assign makes entries pending for owner, as delivered at the given time. With
// a nil owner it releases them, for anyone to claim.
func (g GroupEditor) Assign(owner *Consumer, at int64, deliveries []Delivery) {
	g.dirty = true
	for _, d := range deliveries {
		r := record{id: d.ID}
		if owner == nil {
			g.sequence++
			r.stamp = firstReleased + g.sequence
		} else {
			r.owner, r.stamp = owner.slot, g.stampAt(at)
		}
		// A claim that leaves the count alone only extends the time.
		if earlier := g.store(r, d.Count); owner != nil && (d.Count > int64(earlier) || earlier == largeCount) {
			g.totals[Delivered]++
			if earlier > 0 {
				g.totals[Redelivered]++
			}
		}
	}
}

// store puts r on the pending list, and returns the count that its ID had there.
func (g *Group) store(r record, deliveries int64) (earlier uint32) {
	r.count = uint32(min(deliveries, largeCount))
	old, replaced := g.pending.put(r)
	if replaced {
		g.discount(old)
	}
	g.count(r, deliveries)
	return old.count
}

func (g *Group) stampAt(ms int64) stamp {
	ms = min(max(ms, 0), maxStampMs)
	switch {
	case ms < g.latestMs:
		g.sequence++
		return ms<<stampTieBits | g.sequence&stampTieMask
	case ms > g.latestMs:
		g.latestMs, g.latestTie = ms, 0
	default:
		g.latestTie = min(g.latestTie+1, stampTieMask)
	}
	return ms<<stampTieBits | g.latestTie
}

// count enters a record into the totals that derive from the pending list.
func (g *Group) count(r record, deliveries int64) {
	g.adjustTotals(r, 1)
	if c := g.slots[r.owner]; c != nil && (c.pending == 1 || r.id.Less(c.least)) {
		c.least = r.id
	}
	if r.count == largeCount {
		if g.largeCounts == nil {
			g.largeCounts = map[ID]int64{}
		}
		g.largeCounts[r.id] = deliveries
	}
}

func (g *Group) discount(r record) {
	g.adjustTotals(r, -1)
	if r.count == largeCount {
		delete(g.largeCounts, r.id)
	}
}

func (g *Group) adjustTotals(r record, delta int) {
	g.stream.extraMemory += delta * recordBytes
	if r.owner == noOwner {
		g.released += delta
		if r.stamp >= firstRequeued {
			g.requeued += delta
		}
	} else {
		g.slots[r.owner].pending += delta
	}
}

// Settle removes entries from the pending list, adds them to a counter, and returns
// how many there were. IDs that are neighbours on the list go in one step.
func (g GroupEditor) Settle(ids []ID, as Counter) int {
	before := g.pending.length
	for len(ids) > 0 {
		s, found := g.pending.search(ids[0])
		if !found {
			ids = ids[1:]
			continue
		}
		records := g.pending.matching(s, ids)
		for _, r := range records {
			g.discount(r)
			g.dropCopy(r.id)
		}
		if u := g.stream.upkeep; u != nil {
			u.sweep.noteFreed(records)
		}
		g.pending.cut(s, len(records))
		g.dirty = true
		ids = ids[len(records):]
	}
	g.totals[as] += int64(before - g.pending.length)
	return before - g.pending.length
}
