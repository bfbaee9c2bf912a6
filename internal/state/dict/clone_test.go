package dict

import (
	"strconv"
	"testing"
)

func TestACloneAndItsOriginalChangeApart(t *testing.T) {
	const n = 5 * maxSlots
	var original Dict[int]
	for i := range n {
		original.Add(strconv.Itoa(i), i)
	}
	clone := original.Clone()
	for i := range n {
		original.Delete(strconv.Itoa(i))
		clone.Add(strconv.Itoa(n+i), n+i)
	}
	for i := range 2 * n {
		key := []byte(strconv.Itoa(i))
		if clone.Index(key) != i || *clone.Find(key) != i || original.Index(key) >= 0 {
			t.Fatalf("key %d has index %d in the clone and %d in the original", i, clone.Index(key), original.Index(key))
		}
	}
}
