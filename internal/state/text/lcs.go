package text

import (
	"math/bits"
	"slices"
)

// A Match is a run of bytes that two strings share.
type Match struct {
	A, B int // where it starts in each
	Len  int
}

// CommonSubsequence returns a longest common subsequence of a and b, and the
// runs that make it up, last first. It takes a step and a word for each byte of a and 64 of b.
func CommonSubsequence(a, b []byte) (common []byte, runs []Match) {
	dropA := chooseDrops(a, b)
	for i, j := len(a)-1, len(b)-1; i >= 0 && j >= 0; {
		switch {
		case a[i] == b[j]:
			common = append(common, a[i])
			if n := len(runs) - 1; n >= 0 && runs[n].A == i+1 && runs[n].B == j+1 {
				runs[n] = Match{i, j, runs[n].Len + 1}
			} else {
				runs = append(runs, Match{i, j, 1})
			}
			i, j = i-1, j-1
		case dropA[j/64*len(a)+i]>>(j%64)&1 != 0:
			i--
		default:
			j--
		}
	}
	slices.Reverse(common)
	return common, runs
}

// chooseDrops returns a bit for each pair of prefixes: for each 64 of b, a word for each
// of a. Where the two end differently, it is set if dropping a's last byte leaves more
// in common than dropping b's, which is when b's last byte adds to what is in common.
// It works on a word at a time, as Crochemore and others showed (2001).
func chooseDrops(a, b []byte) []uint64 {
	dropA, carries := make([]uint64, 0, len(a)*((len(b)+63)/64)), make([]uint8, len(a))
	for strip := range slices.Chunk(b, 64) {
		var places [256]uint64
		for j, letter := range strip {
			places[letter] |= 1 << j
		}
		level := ^uint64(0)
		for i, letter := range a {
			sum, carry := bits.Add64(level, level&places[letter], uint64(carries[i]))
			level, carries[i] = sum|level&^places[letter], uint8(carry)
			dropA = append(dropA, ^level)
		}
	}
	return dropA
}
