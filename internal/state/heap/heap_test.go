package heap

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMinFollowsEverySetAndRemove(t *testing.T) {
	var (
		h       Heap[int]
		handles [40]Handle
		model   = map[int]int64{}
		random  = rand.New(rand.NewPCG(1, 1))
	)
	for step := range 20000 {
		switch v := random.IntN(len(handles)); random.IntN(4) {
		case 0:
			h.Remove(&handles[v])
			delete(model, v)
		case 1:
			if h.Len() > 0 {
				_, v = h.Min()
				h.Pop()
				delete(model, v)
			}
		default:
			model[v] = random.Int64N(50) - 25
			h.Set(&handles[v], model[v], v)
		}
		if h.Len() != len(model) {
			t.Fatalf("step %d: %d values, want %d", step, h.Len(), len(model))
		}
		if h.Len() == 0 {
			continue
		}
		if key, v := h.Min(); key != model[v] || key != slices.Min(slices.Collect(maps.Values(model))) {
			t.Fatalf("step %d: the least is %d under %d, in %v", step, v, key, model)
		}
	}
}
