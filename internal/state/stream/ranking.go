package stream

import (
	"iter"

	"github.com/millrace/millrace/internal/state/heap"
)

// An Order ranks some of a group's pending entries by a time.
type Order uint8

// The orders. An entry is in at most one of the first two.
const (
	ForRedelivery Order = iota // by when a read of new entries gets them again
	ForDeadLetter              // by when their last delivery runs out
	byAge                      // all, by when they were delivered
	orders
)

// A ranking finds the first pending entries in each Order without a scan. It is
// built for the first query, so a group that makes none pays nothing.
//
// It ranks chunks, not records, each under a stamp that none of its records
// precedes. Removing a record leaves that too early, until a query corrects it.
type ranking struct {
	policy Policy
	heaps  [orders]heap.Heap[*chunk]
}

// A chunkRank is a chunk's place in one of a ranking's heaps.
type chunkRank struct {
	least  stamp // Never if it is not in the heap
	handle heap.Handle
}

// nextAction returns what the policy will do with r, and when, which may be Never.
func (k *ranking) nextAction(r *record) (Order, stamp) {
	p, due := &k.policy, r.stamp
	if r.owner != noOwner {
		if p.AckWait == 0 {
			return ForRedelivery, Never
		}
		due = min(r.stamp>>stampTieBits+p.Wait(int64(r.count)), maxStampMs-1)<<stampTieBits | r.stamp&stampTieMask
	}
	switch spent := p.Exhausts(int64(r.count)); {
	case spent && p.DeadLetter != "":
		return ForDeadLetter, due
	case spent, p.AckWait == 0 && r.stamp < firstRequeued:
		return ForRedelivery, Never
	}
	return ForRedelivery, due
}

func (k *ranking) stampIn(order Order, r *record) stamp {
	if order == byAge {
		return r.stamp
	}
	if nextAction, due := k.nextAction(r); nextAction == order {
		return due
	}
	return Never
}

func (k *ranking) place(c *chunk, order Order, least stamp) {
	rank := &c.ranks[order]
	rank.least = least
	if least == Never {
		k.heaps[order].Remove(&rank.handle)
	} else {
		k.heaps[order].Set(&rank.handle, least, c)
	}
}

// enter ranks a chunk that is new to the ranking.
func (k *ranking) enter(c *chunk) {
	if c.ranks == nil {
		c.ranks = new([orders]chunkRank)
	}
	for order := range orders {
		c.ranks[order] = chunkRank{least: Never}
	}
	for i := range c.records {
		k.include(c, &c.records[i])
	}
}

func (k *ranking) include(c *chunk, r *record) {
	if r.stamp < c.ranks[byAge].least {
		k.place(c, byAge, r.stamp)
	}
	if order, due := k.nextAction(r); due < c.ranks[order].least {
		k.place(c, order, due)
	}
}

// trails reports whether r comes after other in every order, as the entries of
// one delivery do. Then it cannot change their chunk's rank.
func (r *record) trails(other *record) bool {
	return r.count == other.count && other.owner != noOwner && r.stamp >= other.stamp
}

func (k *ranking) leave(c *chunk) {
	for order := range orders {
		k.place(c, order, Never)
	}
}

// first returns the chunk with the first record in an order, and its stamp. If
// that is after upTo, it returns no chunk, and a stamp that may be too early.
func (k *ranking) first(order Order, upTo stamp) (*chunk, stamp) {
	for k.heaps[order].Len() > 0 {
		ranked, c := k.heaps[order].Min()
		if ranked > upTo {
			return nil, ranked
		}
		least := stamp(Never)
		for i := 0; i < len(c.records) && least != ranked; i++ {
			least = min(least, k.stampIn(order, &c.records[i]))
		}
		if least == ranked {
			return c, least
		}
		k.place(c, order, least)
	}
	return nil, Never
}

func (g *Group) ranking() *ranking {
	l := &g.pending
	if l.ranking == nil {
		l.ranking = &ranking{policy: g.Policy()}
		for _, c := range l.chunks {
			l.ranking.enter(c)
		}
	}
	return l.ranking
}

// lastStampOf returns the greatest stamp within a millisecond.
func lastStampOf(ms int64) stamp { return min(max(ms, 0), maxStampMs-1)<<stampTieBits | stampTieMask }

// Redelivers reports whether a read of new entries can get pending ones too.
func (g *Group) Redelivers() bool { return g.requeued > 0 || (g.policy != nil && g.policy.AckWait > 0) }

// NextDue returns a time no later than now if an entry is due in that order.
// Otherwise it returns when to ask again, or Never.
func (g *Group) NextDue(order Order, now int64) int64 {
	if _, due := g.ranking().first(order, lastStampOf(now)); due != Never {
		return max(due, 0) >> stampTieBits
	}
	return Never
}

// FirstDelivery is NextDue for when the oldest pending entry was delivered.
func (g *Group) FirstDelivery(upTo int64) int64 { return g.NextDue(byAge, upTo) }

// An AgeQueue is reusable memory for PendingByAge and Due.
type AgeQueue struct {
	records heap.Heap[*record]
	opened  []*chunk // out of the ranking, while their records are queued
}

// Due yields the entries that are due at now, the longest due first. The group
// must not change meanwhile.
func (g *Group) Due(order Order, now int64, queue *AgeQueue) iter.Seq[Pending] {
	return func(yield func(Pending) bool) { g.walkInOrder(order, lastStampOf(now), queue, yield) }
}

// PendingByAge yields the entries without an owner in the order of release, then
// the others in the order of delivery. The group must not change meanwhile.
func (g *Group) PendingByAge(queue *AgeQueue) iter.Seq[Pending] {
	return func(yield func(Pending) bool) { g.walkInOrder(byAge, Never-1, queue, yield) }
}

func (g *Group) walkInOrder(order Order, upTo stamp, q *AgeQueue, yield func(Pending) bool) {
	k := g.ranking()
	defer q.close(k, order)
	for {
		next, r := upTo, (*record)(nil)
		if q.records.Len() > 0 {
			next, r = q.records.Min()
		}
		if c, _ := k.first(order, next); c != nil {
			q.open(k, order, c, upTo)
			continue
		}
		if r == nil || !yield(g.describe(r)) {
			return
		}
		q.records.Pop()
	}
}

func (q *AgeQueue) open(k *ranking, order Order, c *chunk, upTo stamp) {
	k.heaps[order].Pop()
	q.opened = append(q.opened, c)
	for i := range c.records {
		if at := k.stampIn(order, &c.records[i]); at <= upTo {
			q.records.Push(at, &c.records[i])
		}
	}
}

func (q *AgeQueue) close(k *ranking, order Order) {
	for _, c := range q.opened {
		k.place(c, order, c.ranks[order].least)
	}
	clear(q.opened)
	q.opened = q.opened[:0]
	q.records.Clear()
}
