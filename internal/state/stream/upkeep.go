package stream

import (
	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/heap"
)

// An Upkeep is what a stream gains with its first policy, retention or
// scheduled entry. The exported fields are notes of whoever does that work, and
// are neither logged nor stored.
type Upkeep struct {
	Handle heap.Handle // in the queue of streams with work ahead
	DueAt  int64       // its key there, or Never
	Misses int         // fetches of cold blocks since the work last made progress
	TrimAt int64       // retention does not run again before then

	retention Retention
	sweep     Sweep
	schedule  schedule
}

const upkeepOverhead = 256

// Upkeep returns nil for a stream that never needed any.
func (s *Stream) Upkeep() *Upkeep { return s.upkeep }

func (s *Stream) ensureUpkeep() *Upkeep {
	if s.upkeep == nil {
		s.upkeep = &Upkeep{DueAt: Never}
		s.extraMemory += upkeepOverhead
	}
	return s.upkeep
}

func (u *Upkeep) clone() *Upkeep {
	if u == nil {
		return nil
	}
	return &Upkeep{DueAt: Never, retention: u.retention, schedule: u.schedule.clone()}
}

func (u *Upkeep) saveHead(w *codec.Writer) {
	u.retention.Encode(w)
	w.Uint(u.schedule.issued).Size(u.schedule.entries.Len())
}

// loadHead returns the number of scheduled entries that are to follow.
func (u *Upkeep) loadHead(r *codec.Reader) int {
	u.retention = DecodeRetention(r)
	u.schedule.issued = r.Uint()
	u.schedule.savedUpTo = u.schedule.issued
	return r.Size()
}
