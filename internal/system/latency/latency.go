// Package latency counts durations in buckets, cheaply enough to do so for
// every command: no search, no lock, no allocation.
package latency

import (
	"math/bits"
	"time"
)

const (
	// Buckets is the number of upper bounds, which double from 1 µs to 8.6 s.
	Buckets    = 24
	firstShift = 10
)

// A Histogram is not safe for concurrent use. Its zero value is empty.
type Histogram struct {
	// Counts are not cumulative. The last is of what passed every bound.
	Counts [Buckets + 1]uint64
	Sum    time.Duration
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	h.Counts[min(bits.Len64(uint64(d)>>firstShift), Buckets)]++
	h.Sum += d
}

// Bound returns what the durations in a bucket are less than.
func Bound(bucket int) time.Duration { return 1 << (firstShift + bucket) }
