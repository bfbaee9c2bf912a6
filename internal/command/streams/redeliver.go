package streams

import (
	"slices"

	"github.com/millrace/millrace/internal/command/entries"
	"github.com/millrace/millrace/internal/command/queue"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/stream"
	"github.com/millrace/millrace/internal/system/clock"
)

// maxGonePerRead bounds the deleted entries that one read takes off a pending list.
const maxGonePerRead = 16 << 10

// maxPendingWhenFull is how far a pending list may grow once memory is full. Workers that
// acknowledge stay below it, and so can drain a full server.
const maxPendingWhenFull = 1000

const errPendingFull = resp.Error("OOM the group's pending list cannot grow when used memory > 'maxmemory'. Acknowledge entries, or raise 'maxmemory'.")

// pendingLimit is the most pending entries that one stream's part of a reply can hold.
func (g *groupRead) pendingLimit(r *streamRead) int {
	const leastEntryBytes = 48
	return min(g.limit, g.Config.MaxDeliverySize/leastEntryBytes+1, r.group.Allowance(g.Now))
}

// listDue adds the entries that are due for redelivery to those that the read
// claims. With a cursor, it lists in gone those whose bodies were deleted.
func (g *groupRead) listDue(r *streamRead, cursor *stream.Cursor) {
	scratch, limit := &g.Scratch, r.ids.from+g.pendingLimit(r)
	if len(scratch.IDs) == limit {
		return
	}
	for p := range r.group.Due(stream.ForRedelivery, g.Now, &scratch.ByAge) {
		switch {
		case cursor != nil && !entries.StillThere(r.stream, cursor, p.ID):
			scratch.Gone = append(scratch.Gone, p.ID)
		case !r.claims || !idleEnough(p, g.minIdle, g.Now): // else it is listed already
			scratch.IDs = append(scratch.IDs, p.ID)
		}
		if len(scratch.IDs) == limit || len(scratch.Gone)-r.gone.from == maxGonePerRead {
			return
		}
	}
}

// listGone finds the due entries whose bodies were deleted, and lists others in
// their place. That needs blocks, so it follows the prefetch.
func (g *groupRead) listGone(r *streamRead) {
	cursor := g.GroupCursor(r.stream, r.group)
	isGone := func(id stream.ID) bool { return !entries.StillThere(r.stream, cursor, id) }
	if r.claims || slices.ContainsFunc(g.Scratch.IDs[r.ids.from:r.ids.to], isGone) {
		g.listPending(r, cursor)
	}
}

// room is what MAXPENDING leaves once the entries that the read found gone are dropped.
func (g *groupRead) room(r *streamRead) int {
	most := maxPending(r)
	if g.dataIsFull {
		most = min(most, maxPendingWhenFull)
	}
	if most == stream.NoLimit {
		return most
	}
	return max(most-r.group.PendingCount()+r.gone.to-r.gone.from, 0)
}

func maxPending(r *streamRead) int {
	if policy := r.group.Enforcement(); policy != nil && policy.MaxPending != 0 {
		return int(policy.MaxPending)
	}
	return stream.NoLimit
}

// lacksMemory reports whether only the want of memory keeps new entries from a read.
func (g *groupRead) lacksMemory(r streamRead) bool {
	return g.dataIsFull && r.onlyNew && g.room(&r) == 0 && r.group.PendingCount() < maxPending(&r) &&
		(r.group.Ready() > 0 || r.stream.HasAfter(r.group.LastID()))
}

// newLimit returns how many new entries may follow n others in the reply.
func (g *groupRead) newLimit(r *streamRead, n int) int {
	limit, room := max(min(g.limit, r.group.Allowance(g.Now))-n, 0), g.room(r)
	if g.noAck && room > 0 {
		return limit
	}
	return min(limit, room)
}

// hasNew reports whether the read can deliver an entry that is not yet pending.
func (g *groupRead) hasNew(r *streamRead) bool {
	if r.ordered {
		return r.ready.to > r.ready.from && g.newLimit(r, 0) > 0
	}
	return g.newLimit(r, 0) > 0 && r.stream.HasAfter(r.group.LastID())
}

// listPending passes the cursor, which may be nil, to listDue.
func (g *groupRead) listPending(r *streamRead, cursor *stream.Cursor) {
	scratch := &g.Scratch
	r.ids.from, r.gone.from, r.spent.from = len(scratch.IDs), len(scratch.Gone), len(scratch.Spent)
	switch {
	case !r.onlyNew:
		g.listHistory(r)
	case r.claims:
		g.listClaimable(r)
	}
	if r.onlyNew && r.group.Redelivers() {
		g.listDue(r, cursor)
	}
	r.ids.to, r.gone.to, r.spent.to = len(scratch.IDs), len(scratch.Gone), len(scratch.Spent)
}

// listHistory counts no spent entry towards COUNT, since a worker takes an empty
// reply for the end of its history.
func (g *groupRead) listHistory(r *streamRead) {
	consumer := r.group.Consumer(g.consumer)
	first, ok := r.after.Next()
	if consumer == nil || !ok {
		return
	}
	limit := min(g.limit, r.group.Allowance(g.Now))
	for p := range r.group.PendingFrom(first, consumer) {
		switch {
		case limit == 0:
			r.throttled = true
		case queue.IsSpent(r.group, p.Count):
			queue.NoteSpent(&g.Scratch, p)
		default:
			g.Scratch.IDs = append(g.Scratch.IDs, p.ID)
		}
		if len(g.Scratch.IDs)-r.ids.from == limit {
			return
		}
	}
}

// noteClaimable notes when a delivery will have been idle long enough.
func (g *groupRead) noteClaimable(deliveredAt int64) {
	if wait := clock.Milliseconds(g.minIdle - max(g.Now-deliveredAt, 0)); g.retryAfter == 0 || wait < g.retryAfter {
		g.retryAfter = wait
	}
}

func (g *groupRead) listClaimable(r *streamRead) {
	if latest := g.Now - g.minIdle; latest > 0 && g.minIdle > 0 { // mostly none is idle enough
		if first := r.group.FirstDelivery(latest); first > latest && first != stream.Never {
			g.noteClaimable(first)
			return
		}
	}
	limit, cursor := g.pendingLimit(r), g.GroupCursor(r.stream, r.group)
	if limit == 0 {
		return
	}
	for p := range r.group.PendingByAge(&g.Scratch.ByAge) {
		if !idleEnough(p, g.minIdle, g.Now) {
			g.noteClaimable(p.DeliveredAt)
			return
		}
		if queue.IsSpent(r.group, p.Count) {
			queue.NoteSpent(&g.Scratch, p)
		} else if entries.StillThere(r.stream, cursor, p.ID) {
			g.Scratch.IDs = append(g.Scratch.IDs, p.ID)
		}
		if len(g.Scratch.IDs)-r.ids.from == limit {
			return
		}
	}
}
