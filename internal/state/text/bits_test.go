package text

import (
	"bytes"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
)

// randomBitmap has long runs of equal bits, which searches skip by the word.
func randomBitmap(random *rand.Rand) (data []byte) {
	for range random.IntN(4) {
		b := []byte{0, 0xff, byte(random.Uint32())}[random.IntN(3)]
		data = append(data, bytes.Repeat([]byte{b}, 1+random.IntN([]int{20, 20, 20, 3000}[random.IntN(4)]))...)
	}
	return data
}

func TestCountAndFindAgreeWithSingleBits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		data := append(randomBitmap(random), 0x10)
		last := random.Int64N(8 * int64(len(data)))
		first := random.Int64N(last + 1)
		count, found := int64(0), map[bool]int64{false: -1, true: -1}
		for i := last; i >= first; i-- {
			found[Bit(data, i)] = i
			if Bit(data, i) {
				count++
			}
		}
		if got := CountBits(data, first, last); got != count {
			t.Fatalf("%x has %d bits in %d..%d, want %d", data, got, first, last, count)
		}
		for value, want := range found {
			if got := FindBit(data, value, first, last); got != want {
				t.Fatalf("%x has %v at %d in %d..%d, want %d", data, value, got, first, last, want)
			}
		}
	}
}

func TestCombineAgreesWithSingleBits(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for round := range 800 {
		op, sources := BitOp(round%8), [][]byte{randomBitmap(random)}
		for op != Not && len(sources) < 2+round%3 {
			sources = append(sources, randomBitmap(random))
		}
		result := Combine(op, sources)
		if longest := slices.MaxFunc(sources, func(a, b []byte) int { return len(a) - len(b) }); len(result) != len(longest) {
			t.Fatalf("operation %d on %x gave %d bytes", op, sources, len(result))
		}
		for i := range 8 * int64(len(result)) {
			first, set := Bit(sources[0], i), 0
			for _, source := range sources {
				if Bit(source, i) {
					set++
				}
			}
			want := []bool{
				And: set == len(sources), Or: set > 0, Xor: set%2 == 1, Not: !first,
				Diff: first && set == 1, Diff1: !first && set > 0, AndOr: first && set > 1, One: set == 1,
			}[op]
			if Bit(result, i) != want {
				t.Fatalf("operation %d on %x is wrong at bit %d", op, sources, i)
			}
		}
	}
}

func TestFieldArithmeticAgreesWithBigIntegers(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 0))
	for range 5000 {
		field := Field{Offset: random.Int64N(40), Width: 1 + random.IntN(64)}
		field.Signed = field.Width == 64 || random.IntN(2) == 0
		size, lowest := new(big.Int).Lsh(big.NewInt(1), uint(field.Width)), new(big.Int)
		if field.Signed {
			lowest.Rsh(size, 1).Neg(lowest)
		}
		text := New()
		text.Set(randomBitmap(random))
		old, delta := field.Get(text.Bytes()), int64(random.Uint64())>>random.IntN(64)

		above := new(big.Int).Add(big.NewInt(old), big.NewInt(delta))
		laps, rest := new(big.Int).DivMod(above.Sub(above, lowest), size, new(big.Int))
		wrapped := rest.Add(rest, lowest).Int64()
		saturated := []int64{lowest.Int64(), wrapped, size.Add(size, lowest).Int64() - 1}[laps.Sign()+1]

		gotWrapped, _ := field.Add(old, delta, Wrap)
		gotSaturated, _ := field.Add(old, delta, Saturate)
		_, fits := field.Add(old, delta, Fail)
		if gotWrapped != wrapped || gotSaturated != saturated || fits != (laps.Sign() == 0) {
			t.Fatalf("%+v: %d + %d gave %d, %d, %v", field, old, delta, gotWrapped, gotSaturated, fits)
		}
		text.Overwrite(int(field.Offset/8), field.AppendPatch(nil, text.Bytes(), wrapped))
		if got := field.Get(text.Bytes()); got != wrapped {
			t.Fatalf("%+v: stored %d and read %d", field, wrapped, got)
		}
	}
}

func TestCommonSubsequence(t *testing.T) {
	common, runs := CommonSubsequence([]byte("ohmytext"), []byte("mynewtext"))
	if want := []Match{{4, 5, 4}, {2, 0, 2}}; string(common) != "mytext" || !slices.Equal(runs, want) {
		t.Errorf("got %q in %v", common, runs)
	}
}
