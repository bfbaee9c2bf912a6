package keys

import (
	"math/rand/v2"
	"testing"
)

func TestSortFirstGivesTheStartOfAFullSort(t *testing.T) {
	const total = 200
	random := rand.New(rand.NewPCG(1, 1))
	for n := range total + 1 {
		items := make([]weighted, total)
		for i, index := range random.Perm(total) {
			items[i].index = index
		}
		got := sortFirst(items, n, func(a, b weighted) int { return a.index - b.index })
		for i := range max(n, len(got)) {
			if len(got) != n || got[i].index != i {
				t.Fatalf("the first %d are %v", n, got)
			}
		}
	}
}
