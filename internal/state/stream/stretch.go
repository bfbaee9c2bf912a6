package stream

import "iter"

// A Stretch is what the index and the pending lists say of one block, with none of it read.
type Stretch struct {
	IDs  Range
	Live int
	// Pending is the most entries within IDs that one group has pending or waiting. Unless
	// Vouched, some of those may be gone from the stream.
	Pending int
	Vouched bool
}

// AllPending reports whether some group surely has every entry pending or waiting.
func (t Stretch) AllPending() bool { return t.Vouched && t.Pending == t.Live }

// Stretches yields one for each block that may hold IDs from first to last. No live
// entry may be below first. The caller may delete the entries that it has been shown.
func (s *Stream) Stretches(first, last ID) iter.Seq[Stretch] {
	return func(yield func(Stretch) bool) {
		for more := true; more && !last.Less(first); {
			p := s.index.findID(first)
			if !s.index.valid(p) {
				return
			}
			b := *s.index.at(p)
			t := Stretch{IDs: Range{First: first, Last: b.last, Limit: NoLimit}, Live: int(b.live), Vouched: true}
			for _, g := range s.groups {
				n, lowest := g.pending.between(first, b.last)
				if n > 0 {
					t.Vouched = t.Vouched && len(g.Copies()) == 0 && s.Vouches(lowest)
				}
				if g.ordering != nil {
					n += g.ordering.waiting.between(b.start, b.end())
				}
				t.Pending = max(t.Pending, n)
			}
			first, more = b.last.Next()
			more = yield(t) && more
		}
	}
}

// between counts the records with IDs from first to last, and returns the lowest of them.
func (l *pendingList) between(first, last ID) (n int, lowest ID) {
	from, _ := l.search(first)
	if from.chunk == len(l.chunks) || last.Less(l.at(from).id) {
		return 0, lowest
	}
	to, found := l.search(last)
	for _, c := range l.chunks[from.chunk:to.chunk] {
		n += len(c.records)
	}
	if found {
		n++
	}
	return n + to.record - from.record, l.at(from).id
}

// AppendVictims appends all the entries of a Stretch, each with their mean size.
func (s *Stream) AppendVictims(victims []Victim, t Stretch) []Victim {
	x := &s.index
	p := x.findID(t.IDs.Last)
	b, deleted := x.at(p), x.deleted(p)
	size := int(b.bytes) / int(b.count)
	for pos := max(b.start, x.head); pos < b.end(); pos++ {
		if !deleted.has(int(pos - b.start)) {
			victims = append(victims, Victim{pos, size})
		}
	}
	return victims
}
