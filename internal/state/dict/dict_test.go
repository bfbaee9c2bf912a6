package dict

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestDictMatchesAMapWhileGrowingAndShrinking(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var d Dict[int]
	model := map[string]int{}
	for _, addPercent := range []int{90, 1, 50, 0, 70} {
		for step := range 100_000 {
			key := strconv.Itoa(random.IntN(20_000))
			want, present := model[key]
			if got := d.Find([]byte(key)); (got != nil) != present || (present && *got != want) {
				t.Fatalf("Find(%s) = %v, want %d, %v", key, got, want, present)
			}
			if random.IntN(100) >= addPercent {
				delete(model, key)
				if d.Delete(key) != present {
					t.Fatalf("Delete(%s) != %v", key, present)
				}
				continue
			}
			model[key] = step
			if present {
				*d.Find([]byte(key)) = step
			} else {
				d.Add(key, step)
			}
		}
		if d.Len() != len(model) || !maps.Equal(maps.Collect(d.All()), model) {
			t.Fatalf("%d entries differ from the model's %d", d.Len(), len(model))
		}
	}
}

func TestScanMeetsEveryKeyThatStays(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 1))
		var d Dict[struct{}]
		unseen := map[string]bool{}
		for i := range 2000 {
			d.Add(strconv.Itoa(i), struct{}{})
			unseen[strconv.Itoa(i)] = true
		}
		visit := func(key string, _ struct{}) { delete(unseen, key) }
		for cursor := d.Scan(0, 10, visit); cursor != 0; cursor = d.Scan(cursor, 1+random.IntN(20), visit) {
			for range random.IntN(40) {
				key := strconv.Itoa(random.IntN(2500))
				delete(unseen, key)
				if !d.Delete(key) {
					d.Add(key, struct{}{})
				}
			}
		}
		if len(unseen) > 0 {
			t.Fatalf("seed %d: the scan missed %v", seed, unseen)
		}
	}
}
