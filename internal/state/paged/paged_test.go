package paged

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMatchesAPlainSlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var (
		s     Slice[int]
		model []int
	)
	for step := range 300 {
		before, modelBefore := s.Clone(), slices.Clone(model)
		n := max(random.IntN(5)*pageSize+random.IntN(3)-1, 0)
		if n < len(model) {
			s.Truncate(n)
			model = model[:n]
		}
		for len(model) < n {
			model = append(model, random.Int())
			s.Append(model[len(model)-1])
		}
		if !slices.Equal(values(&s), model) || !slices.Equal(values(&before), modelBefore) {
			t.Fatalf("step %d: the slice or its earlier clone differs from the model", step)
		}
		if len(s.pages) > n/pageSize+2 {
			t.Fatalf("step %d: %d pages for %d values", step, len(s.pages), n)
		}
	}
}

func values(s *Slice[int]) (all []int) {
	for i := range s.Len() {
		all = append(all, *s.At(i))
	}
	return all
}
