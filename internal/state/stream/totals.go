package stream

import "github.com/millrace/millrace/internal/state/codec"

// A Counter is one of a group's running totals. The numbers are part of the
// storage format.
type Counter uint8

// The counters, which every group has.
const (
	Delivered        Counter = iota // entries handed to a consumer, each time
	Redelivered                     // those of them that had been handed out before
	Acknowledged                    // by XACK or XACKDEL
	DeadLettered                    // moved to the dead-letter stream
	Redriven                        // brought back from there
	DeletedPending                  // left the pending list because the entry was deleted
	TrimmedUnread                   // trimmed before the group read them
	ExpiredConsumers                // removed for their silence
	CounterKinds
)

// String returns the name that XGROUP CONFIG shows.
func (c Counter) String() string {
	return [...]string{
		"delivered", "redelivered", "acknowledged", "dead-lettered", "redriven",
		"deleted-pending", "trimmed-unread", "expired-consumers",
	}[c]
}

// Totals are a group's counters.
type Totals [CounterKinds]int64

// Encode writes the counters, for a checkpoint, a digest or an export.
func (t Totals) Encode(w *codec.Writer) {
	for _, total := range t {
		w.Int(total)
	}
}

// DecodeTotals reads what Encode wrote.
func DecodeTotals(r *codec.Reader) (t Totals) {
	for i := range t {
		t[i] = r.Int()
	}
	return t
}

// Totals returns the counters, which run from the group's creation.
func (g *Group) Totals() Totals {
	totals := g.totals
	if g.overtaken {
		totals[TrimmedUnread] += g.stream.trims.entries
	}
	return totals
}

// Tally adds to a counter what no other mutator counts.
func (g GroupEditor) Tally(counter Counter, n int) {
	g.totals[counter] += int64(n)
	g.dirty = true
}
