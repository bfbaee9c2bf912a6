package text

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

// commonByTable is the textbook's way, with ties broken as Redis breaks them.
func commonByTable(a, b []byte) (common []byte) {
	lengths := [][]int{make([]int, len(b)+1)}
	for i := range a {
		row := make([]int, len(b)+1)
		for j := range b {
			row[j+1] = max(row[j], lengths[i][j+1])
			if a[i] == b[j] {
				row[j+1] = lengths[i][j] + 1
			}
		}
		lengths = append(lengths, row)
	}
	for i, j := len(a), len(b); i > 0 && j > 0; {
		switch {
		case a[i-1] == b[j-1]:
			common, i, j = append(common, a[i-1]), i-1, j-1
		case lengths[i-1][j] > lengths[i][j-1]:
			i--
		default:
			j--
		}
	}
	slices.Reverse(common)
	return common
}

func TestCommonSubsequenceOfStringsLongerThanAWord(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for letters := 1; letters < 100; letters++ {
		a, b := make([]byte, random.IntN(300)), make([]byte, random.IntN(300))
		for _, s := range [][]byte{a, b} {
			for i := range s {
				s[i] = byte(random.IntN(letters))
			}
		}
		if got, _ := CommonSubsequence(a, b); !bytes.Equal(got, commonByTable(a, b)) {
			t.Fatalf("%x and %x: got %x, want %x", a, b, got, commonByTable(a, b))
		}
	}
}
