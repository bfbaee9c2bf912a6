package codec

import (
	"bytes"
	"errors"
	"math"
	"testing"
)

type sample struct {
	tag    byte
	flag   bool
	large  uint64
	signed int64
	size   int
	float  float64
	bytes  string
	text   string
}

func (s sample) encode() []byte {
	return new(Writer).Byte(s.tag).Bool(s.flag).Uint(s.large).Int(s.signed).Size(s.size).Float(s.float).Bytes([]byte(s.bytes)).Text(s.text).Buf
}

func decode(r *Reader) sample {
	return sample{r.Byte(), r.Bool(), r.Uint(), r.Int(), r.Size(), r.Float(), string(r.Bytes()), r.Text()}
}

var samples = []sample{
	{},
	{1, true, 127, -64, 128, 1.5, "a", "b"},
	{255, true, math.MaxUint64, math.MinInt64, math.MaxInt, math.Inf(-1), "\x00\xff", string(make([]byte, 300))},
	{0, false, 1 << 63, math.MaxInt64, 0, math.SmallestNonzeroFloat64, "", "é"},
}

func TestValuesReadBackAsWritten(t *testing.T) {
	for _, want := range samples {
		r := NewReader(want.encode())
		if got := decode(r); got != want || r.End() != nil {
			t.Errorf("got %+v (%v), want %+v", got, r.Err(), want)
		}
	}
}

func TestTheStoredBytesAreFixed(t *testing.T) {
	got := sample{7, true, 300, -2, 5, 1, "ab", "c"}.encode()
	if want := "\x07\x01\xac\x02\x03\x05\x00\x00\x00\x00\x00\x00\xf0\x3f\x02ab\x01c"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryTruncationIsMalformed(t *testing.T) {
	for _, s := range samples {
		whole := s.encode()
		for n := range whole {
			r := NewReader(whole[:n])
			decode(r)
			if !errors.Is(r.Err(), ErrMalformed) {
				t.Errorf("%d of %d bytes gave %v", n, len(whole), r.Err())
			}
		}
	}
}

func TestMalformedInputFailsAndThenReadsAsZero(t *testing.T) {
	for name, c := range map[string]struct {
		input []byte
		read  func(*Reader) int
	}{
		"varint that overflows": {bytes.Repeat([]byte{0xff}, 11), func(r *Reader) int { return int(r.Uint()) }},
		"size beyond an int":    {new(Writer).Uint(1 << 63).Byte(1).Buf, (*Reader).Size},
		"size beyond its limit": {[]byte{4, 1}, func(r *Reader) int { return r.SizeUpTo(3) }},
		"count beyond the rest": {[]byte{3, 1, 1}, (*Reader).Count},
		"bytes beyond the rest": {[]byte{3, 1, 1}, func(r *Reader) int { return len(r.Bytes()) }},
		"raw beyond the rest":   {[]byte{1, 1}, func(r *Reader) int { return len(r.Raw(3)) }},
	} {
		r := NewReader(c.input)
		if got := c.read(r); got != 0 || !errors.Is(r.Err(), ErrMalformed) || r.More() || decode(r) != (sample{}) {
			t.Errorf("%s: got %d and %v", name, got, r.Err())
		}
	}
}

func TestLimitsAreInclusive(t *testing.T) {
	r := NewReader([]byte{3, 2, 'a', 'b'})
	if size, count, rest := r.SizeUpTo(3), r.Count(), r.Rest(); size != 3 || count != 2 || string(rest) != "ab" || r.End() != nil {
		t.Errorf("got %d, %d, %q and %v", size, count, rest, r.Err())
	}
}

func TestEndRefusesLeftovers(t *testing.T) {
	r := NewReader([]byte{1, 2})
	if r.Byte() != 1 || r.Err() != nil || !errors.Is(r.End(), ErrMalformed) {
		t.Error("a record with a byte left over passed as whole")
	}
}

func TestAppendingToAResultLeavesTheInputAlone(t *testing.T) {
	r := NewReader(new(Writer).Text("a").Text("b").Buf)
	if first := append(r.Bytes(), "xy"...); string(first) != "axy" || r.Text() != "b" {
		t.Error("appending to one value overwrote the next")
	}
}
