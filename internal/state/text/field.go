package text

import "math"

// A Field is an integer stored in a run of bits, the highest first.
type Field struct {
	Offset int64 // of its first bit
	Width  int   // up to 64 bits, or 63 if unsigned
	Signed bool
}

// End returns the length of a string that just holds the field.
func (f Field) End() int { return int((f.Offset + int64(f.Width) + 7) / 8) }

// Get reads the field. Bits past the end of data are clear.
func (f Field) Get(data []byte) int64 {
	var n int64
	for i := range int64(f.Width) {
		n <<= 1
		if Bit(data, f.Offset+i) {
			n |= 1
		}
	}
	return f.wrap(n)
}

// AppendPatch appends the bytes that, written over data at Offset/8, store n
// in the field.
func (f Field) AppendPatch(dst, data []byte, n int64) []byte {
	start := int(f.Offset / 8)
	dst = append(dst, make([]byte, f.End()-start)...)
	patch := dst[len(dst)-(f.End()-start):]
	copy(patch, data[min(start, len(data)):])
	for i := range f.Width {
		bit := int(f.Offset%8) + i
		mask := byte(0x80) >> (bit % 8)
		patch[bit/8] &^= mask
		if n>>(f.Width-1-i)&1 != 0 {
			patch[bit/8] |= mask
		}
	}
	return dst
}

// Overflow says what to do with a number that does not fit its field.
type Overflow int

// The policies of BITFIELD's OVERFLOW.
const (
	Wrap Overflow = iota
	Saturate
	Fail
)

// Add returns old+delta, made to fit. old is a value of the field. The result
// is false only under Fail.
func (f Field) Add(old, delta int64, policy Overflow) (int64, bool) {
	highest := int64(math.MaxInt64) >> (64 - f.Width)
	lowest := ^highest
	if !f.Signed {
		lowest, highest = 0, highest<<1|1
	}
	sum := old + delta
	nearest := min(max(sum, lowest), highest)
	switch {
	case delta > 0 && sum < old:
		nearest = highest
	case delta < 0 && sum > old:
		nearest = lowest
	case nearest == sum:
		return sum, true
	}
	if policy == Wrap {
		return f.wrap(sum), true
	}
	return nearest, policy != Fail
}

// Fit returns n, made to fit. As in Redis, an unsigned field takes a negative
// number for a very large one.
func (f Field) Fit(n int64, policy Overflow) (int64, bool) {
	if n < 0 && !f.Signed && policy == Saturate {
		n = math.MaxInt64
	}
	return f.Add(0, n, policy)
}

// wrap keeps the low bits of n.
func (f Field) wrap(n int64) int64 {
	unused := 64 - f.Width
	if f.Signed {
		return n << unused >> unused
	}
	return int64(uint64(n) << unused >> unused)
}
