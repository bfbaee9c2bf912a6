package latency

import "testing"

func TestDurationsFallOnTheRightSideOfEachBound(t *testing.T) {
	for bucket := range Buckets {
		var h Histogram
		h.Observe(Bound(bucket) - 1)
		h.Observe(Bound(bucket))
		if h.Counts[bucket] != 1 || h.Counts[bucket+1] != 1 || h.Sum != 2*Bound(bucket)-1 {
			t.Errorf("around %v: %v", Bound(bucket), h)
		}
	}
}
