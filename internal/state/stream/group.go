package stream

import (
	"maps"
	"slices"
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

	ordering *Ordering   // nil unless it has ORDERBY, or entries still wait
	rate     *rateWindow // nil without RATE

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
	if g.ordering != nil {
		s.extraMemory -= g.ordering.counted
		s.orderings--
	}
	s.groups = slices.DeleteFunc(s.groups, func(other *Group) bool { return other == g.group })
	s.extraMemory -= groupOverhead + len(g.name) + g.pending.length*recordBytes + g.policyMemory() + g.copies.memory() + g.rate.memory()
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
	c.ordering, c.rate = g.ordering.clone(), g.rate.clone()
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

// SetLastID moves the cursor. No entry waits afterwards.
func (g GroupEditor) SetLastID(id ID) {
	g.moveCursor(id)
	if g.ordering != nil {
		g.forgetWaiting()
	}
}

func (g *Group) moveCursor(id ID) {
	if id.Less(g.lastID) {
		g.stream.restartSweep()
		g.forgetPlace()
	}
	g.catchUp()
	g.lastID, g.dirty, g.knowsUnread = id, true, false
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

// Requeue makes entries pending with no owner, and due for the next read of new
// entries. Unlike a release, that holds whatever the policy.
func (g GroupEditor) Requeue(deliveries []Delivery) {
	g.dirty = true
	for _, d := range deliveries {
		g.sequence++
		g.store(record{id: d.ID, stamp: firstRequeued + g.sequence}, d.Count)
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
		c, records := g.pending.chunks[s.chunk], g.pending.matching(s, ids)
		g.pending.change(c)
		for _, r := range records {
			g.discount(r)
			g.dropCopy(r.id)
		}
		if u := g.stream.upkeep; u != nil {
			u.sweep.noteFreed(records)
		}
		if len(c.holds) > 0 {
			g.releaseKeys(c.holdsOf(s.record, len(records)))
		}
		g.pending.cut(s, len(records))
		g.dirty = true
		ids = ids[len(records):]
	}
	g.totals[as] += int64(before - g.pending.length)
	return before - g.pending.length
}
