package durable

import (
	"time"

	"github.com/millrace/millrace/internal/system/clock"
)

// A timer measures how long a condition has held. Its zero value is stopped.
type timer struct {
	since time.Time
}

// left returns the time until the condition will have held for delay. A clock
// that jumps, either way, only brings that moment forward.
func (t *timer) left(now time.Time, holds bool, delay time.Duration) time.Duration {
	if !holds {
		t.reset()
		return clock.Never
	}
	if t.since.IsZero() {
		t.since = now
	}
	if elapsed := now.Sub(t.since); elapsed >= 0 && elapsed < delay {
		return delay - elapsed
	}
	return 0
}

func (t *timer) reset() { t.since = time.Time{} }
