package text

import "slices"

// A Match is a run of bytes that two strings share.
type Match struct {
	A, B int // where it starts in each
	Len  int
}

// CommonSubsequence returns a longest common subsequence of a and b, and the
// runs that make it up, last first. It takes len(a)*len(b) steps and bits.
func CommonSubsequence(a, b []byte) (common []byte, runs []Match) {
	dropA := chooseDrops(a, b)
	for i, j := len(a)-1, len(b)-1; i >= 0 && j >= 0; {
		cell := i*len(b) + j
		switch {
		case a[i] == b[j]:
			common = append(common, a[i])
			if n := len(runs) - 1; n >= 0 && runs[n].A == i+1 && runs[n].B == j+1 {
				runs[n] = Match{i, j, runs[n].Len + 1}
			} else {
				runs = append(runs, Match{i, j, 1})
			}
			i, j = i-1, j-1
		case dropA[cell/64]>>(cell%64)&1 != 0:
			i--
		default:
			j--
		}
	}
	slices.Reverse(common)
	return common, runs
}

// chooseDrops returns a bit for each pair of prefixes that end differently. It
// is set if dropping a's last byte leaves more in common than dropping b's.
func chooseDrops(a, b []byte) []uint64 {
	dropA := make([]uint64, (len(a)*len(b)+63)/64)
	lengths := make([]uint32, len(b)) // for the previous prefix of a, and each of b
	for i, last := range a {
		var diagonal, left uint32
		for j, above := range lengths {
			if last == b[j] {
				left = diagonal + 1
			} else if above > left {
				left = above
				cell := i*len(b) + j
				dropA[cell/64] |= 1 << (cell % 64)
			}
			lengths[j], diagonal = left, above
		}
	}
	return dropA
}
