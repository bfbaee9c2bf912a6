package stream

import "iter"

// A Pending is an entry that was delivered and not yet acknowledged.
type Pending struct {
	ID          ID
	Owner       *Consumer // nil if it was released
	DeliveredAt int64     // in Unix ms; 0 if it was released
	Count       int64
}

func (g *Group) describe(r *record) Pending {
	p := Pending{r.id, g.slots[r.owner], max(r.stamp, 0) >> stampTieBits, int64(r.count)}
	if r.count == largeCount {
		p.Count = g.largeCounts[r.id]
	}
	return p
}

// PendingCount returns the number of pending entries, released ones included.
func (g *Group) PendingCount() int { return g.pending.length }

// ReleasedCount returns the number of pending entries that have no owner.
func (g *Group) ReleasedCount() int { return g.released }

// Released yields the pending entries without an owner, in the order of release.
func (g *Group) Released() iter.Seq[ID] {
	return func(yield func(ID) bool) {
		if g.released == 0 {
			return
		}
		for p := range g.PendingByAge(new(AgeQueue)) {
			if p.Owner != nil || !yield(p.ID) {
				return
			}
		}
	}
}

// IsRequeued reports whether an entry is pending as Requeue left it.
func (g *Group) IsRequeued(id ID) bool {
	s, found := g.pending.search(id)
	return found && g.pending.at(s).owner == noOwner && g.pending.at(s).stamp >= firstRequeued
}

// PendingBounds returns the least and the greatest pending ID. There must be one.
func (g *Group) PendingBounds() (first, last ID) {
	chunks := g.pending.chunks
	return chunks[0].records[0].id, chunks[len(chunks)-1].lastID()
}

// FindPending looks up one pending entry.
func (g *Group) FindPending(id ID) (Pending, bool) {
	s, found := g.pending.search(id)
	if !found {
		return Pending{}, false
	}
	return g.describe(g.pending.at(s)), true
}

// PendingFrom yields the pending entries with IDs of at least first, in order:
// those of owner, or all if it is nil. The group must not change meanwhile.
func (g *Group) PendingFrom(first ID, owner *Consumer) iter.Seq[Pending] {
	return func(yield func(Pending) bool) {
		unseen := g.pending.length
		if owner != nil {
			unseen = owner.pending
			if first.Less(owner.least) {
				first = owner.least
			}
		}
		s, _ := g.pending.search(first)
		for ; s.chunk < len(g.pending.chunks) && unseen > 0; s = (recordPlace{s.chunk + 1, 0}) {
			c, before := g.pending.chunks[s.chunk], unseen
			if owner != nil && c.owners&ownerBit(owner.slot) == 0 {
				continue
			}
			for i := s.record; i < len(c.records); i++ {
				if r := &c.records[i]; owner == nil || r.owner == owner.slot {
					unseen--
					if !yield(g.describe(r)) {
						return
					}
				}
			}
			if unseen == before {
				c.summarize()
			}
		}
	}
}

// Lag returns the number of entries that have yet to be delivered: those above the
// cursor, and those that wait.
func (g *Group) Lag() int {
	if next, ok := g.lastID.Next(); !ok || !g.stream.index.valid(g.stream.index.findID(next)) {
		return g.Waiting()
	}
	return g.Waiting() + g.stream.Len() - g.stream.CountUpTo(g.lastID)
}

// Backlog returns how many entries the group has yet to read and, if there are
// any, the first one's ID. cursor must be open on the group's stream.
func (g *Group) Backlog(cursor *Cursor) (lag int, first ID) {
	lag = g.Lag()
	if pos, waits := g.FirstWaiting(); waits {
		cursor.Seek(pos)
		first = cursor.ID()
	} else if lag > 0 {
		first = cursor.IDAt(g.stream.Len() - lag)
	}
	return lag, first
}

// RoughBacklog is Backlog from the index alone. It takes the block that the
// group has reached as wholly unread, and gives that block's last ID.
func (g *Group) RoughBacklog() (lag int, first ID) {
	lag, first = g.roughlyUnread()
	if pos, waits := g.FirstWaiting(); waits {
		x := &g.stream.index
		first = x.at(x.findPosition(pos)).last
	}
	return lag + g.Waiting(), first
}

func (g *Group) roughlyUnread() (n int, first ID) {
	x := &g.stream.index
	next, ok := g.lastID.Next()
	p := x.findID(next)
	if !ok || !x.valid(p) {
		return 0, ID{}
	}
	from := x.at(p).start
	if g.knowsUnread {
		from = max(from, g.unreadFrom)
	}
	return x.length - x.rank(from), x.at(p).last
}
