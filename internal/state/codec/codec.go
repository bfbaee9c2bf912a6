// Package codec is the binary encoding shared by effects and checkpoint
// records: varints, length-prefixed bytes and little-endian floats.
package codec

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrMalformed reports input that no Writer could have produced.
var ErrMalformed = errors.New("malformed record")

// A Writer appends values to Buf. Its methods chain.
type Writer struct {
	Buf []byte
}

// Byte appends one byte.
func (w *Writer) Byte(b byte) *Writer {
	w.Buf = append(w.Buf, b)
	return w
}

// Bool appends 0 or 1.
func (w *Writer) Bool(b bool) *Writer {
	if b {
		return w.Byte(1)
	}
	return w.Byte(0)
}

// Uint appends an unsigned varint.
func (w *Writer) Uint(n uint64) *Writer {
	w.Buf = binary.AppendUvarint(w.Buf, n)
	return w
}

// Int appends a signed varint.
func (w *Writer) Int(n int64) *Writer {
	w.Buf = binary.AppendVarint(w.Buf, n)
	return w
}

// Size appends a length, index or count, which must not be negative.
func (w *Writer) Size(n int) *Writer {
	return w.Uint(uint64(n))
}

// Float appends the eight bytes of f.
func (w *Writer) Float(f float64) *Writer {
	w.Buf = binary.LittleEndian.AppendUint64(w.Buf, math.Float64bits(f))
	return w
}

// Bytes appends b behind its length.
func (w *Writer) Bytes(b []byte) *Writer {
	w.Buf = AppendBytes(w.Buf, b)
	return w
}

// AppendBytes is Bytes for a loop that keeps its buffer in registers.
func AppendBytes(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// Text appends s as Bytes would.
func (w *Writer) Text(s string) *Writer {
	w.Buf = append(binary.AppendUvarint(w.Buf, uint64(len(s))), s...)
	return w
}

// A Reader decodes what a Writer wrote. After the first fault every method
// returns a zero value, so callers check Err once, before acting on the result.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader reads from b, which it does not copy.
func NewReader(b []byte) *Reader {
	return &Reader{rest: b}
}

// More reports whether any input is left.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// Require marks the input as malformed unless ok.
func (r *Reader) Require(ok bool) {
	if !ok {
		r.Fail()
	}
}

// Err returns ErrMalformed if any read has failed.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// End is Err for a record that must have been read whole.
func (r *Reader) End() error {
	r.Require(!r.More())
	return r.Err()
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Raw(1); b != nil {
		return b[0]
	}
	return 0
}

// Bool reads what Writer.Bool wrote.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	n, width := binary.Uvarint(r.rest)
	if width <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[width:]
	return n
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	zigzag := r.Uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Size reads what Writer.Size wrote.
func (r *Reader) Size() int { return r.SizeUpTo(math.MaxInt) }

// SizeUpTo is Size for a number that must not exceed limit.
func (r *Reader) SizeUpTo(limit int) int {
	n := r.Uint()
	if n > uint64(limit) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Count reads the number of items that follow in this record. Each takes at
// least a byte, so the result is safe to allocate or loop on.
func (r *Reader) Count() int {
	n := r.Size()
	if n > len(r.rest) {
		r.Fail()
		return 0
	}
	return n
}

// Float reads what Writer.Float wrote.
func (r *Reader) Float() float64 {
	if b := r.Raw(8); b != nil {
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	return 0
}

// Bytes reads a length-prefixed value. The result aliases the input.
func (r *Reader) Bytes() []byte { return r.Raw(r.Size()) }

// Text reads a length-prefixed value into a new string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Rest reads all that is left. The result aliases the input.
func (r *Reader) Rest() []byte { return r.Raw(len(r.rest)) }

// Raw reads n bytes that have no length before them. The result aliases the input.
func (r *Reader) Raw(n int) []byte {
	if n > len(r.rest) {
		r.Fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}
