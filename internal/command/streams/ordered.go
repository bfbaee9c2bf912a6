package streams

import (
	"slices"

	"github.com/millrace/millrace/internal/command/queue"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/stream"
	"github.com/millrace/millrace/internal/system/clock"
)

// errThrottled answers a read of history that RATE allows nothing. A worker would
// take an empty reply for the end of its history.
const errThrottled = resp.Error("TRYAGAIN the group's RATE allows no delivery now")

// prepareOrdered is prepare for a read of new entries from a group with an Ordering.
// earlier are the command's other streams so far.
func (g *groupRead) prepareOrdered(plan *stream.Plan, r *streamRead, earlier []streamRead) error {
	if r.group.IsOrdered() && g.noAck {
		return queue.ErrBreaksOrder("NOACK")
	}
	wanted := min(g.newLimit(r, 0), g.pendingLimit(r))
	switch {
	case slices.ContainsFunc(earlier, func(e streamRead) bool { return e.group == r.group && e.ordered }):
		wanted = 0 // the first mention of the key gets the ready entries
	case plan.Bytes >= g.Config.MaxDeliverySize:
		wanted = min(wanted, 1) // the earlier streams will fill the reply
	}
	if r.group.IsOrdered() {
		queue.SortForRead(g.Call, plan, r.stream, r.group, wanted)
	}
	pending := g.preparePending(plan, r)
	r.stream.PlanIDs(plan, pending, false)

	scratch, maxColdBytes := &g.Scratch, g.MaxInlineBytes()
	if g.Origin == engine.AfterWakeUp {
		maxColdBytes = 1 // it cannot wait, so it reads one block at most
	}
	r.ready.from = len(scratch.Positions)
	scratch.Positions = r.group.AppendReady(scratch.Positions, wanted-len(pending))
	r.ready.to = r.ready.from + r.stream.PlanPositions(plan, scratch.Positions[r.ready.from:], maxColdBytes)
	return nil
}

// deliverReady is deliverUnread for a group with an Ordering.
func (g *groupRead) deliverReady(r *streamRead, cursor *stream.Cursor, n int) (fresh int) {
	scratch := &g.Scratch
	r.taken.from = len(scratch.Keyed)
	ready := scratch.Positions[r.ready.from:r.ready.to]
	for _, pos := range ready[:min(len(ready), g.newLimit(r, n))] {
		if n+fresh > 0 && g.Out.Mark() >= g.fullAt {
			break
		}
		cursor.Seek(pos)
		g.writeDelivery(r, cursor, 0, 0)
		scratch.Keyed = append(scratch.Keyed, stream.Keyed{ID: cursor.ID(), Position: pos})
		if !g.noAck {
			g.note(cursor.ID(), 1)
		}
		fresh++
	}
	r.taken.to = len(scratch.Keyed)
	return fresh
}

// awaitAllowance is for a read of history that RATE holds back.
func (g *groupRead) awaitAllowance(r *streamRead, reads []streamRead) error {
	if !g.blocks || g.Nested() {
		return errThrottled
	}
	g.retryAfter, g.alone = clock.Milliseconds(r.group.NextAllowance()-g.Now), true
	return g.await(reads)
}
