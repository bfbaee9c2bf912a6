package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestQuantilesAreAtMostOnePercentHigh(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var h histogram
	recorded := []time.Duration{0, math.MaxInt64}
	for range 9998 {
		recorded = append(recorded, time.Duration(random.Int64()>>random.IntN(63)))
	}
	for _, d := range recorded {
		h.record(d)
	}
	slices.Sort(recorded)
	for q := 1.0 / 256; q <= 1; q += 1.0 / 256 {
		want := recorded[int(math.Ceil(q*float64(len(recorded))))-1]
		if got := h.quantile(q); got < want || got-want > want/100 {
			t.Errorf("quantile %v is %d, want %d", q, got, want)
		}
	}
	if got := new(histogram).summary(); got != (Latency{}) {
		t.Errorf("an empty histogram gives %v", got)
	}
}
