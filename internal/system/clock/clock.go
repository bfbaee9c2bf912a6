// Package clock is how the server is told the time, so that a test can choose it.
package clock

import (
	"math"
	"time"
)

// Never is a wait without end, which can still be added to a time.
const Never = time.Duration(math.MaxInt64 / 2)

// A Clock tells the time.
type Clock interface {
	// Now returns the time of day, which may jump.
	Now() time.Time
	// Elapsed returns the time since some start. It never goes back.
	Elapsed() time.Duration
}

// Milliseconds converts ms, up to a length that is for ever and still safe to add.
func Milliseconds(ms int64) time.Duration {
	return time.Duration(min(ms, int64(Never/time.Millisecond))) * time.Millisecond
}
