package stream

import (
	"iter"
	"math"
)

// An Ordering is the state behind ORDERBY. The group's cursor runs ahead of its
// deliveries, and each entry that it passes waits here, under its key:
//
//	unread --Enqueue--> queued --its key has room--> ready --Take--> held --Settle-->
//
// A change of the options forgets every key. The pending entries are then held
// again, and the waiting ones sorted again, in steps, because that takes their blocks.
// After ORDERBY is turned off, an Ordering lasts until no entry waits.
//
// Invariants:
//   - Every waiting entry is live, and not above the cursor.
//   - Every held entry is pending. None is sorted until all pending entries are held.
//   - A key has entries queued only while PERKEY or more of them are ready or held.
type Ordering struct {
	field  string // empty once ORDERBY is off
	perKey int32

	waiting  waitingList
	sortedTo Position  // the waiters from here on have no key yet, whatever they say
	unsorted int       // their number
	keys     *keyTable // replaced and not emptied, since a checkpoint may still need its names
	held     int       // pending entries
	heldTo   ID        // a hint: every pending entry below it is held

	lastDelivered ID
	counted       int // its share of the stream's memory
}

// A hold is a pending entry's claim on its key.
type hold struct {
	position Position // or NoPosition
	key      uint32
	held     bool // false until the entry has taken its key
}

// NoPosition stands for the position of a group's own copy of an entry.
const NoPosition Position = math.MaxUint64

// Estimates of memory.
const (
	orderingOverhead = 400
	holdBytes        = 16
)

// maxIdleKeys is the size past which the tables of an idle Ordering are let go.
const maxIdleKeys = 4096

// A Keyed is an entry with its key, which is nil if it lacks the field.
type Keyed struct {
	ID       ID
	Position Position
	Key      []byte
}

// setOrder makes the Ordering follow a new policy.
func (g *Group) setOrder(field string, perKey int64) {
	o := g.ordering
	if o == nil && field == "" || o != nil && o.field == field && int64(o.perKey) == perKey {
		return
	}
	o = g.ensureOrdering()
	o.field, o.perKey = field, int32(perKey)
	o.waiting.forgetReady()
	o.sortedTo, o.unsorted = 0, o.waiting.length
	g.forgetKeys()
	g.orderChanged()
}

// forgetKeys leaves every pending entry unheld. No waiting entry may be sorted.
func (g *Group) forgetKeys() {
	o := g.ordering
	o.keys, o.held, o.heldTo = &keyTable{}, 0, ID{}
	for _, c := range g.pending.chunks {
		g.pending.change(c)
		c.holds = nil
	}
}

func (g *Group) ensureOrdering() *Ordering {
	if g.ordering == nil {
		g.ordering = &Ordering{keys: &keyTable{}, lastDelivered: g.lastID}
		g.stream.orderings++
	}
	return g.ordering
}

// orderChanged ends every change to the Ordering.
func (g *Group) orderChanged() {
	o := g.ordering
	memory := orderingOverhead + o.waiting.length*waiterBytes + o.held*holdBytes + o.keys.bytes
	switch {
	case o.waiting.length > 0:
	case o.field == "":
		g.dropStoredWaiters()
		g.ordering, memory = nil, 0
		g.stream.orderings--
	case o.held == 0 && o.keys.byNumber.Len() > maxIdleKeys:
		o.keys = &keyTable{} // it does not shrink by itself
	}
	g.stream.extraMemory += memory - o.counted
	o.counted, g.dirty = memory, true
}

func (g *Group) dropStoredWaiters() {
	if l := &g.ordering.waiting; g.stored && len(l.chunks)+len(l.saver.dropped) > 0 {
		g.stream.staleParts = append(g.stream.staleParts, append(g.partKey(nil), partWaiters))
	}
}

// forgetWaiting follows a move of the cursor, after which just the entries above it are new.
func (g *Group) forgetWaiting() {
	o := g.ordering
	g.dropStoredWaiters()
	g.stream.restartSweep()
	if o.waiting.length > 0 {
		g.forgetKeys()
	}
	o.waiting, o.sortedTo, o.unsorted, o.lastDelivered = waitingList{}, 0, 0, g.lastID
	g.orderChanged()
}

// Enqueue gives their keys to the next unsorted entries, or if there are none, moves
// the cursor over unread ones, up to last. It reports whether the entries were those.
func (g GroupEditor) Enqueue(entries []Keyed, last ID) bool {
	o := g.ordering
	if !g.IsOrdered() || g.Unheld() > 0 || len(entries) == 0 {
		return false
	}
	defer g.orderChanged()
	unread := o.unsorted == 0
	for i, e := range entries {
		o.lookAhead(entries, i)
		p, found := waitPlace{}, false
		if !unread {
			p, found = o.waiting.search(e.Position)
			o.unsorted--
		} else if e.Position >= o.waiting.end() && e.Position < g.stream.next {
			p, found = o.waiting.push(e.Position), true
		}
		if !found || e.Position < o.sortedTo {
			return false
		}
		o.sortedTo = e.Position + 1
		q := o.label(p, e.Key)
		o.admit(q, p, q == nil || q.ready+q.held < o.perKey)
	}
	if unread {
		g.moveCursor(last)
		g.ReadUpTo(o.sortedTo)
	}
	return true
}

// label gives the waiter at p its key, and returns that key's queue, or nil for none.
func (o *Ordering) label(p waitPlace, key []byte) *keyQueue {
	w := o.waiting.at(p)
	o.waiting.change(o.waiting.chunks[p.chunk])
	w.key = noKey
	if key == nil {
		return nil
	}
	q := o.keys.open(key)
	w.key = q.number
	return q
}

func (o *Ordering) admit(q *keyQueue, p waitPlace, ready bool) {
	if !ready {
		o.waiting.link(q, p)
		return
	}
	o.waiting.markReady(p)
	if q != nil {
		q.ready++
	}
}

// advance readies the next entries of a key that may have gained room.
func (o *Ordering) advance(q *keyQueue) {
	for q.queued > 0 && q.ready+q.held < o.perKey {
		p := o.waiting.find(q.first)
		o.waiting.unlink(q, p)
		o.admit(q, p, true)
	}
	o.keys.closeIfIdle(q)
}

// A Run is consecutive positions.
type Run struct {
	First Position
	Count int
}

// CanPostpone reports whether the entries are live, and follow all that wait, in a group without ORDERBY.
func (g *Group) CanPostpone(run Run) bool {
	x := &g.stream.index
	return !g.IsOrdered() && run.Count > 0 && x.rank(run.First+Position(run.Count))-x.rank(run.First) == run.Count &&
		(g.ordering == nil || run.First >= g.ordering.waiting.end())
}

// Postpone makes entries wait, unsorted, and sets the cursor to last, which none of
// them may be above. It is for an import, before ORDERBY is set, and reports whether it fits.
func (g GroupEditor) Postpone(run Run, last ID) bool {
	if !g.CanPostpone(run) {
		return false
	}
	o := g.ensureOrdering()
	for i := range run.Count {
		o.waiting.push(run.First + Position(i))
	}
	o.unsorted += run.Count
	g.moveCursor(last)
	g.orderChanged()
	return true
}

// Take ends the wait of entries that Ready listed, and reports whether it had. If the
// group is ordered they hold their keys, and must be pending by now.
func (g GroupEditor) Take(entries []Keyed) bool {
	o := g.ordering
	if o == nil {
		return false
	}
	defer g.orderChanged()
	for _, e := range entries {
		p, found := o.waiting.search(e.Position)
		if !found || o.field != "" && (e.Position >= o.sortedTo || o.waiting.at(p).next != isReady) {
			return false
		}
		key := o.waiting.at(p).key
		o.remove(p)
		if o.field != "" {
			s, pending := g.pending.search(e.ID)
			if !pending {
				return false
			}
			g.hold(s, e.Position, key)
		}
		if o.lastDelivered.Less(e.ID) {
			o.lastDelivered = e.ID
		}
	}
	return true
}

// remove takes out the waiter at p. It returns its queue, if any, which may need to advance.
func (o *Ordering) remove(p waitPlace) (q *keyQueue) {
	l := &o.waiting
	w, sorted := l.at(p), l.position(p) < o.sortedTo
	if sorted && w.key != noKey {
		q = o.keys.at(w.key)
	}
	switch {
	case !sorted:
		o.unsorted--
	case w.next != isReady:
		l.unlink(q, p)
	default:
		l.adjustReady(l.chunks[p.chunk], -1)
		if q != nil {
			q.ready--
		}
	}
	l.remove(p)
	return q
}

// Hold has pending entries take their keys, and reports whether they were pending.
// They must be the first that AppendUnheld lists.
func (g GroupEditor) Hold(entries []Keyed) bool {
	for _, e := range entries {
		if !g.IsOrdered() || !g.holdPending(e) {
			return false
		}
		g.ordering.heldTo = e.ID
	}
	return true
}

func (g *Group) holdPending(e Keyed) bool {
	s, pending := g.pending.search(e.ID)
	if pending {
		g.hold(s, e.Position, g.ordering.keys.numberOf(e.Key))
		g.orderChanged()
	}
	return pending
}

func (g *Group) hold(s recordPlace, pos Position, key uint32) {
	o, c := g.ordering, g.pending.chunks[s.chunk]
	g.pending.change(c)
	if g.Copies().Has(c.records[s.record].id) {
		pos = NoPosition
	}
	if s.record >= len(c.holds) {
		c.holds = append(c.holds, make([]hold, len(c.records)-len(c.holds))...)
	}
	earlier := c.holds[s.record] // an entry can be pending already, if the cursor was moved back
	c.holds[s.record] = o.acquire(pos, key)
	o.release(earlier)
}

func (o *Ordering) acquire(pos Position, key uint32) hold {
	o.held++
	if key != noKey {
		o.keys.at(key).held++
	}
	return hold{pos, key, true}
}

func (o *Ordering) release(h hold) {
	if !h.held {
		return
	}
	o.held--
	if h.key != noKey {
		q := o.keys.at(h.key)
		q.held--
		o.advance(q)
	}
}

// releaseKeys is for the holds of records that are leaving the pending list.
func (g *Group) releaseKeys(holds []hold) {
	for _, h := range holds {
		g.ordering.release(h)
	}
	g.orderChanged()
}

// holdsFrom yields the pending entries from an ID on, with their holds.
func (l *pendingList) holdsFrom(first ID) iter.Seq2[ID, hold] {
	return func(yield func(ID, hold) bool) {
		for s, _ := l.search(first); s.chunk < len(l.chunks); s = (recordPlace{s.chunk + 1, 0}) {
			for c := l.chunks[s.chunk]; s.record < len(c.records); s.record++ {
				if !yield(c.records[s.record].id, c.holdOf(s.record)) {
					return
				}
			}
		}
	}
}

// dropWaiter is for an entry that is being deleted.
func (o *Ordering) dropWaiter(p waitPlace) {
	if q := o.remove(p); q != nil {
		o.advance(q)
	}
}

// noteDeleted takes entries off the waiting lists.
func (s *Stream) noteDeleted(victims []Victim) {
	for _, g := range s.groups {
		for i := 0; i < len(victims) && g.ordering != nil; i++ {
			if p, found := g.ordering.waiting.search(victims[i].Position); found {
				g.ordering.dropWaiter(p)
				g.orderChanged()
			}
		}
	}
}

// noteTrimmed ends the waits and the holds of the entries before the stream's head.
func (s Editor) noteTrimmed() {
	for _, g := range s.groups {
		if g.ordering != nil {
			s.Edit(g).noteTrimmed(s.index.head)
		}
	}
}

func (g GroupEditor) noteTrimmed(head Position) {
	o := g.ordering
	for pos, waits := g.FirstWaiting(); waits && pos < head; pos, waits = o.waitingFrom(pos) {
		o.dropWaiter(o.waiting.find(pos))
		g.totals[TrimmedUnread]++
	}
	var gone []ID
	for id, h := range g.pending.holdsFrom(ID{}) {
		if !h.held || h.position >= head && h.position != NoPosition {
			break
		}
		if h.position < head {
			gone = append(gone, id)
		}
	}
	g.orderChanged()
	g.Settle(gone, DeletedPending)
}

func (o *Ordering) clone() *Ordering {
	if o == nil {
		return nil
	}
	c := *o
	c.waiting, c.keys = o.waiting.clone(), o.keys.clone()
	return &c
}
