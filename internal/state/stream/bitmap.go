package stream

import "math/bits"

// A bitmap is a set of small numbers that grows as needed.
type bitmap []uint64

func (b bitmap) has(i int) bool { return i/64 < len(b) && b[i/64]&(1<<(i%64)) != 0 }

func (b *bitmap) set(i int) {
	for i/64 >= len(*b) {
		*b = append(*b, 0)
	}
	(*b)[i/64] |= 1 << (i % 64)
}

// countBelow returns how many members are less than i.
func (b bitmap) countBelow(i int) int {
	n := 0
	for _, word := range b {
		if i < 64 {
			return n + bits.OnesCount64(word&(1<<i-1))
		}
		n += bits.OnesCount64(word)
		i -= 64
	}
	return n
}
