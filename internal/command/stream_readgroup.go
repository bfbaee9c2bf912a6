package command

import (
	"math"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/keyspace"
	"github.com/millrace/millrace/internal/stream"
)

// maxListedIDs bounds the pending entries that one read of several streams lists.
// Only naming a key many times gets there before memory has run out.
const maxListedIDs = 32 << 20

// A groupRead is one run of XREADGROUP. It first decides what each stream has
// for the consumer, changing nothing, and delivers once the blocks are in.
type groupRead struct {
	*Call
	readOptions
	scratch *streamScratch
	// nextClaimable is how soon a pending entry will have been idle long enough.
	nextClaimable time.Duration
	// start is where the reply begins, and fullAt where delivery stops.
	start, fullAt int
}

func xreadgroup(c *Call) error {
	g := groupRead{Call: c, readOptions: readOptions{grouped: true}, scratch: &c.engine.streams}
	if err := g.parse(c); err != nil {
		return err
	}
	reads, err := g.lookUp(c)
	if err == nil && len(reads) > 1 {
		const effectsPerStream = 4 // that name the group, and most of them the consumer
		err = c.engine.checkWriteSize(len(reads) * effectsPerStream * (len(g.group) + len(g.consumer)))
	}
	if err != nil {
		return err
	}
	plan := c.newPlan()
	g.scratch.ids = g.scratch.ids[:0]
	for i := range reads {
		// As in Redis, a history read ends CLAIM for the streams after it.
		g.claims = g.claims && reads[i].onlyNew
		reads[i].claims = g.claims
		if err := g.prepare(plan, &reads[i]); err != nil {
			return err
		}
		if i > 0 && len(g.scratch.ids) > maxListedIDs {
			return errReplyTooBig
		}
	}
	if err := c.prefetch(plan); err != nil {
		return err
	}
	mark, served := c.Out.Mark(), 0
	g.start, g.fullAt = mark, mark+c.engine.config.MaxDeliverySize
	for i := range reads {
		// Each stream gives at least one entry, until that alone is too much.
		if served > 0 && c.Out.Mark() > c.replyLimit && (reads[i].onlyNew || !c.canSendInPieces()) {
			continue
		}
		if g.serve(&reads[i], g.keys[i], served > 0) {
			served++
		}
	}
	switch {
	case served > 0:
		c.insertReadHeader(mark, served)
	case g.blocks:
		return g.await(reads)
	default:
		c.Out.NullArray()
	}
	return nil
}

func (g *groupRead) await(reads []streamRead) error {
	spec := blockSpec{keys: g.keys, kind: keyspace.KindStream, timeout: g.timeout, alsoWhenGone: true, retryAfter: g.nextClaimable}
	if !g.claims {
		spec.rivals = g.group
	}
	if !g.nested() {
		g.session.blockAs(g.consumer, reads)
	}
	for i := 0; i < len(reads) && g.origin != afterWakeUp; i++ {
		reads[i].stream.Review() // in case the clock went back past what was due
	}
	return g.block(spec)
}

// insertReadHeader puts the header before what was written since mark.
func (c *Call) insertReadHeader(mark, streams int) {
	before := c.Out.Mark()
	if c.Out.InsertArray(mark, streams); c.Out.RESP3 {
		c.Out.Buf[mark] = '%'
	}
	for i := range c.session.Sections {
		c.session.Sections[i].Offset += c.Out.Mark() - before
	}
}

// prepare lists the pending entries that the read will reread or claim, and
// plans for them and for new entries.
func (g *groupRead) prepare(plan *stream.Plan, r *streamRead) (err error) {
	g.listPending(r, nil)
	pending := g.scratch.ids[r.firstID:r.endID]
	if !r.onlyNew {
		r.inline, err = g.planIDs(plan, r.stream, pending, true)
		return err
	}
	r.stream.PlanIDs(plan, pending, false)
	limit := g.newLimit(r, len(pending))
	if plan.Bytes >= g.engine.config.MaxDeliverySize {
		limit = min(limit, 1) // the earlier streams will fill the reply
	}
	r.stream.Plan(plan, stream.After(r.group.LastID(), limit), g.engine.config.MaxDeliverySize, true)
	return nil
}

// listPending passes the cursor, which may be nil, to listDue.
func (g *groupRead) listPending(r *streamRead, cursor *stream.Cursor) {
	r.firstID, g.scratch.gone = len(g.scratch.ids), g.scratch.gone[:0]
	switch {
	case !r.onlyNew:
		g.listHistory(r)
	case r.claims:
		g.listClaimable(r)
	}
	if r.onlyNew && r.group.Redelivers() {
		g.listDue(r, cursor)
	}
	r.endID = len(g.scratch.ids)
}

func (g *groupRead) listHistory(r *streamRead) {
	consumer := r.group.Consumer(g.consumer)
	first, ok := r.after.Next()
	if consumer == nil || !ok {
		return
	}
	for p := range r.group.PendingFrom(first, consumer) {
		if g.scratch.ids = append(g.scratch.ids, p.ID); len(g.scratch.ids)-r.firstID == g.limit {
			return
		}
	}
}

// noteClaimable notes when a delivery will have been idle long enough.
func (g *groupRead) noteClaimable(deliveredAt int64) {
	if wait := milliseconds(g.minIdle - max(g.Now-deliveredAt, 0)); g.nextClaimable == 0 || wait < g.nextClaimable {
		g.nextClaimable = wait
	}
}

func (g *groupRead) listClaimable(r *streamRead) {
	if latest := g.Now - g.minIdle; latest > 0 && g.minIdle > 0 { // mostly none is idle enough
		if first := r.group.FirstDelivery(latest); first > latest && first != stream.Never {
			g.noteClaimable(first)
			return
		}
	}
	limit, cursor := g.pendingLimit(), g.cursor(r.stream)
	for p := range r.group.PendingByAge(&g.scratch.byAge) {
		if !idleEnough(p, g.minIdle, g.Now) {
			g.noteClaimable(p.DeliveredAt)
			return
		}
		if stillThere(r.stream, cursor, p.ID) {
			if g.scratch.ids = append(g.scratch.ids, p.ID); len(g.scratch.ids)-r.firstID == limit {
				return
			}
		}
	}
}

// idleEnough is true of any released entry, and for no least time at all.
func idleEnough(p stream.Pending, minIdle, now int64) bool {
	return p.Owner == nil || minIdle <= 0 || now-p.DeliveredAt >= minIdle
}

// idleTime returns the time since an entry's delivery, or -1 if it was released.
func idleTime(p stream.Pending, now int64) int64 {
	if p.Owner == nil {
		return -1
	}
	return max(now-p.DeliveredAt, 0)
}

// oneMore raises a delivery count, which sticks at its greatest value.
func oneMore(count int64) int64 { return min(count, math.MaxInt64-1) + 1 }

// seeConsumer returns the named consumer, which it creates if need be.
func (c *Call) seeConsumer(s keyspace.Stream, g keyspace.Group, name []byte) *stream.Consumer {
	consumer := g.Consumer(name)
	if consumer == nil {
		consumer = g.CreateConsumer(name, c.Now)
		c.announce(s.Object, config.EventStream, "xgroup-createconsumer")
	}
	consumer.Seen(c.Now)
	return consumer
}

// serve writes one stream's part of the reply, and reports whether it has one.
func (g *groupRead) serve(r *streamRead, key []byte, mayBeStale bool) bool {
	consumer := g.seeConsumer(r.stream, r.group, g.consumer)
	if mayBeStale {
		g.listPending(r, nil) // if the key is named twice, the earlier read has changed what is pending
	}
	if r.onlyNew && r.group.Redelivers() {
		g.dropGone(r)
	}
	pending := g.scratch.ids[r.firstID:r.endID]
	if r.onlyNew && len(pending) == 0 && (r.group.Room() == 0 || !r.stream.HasAfter(r.group.LastID())) {
		return false
	}
	writeReadKey(g.Out, key)
	g.scratch.deliveries = g.scratch.deliveries[:0]
	if r.onlyNew {
		g.deliver(r, consumer, pending)
	} else {
		g.reread(r, consumer, pending)
	}
	return true
}

func (g *groupRead) reread(r *streamRead, consumer *stream.Consumer, ids []stream.ID) {
	cursor := g.cursor(r.stream)
	for _, id := range ids {
		if p, pending := r.group.FindPending(id); pending && stillThere(r.stream, cursor, id) {
			g.note(id, oneMore(p.Count))
		}
	}
	g.writeByIDs(r.stream, ids, r.inline && !g.outgrewInline(g.start))
	r.group.Assign(consumer, g.Now, g.scratch.deliveries)
}

func (g *groupRead) note(id stream.ID, count int64) {
	g.scratch.deliveries = append(g.scratch.deliveries, stream.Delivery{ID: id, Count: count})
}

// deliver hands out the claimed entries and then new ones: at least one entry,
// and more while the reply has room.
func (g *groupRead) deliver(r *streamRead, consumer *stream.Consumer, claimed []stream.ID) {
	mark, n, cursor := g.Out.Mark(), 0, g.cursor(r.stream)
	for _, id := range claimed {
		if p, _ := r.group.FindPending(id); (n == 0 || g.Out.Mark() < g.fullAt) && cursor.Find(id) {
			g.writeDelivery(r, cursor, max(g.Now-p.DeliveredAt, 0), p.Count) // a released entry counts from 1970
			g.note(id, oneMore(p.Count))
			n++
		}
	}
	last, lastPosition, claimedCount := r.group.LastID(), stream.Position(0), n
	for cursor.Select(stream.After(last, g.newLimit(r, n))); (n == 0 || g.Out.Mark() < g.fullAt) && cursor.Next(); n++ {
		g.writeDelivery(r, cursor, 0, 0)
		if last, lastPosition = cursor.ID(), cursor.Position(); !g.noAck {
			g.note(last, 1)
		}
	}
	g.Out.InsertArray(mark, n)
	if last != r.group.LastID() {
		r.group.SetLastID(last)
		r.group.ReadUpTo(lastPosition + 1)
	}
	if g.noAck {
		r.group.Tally(stream.Delivered, n-claimedCount)
	}
	if len(g.scratch.deliveries) > 0 {
		r.group.Assign(consumer, g.Now, g.scratch.deliveries)
		r.group.Activate(consumer, g.Now)
	}
}

func (g *groupRead) writeDelivery(r *streamRead, at *stream.Cursor, idle, earlierDeliveries int64) {
	if !r.claims {
		g.scratch.entries.writeEntry(g.Out, at, 0)
		return
	}
	g.scratch.entries.writeEntry(g.Out, at, 2)
	g.Out.Int64(idle)
	g.Out.Int64(earlierDeliveries)
}
