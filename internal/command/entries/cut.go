package entries

import (
	"slices"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// A ReferenceMode says what deleting an entry means for the groups that need it.
type ReferenceMode uint8

// The modes.
const (
	UnsetReferences ReferenceMode = iota // acts as KeepReferences
	KeepReferences
	DeleteReferences
	OnlyAcknowledged
)

// Parse takes arg if it names a mode and none is set yet.
func (m *ReferenceMode) Parse(arg []byte) bool {
	switch {
	case *m != UnsetReferences:
		return false
	case resp.Is(arg, "keepref"):
		*m = KeepReferences
	case resp.Is(arg, "delref"):
		*m = DeleteReferences
	case resp.Is(arg, "acked"):
		*m = OnlyAcknowledged
	}
	return *m != UnsetReferences
}

// LowestCursor returns the last ID that every group has been given.
func LowestCursor(s keyspace.Stream) stream.ID {
	lowest := stream.MaxID
	for _, g := range s.Groups() {
		lowest = lowest.Min(g.LastID())
	}
	return lowest
}

// A Cut is what a trim removes. Deciding on it reads blocks, and making it does not
// depend on any. Its lists are in memory that the next command reuses.
type Cut struct {
	Oldest     int
	spares     bool        // no group needs any of its entries
	references []stream.ID // to take off the pending lists

	scattered []stream.Victim // that lie between entries that stay
	blockEnds []int           // divides those by block
	incoming  stream.ID       // unless zero, the entry that XADD adds goes too
}

// MakeCut removes the entries. It reads no block that deciding on the cut has not read.
func (c *Call) MakeCut(s keyspace.Stream, decided *Cut) {
	if decided.spares {
		s.Trim(decided.Oldest)
	} else if decided.Oldest > 0 {
		s.TrimCounting(decided.Oldest)
	}
	if len(decided.references) > 0 {
		s.DropReferences(decided.references)
	}
	from := 0
	for _, end := range decided.blockEnds {
		s.DeleteEntries(decided.scattered[from:end])
		from = end
	}
	if decided.incoming != (stream.ID{}) {
		cursor := c.Cursor(s)
		cursor.Find(decided.incoming) // it is new, and so in memory
		s.DeleteEntry(cursor.Position(), len(cursor.Values()))
	}
}

// CutWithReferences takes the n oldest entries, from the pending lists too.
func (c *Call) CutWithReferences(s keyspace.Stream, n int, incoming stream.ID) Cut {
	ids, cursor := c.Scratch.IDs[:0], c.Cursor(s)
	for _, g := range s.Groups() {
		if g.PendingCount() == 0 || s.Len() == 0 {
			continue
		}
		first, last := cursor.IDAt(0), cursor.IDAt(min(n, s.Len())-1)
		for p := range g.PendingFrom(first, nil) {
			if last.Less(p.ID) {
				break
			}
			if StillThere(s, cursor, p.ID) {
				ids = append(ids, p.ID)
			}
		}
	}
	if n > s.Len() {
		ids = append(ids, incoming)
	}
	c.Scratch.IDs = ids
	slices.SortFunc(ids, stream.ID.Compare)
	return Cut{Oldest: n, references: slices.Compact(ids)}
}

// LastUnneeded returns an ID, at most upTo, such that no group needs an entry from
// first, the oldest, up to it. It also lowers upTo to the lowest cursor.
func (c *Call) LastUnneeded(s keyspace.Stream, first, upTo stream.ID) (unneeded, lowered stream.ID) {
	upTo = upTo.Min(LowestCursor(s))
	unneeded = upTo
	for _, g := range s.Groups() {
		for p := range g.PendingFrom(first, nil) {
			before, _ := p.ID.Prev()
			unneeded = unneeded.Min(before)
			break
		}
		if pos, waits := g.FirstWaiting(); waits {
			cursor := c.Cursor(s)
			cursor.Seek(pos)
			before, _ := cursor.ID().Prev()
			unneeded = unneeded.Min(before)
		}
	}
	return unneeded, upTo
}

// CutAcknowledged takes up to n of the oldest entries that no group needs and that
// are not above upTo.
func (c *Call) CutAcknowledged(s keyspace.Stream, n int, upTo, incoming stream.ID) Cut {
	first := incoming
	if s.Len() > 0 {
		first = c.Cursor(s).IDAt(0)
	}
	// Everything before the first entry that a group needs goes in one step.
	unneeded, upTo := c.LastUnneeded(s, first, upTo)
	decided := Cut{Oldest: min(n, s.CountUpTo(unneeded)), spares: true}
	if n > s.Len() && !unneeded.Less(incoming) {
		decided.Oldest++
		return decided
	}
	n = min(n-decided.Oldest, c.RoomToWrite()/engine.EffectOverhead) // the others take an effect each
	rest, more := unneeded.Next()
	if n <= 0 || !more {
		return decided
	}
	scratch := &c.Scratch
	scratch.victims, scratch.blockEnds = scratch.victims[:0], scratch.blockEnds[:0]
	for t := range s.Stretches(rest, upTo) {
		scratch.victims = c.appendUnneeded(scratch.victims, s, t, n-len(scratch.victims), upTo)
		scratch.blockEnds = append(scratch.blockEnds, len(scratch.victims))
		if len(scratch.victims) == n {
			break
		}
	}
	decided.scattered, decided.blockEnds = scratch.victims, scratch.blockEnds
	if len(scratch.victims) < n && !upTo.Less(incoming) && !IsNeeded(s, incoming) {
		decided.incoming = incoming
	}
	return decided
}

// GoesWhole reports whether a trim of n more entries, up to an ID, takes all of t.
func GoesWhole(t stream.Stretch, n int, upTo stream.ID) bool {
	return t.Pending == 0 && t.Live <= n && !upTo.Less(t.IDs.Last)
}

// appendUnneeded appends up to n entries of t that no group needs. It reads the
// block only if part of it stays.
func (c *Call) appendUnneeded(victims []stream.Victim, s keyspace.Stream, t stream.Stretch, n int, upTo stream.ID) []stream.Victim {
	switch {
	case t.AllPending():
	case GoesWhole(t, n, upTo):
		victims = s.AppendVictims(victims, t)
	default:
		cursor, full := c.Cursor(s), len(victims)+n
		t.IDs.Last = t.IDs.Last.Min(upTo)
		for cursor.Select(t.IDs); len(victims) < full && cursor.Next(); {
			if !IsNeeded(s, cursor.ID()) && !s.IsAwaited(cursor.Position()) {
				victims = append(victims, stream.Victim{Position: cursor.Position(), Size: len(cursor.Fields().Values)})
			}
		}
	}
	return victims
}

// IsNeeded reports whether the entry is pending in some group, or above its cursor.
// One that is neither may still wait for its key, which Stream.IsAwaited tells.
func IsNeeded(s keyspace.Stream, id stream.ID) bool {
	for _, g := range s.Groups() {
		if _, pending := g.FindPending(id); pending || g.LastID().Less(id) {
			return true
		}
	}
	return false
}

// StillThere reports whether a pending entry is still in its stream.
func StillThere(s keyspace.Stream, cursor *stream.Cursor, id stream.ID) bool {
	return s.Vouches(id) || cursor.Find(id)
}
