package migrate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// Waiting says what an export does about entries that wait outside their stream,
// which Redis would never deliver: scheduled ones, and redriven ones whose originals are gone.
type Waiting string

// The choices, as the command line spells them.
const (
	RefuseWaiting Waiting = "refuse"
	AddWaiting    Waiting = "add"  // to the end of the stream, now
	OmitWaiting   Waiting = "omit" // from the file
	KeepWaiting   Waiting = "keep" // in fields that only Millrace reads
)

// Set implements pflag.Value.
func (w *Waiting) Set(text string) error {
	if !slices.Contains([]Waiting{RefuseWaiting, AddWaiting, OmitWaiting, KeepWaiting}, Waiting(text)) {
		return errors.New("it must be add, omit or keep")
	}
	*w = Waiting(text)
	return nil
}

// String implements pflag.Value.
func (w *Waiting) String() string { return string(*w) }

// Type implements pflag.Value.
func (*Waiting) Type() string { return "add|omit|keep" }

// apply changes an export's own copy of a stream. now is in Unix ms.
func (w Waiting) apply(s keyspace.Stream, now int64) error {
	if w == KeepWaiting {
		return nil
	}
	entries := takeWaiting(s)
	switch {
	case len(entries) == 0 || w == OmitWaiting:
		return nil
	case w == RefuseWaiting:
		return fmt.Errorf("the stream %.200q has %d scheduled or redriven entries, which Redis would never deliver: "+
			"choose --scheduled add, omit or keep", s.Key(), len(entries))
	}
	for _, fields := range entries {
		id, ok := s.Counters().LastID.NextAt(now)
		if !ok {
			return fmt.Errorf("the stream %.200q has used the greatest ID, so nothing can be added to it", s.Key())
		}
		s.Add(id, fields)
	}
	return nil
}

// takeWaiting removes the entries that wait outside the stream, and returns them.
func takeWaiting(s keyspace.Stream) (entries []stream.Fields) {
	var originals stream.Cursor
	originals.Open(s.Stream)
	for i, g := range s.Groups() {
		var taken []stream.ID
		for id, fields := range g.Copies().All() {
			if !originals.Find(id) || !originals.Fields().Equal(fields) {
				entries, taken = append(entries, fields), append(taken, id)
			}
		}
		s.GroupAt(i).Settle(taken, stream.DeletedPending)
	}
	for _, scheduled := range slices.Collect(s.AllScheduled()) {
		var fields stream.Fields
		scheduled.Unpack(&fields)
		entries = append(entries, fields)
		s.Unschedule(scheduled.Token)
	}
	return entries
}
