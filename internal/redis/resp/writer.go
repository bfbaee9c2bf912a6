// Package resp is the Redis wire format: requests in, and replies out in RESP2
// or RESP3.
package resp

import (
	"errors"
	"slices"
	"strconv"
)

// ErrReplyTooLarge is what a Writer panics with when it passes its Limit.
var ErrReplyTooLarge = errors.New("reply too large")

// A Writer appends replies to Buf. Types that RESP2 lacks take the form that
// Redis gives them there.
type Writer struct {
	Buf   []byte
	RESP3 bool
	// Limit, unless 0, is the length of Buf past which a bulk string panics.
	// That stops any command in mid-reply without a check in each of them.
	Limit int
}

// OK writes +OK.
func (w *Writer) OK() { w.Buf = append(w.Buf, "+OK\r\n"...) }

// Simple writes a status. Line breaks in it become spaces.
func (w *Writer) Simple(status string) { w.line('+', status) }

// Error writes an error, whose message starts with its code. Line breaks in it
// become spaces.
func (w *Writer) Error(message string) { w.line('-', message) }

func (w *Writer) line(kind byte, text string) {
	start := len(w.Buf) + 1
	w.Buf = append(append(w.Buf, kind), text...)
	for i, b := range w.Buf[start:] {
		if b == '\r' || b == '\n' {
			w.Buf[start+i] = ' '
		}
	}
	w.Buf = append(w.Buf, '\r', '\n')
}

// Int writes an integer.
func (w *Writer) Int(n int) { w.Int64(int64(n)) }

// Int64 writes an integer.
func (w *Writer) Int64(n int64) {
	w.Buf = append(strconv.AppendInt(append(w.Buf, ':'), n, 10), '\r', '\n')
}

// Flag writes the integer 1 or 0.
func (w *Writer) Flag(set bool) {
	if set {
		w.Buf = append(w.Buf, ":1\r\n"...)
	} else {
		w.Buf = append(w.Buf, ":0\r\n"...)
	}
}

// Bulk writes a bulk string.
func (w *Writer) Bulk(b []byte) {
	w.Reserve(len(b) + maxHeaderLen)
	w.Buf = AppendBulk(w.Buf, b)
}

// BulkString writes a bulk string.
func (w *Writer) BulkString(s string) {
	w.Reserve(len(s) + maxHeaderLen)
	w.Buf = AppendBulk(w.Buf, s)
}

// maxHeaderLen covers a type byte, any length and two line ends.
const maxHeaderLen = 24

// Reserve makes room for n more bytes, and enforces Limit.
func (w *Writer) Reserve(n int) {
	if w.Limit != 0 && len(w.Buf)+n > w.Limit {
		panic(ErrReplyTooLarge)
	}
	if cap(w.Buf)-len(w.Buf) < n {
		w.grow(n)
	}
}

// grow doubles the buffer, but not past Limit. It leaves room for what ends a reply.
func (w *Writer) grow(n int) {
	size := len(w.Buf) + max(n, len(w.Buf))
	if w.Limit != 0 {
		size = min(size, w.Limit)
	}
	w.Buf = append(slices.Grow([]byte(nil), size+4*maxHeaderLen), w.Buf...)
}

// Null writes the null that is a null string in RESP2.
func (w *Writer) Null() { w.null("$-1\r\n") }

// NullArray writes the null that is a null array in RESP2.
func (w *Writer) NullArray() { w.null("*-1\r\n") }

func (w *Writer) null(resp2 string) {
	if w.RESP3 {
		w.Buf = append(w.Buf, "_\r\n"...)
	} else {
		w.Buf = append(w.Buf, resp2...)
	}
}

// Array starts an array of n elements.
func (w *Writer) Array(n int) { w.Buf = AppendHeader(w.Buf, '*', n) }

// Map starts a map of n pairs.
func (w *Writer) Map(n int) { w.aggregate('%', n, 2*n) }

// Field writes a map's key, and returns w for writing the value.
func (w *Writer) Field(name string) *Writer {
	w.BulkString(name)
	return w
}

// Set starts a set of n members.
func (w *Writer) Set(n int) { w.aggregate('~', n, n) }

// Strings writes an array of bulk strings.
func (w *Writer) Strings(values []string) {
	w.Array(len(values))
	w.bulkStrings(values)
}

// StringSet writes a set of bulk strings.
func (w *Writer) StringSet(values []string) {
	w.Set(len(values))
	w.bulkStrings(values)
}

func (w *Writer) bulkStrings(values []string) {
	for _, value := range values {
		w.BulkString(value)
	}
}

// Push starts an out-of-band message of n elements.
func (w *Writer) Push(n int) { w.aggregate('>', n, n) }

func (w *Writer) aggregate(kind byte, n, resp2Len int) {
	if w.RESP3 {
		w.Buf = AppendHeader(w.Buf, kind, n)
	} else {
		w.Array(resp2Len)
	}
}

// Mark returns the current offset, for InsertArray and Truncate.
func (w *Writer) Mark() int { return len(w.Buf) }

// Truncate takes back everything written since mark.
func (w *Writer) Truncate(mark int) { w.Buf = w.Buf[:mark] }

// InsertArray makes an array of the n elements written since mark.
func (w *Writer) InsertArray(mark, n int) {
	var header [maxHeaderLen]byte
	w.Buf = slices.Insert(w.Buf, mark, AppendHeader(header[:0], '*', n)...)
}

// Double writes a floating-point number.
func (w *Writer) Double(f float64) {
	if w.RESP3 {
		w.Buf = append(AppendFloat(append(w.Buf, ','), f), '\r', '\n')
		return
	}
	var text [32]byte
	w.Bulk(AppendFloat(text[:0], f))
}

// DoubleText writes a floating-point number that is already formatted.
func (w *Writer) DoubleText(number []byte) {
	if w.RESP3 {
		w.Buf = append(append(append(w.Buf, ','), number...), '\r', '\n')
	} else {
		w.Bulk(number)
	}
}

// Verbatim writes plain text that clients show as it is.
func (w *Writer) Verbatim(text string) {
	if !w.RESP3 {
		w.BulkString(text)
		return
	}
	w.Buf = append(AppendHeader(w.Buf, '=', len("txt:")+len(text)), "txt:"...)
	w.Buf = append(append(w.Buf, text...), '\r', '\n')
}

// AppendHeader appends a type byte and a length that is not negative.
func AppendHeader(dst []byte, kind byte, n int) []byte {
	switch {
	case n < 10:
		return append(dst, kind, byte('0'+n), '\r', '\n')
	case n < 100:
		return append(dst, kind, byte('0'+n/10), byte('0'+n%10), '\r', '\n')
	}
	return append(strconv.AppendInt(append(dst, kind), int64(n), 10), '\r', '\n')
}

// AppendUint appends a number, quickly if it is small.
func AppendUint(dst []byte, n uint64) []byte {
	switch {
	case n < 10:
		return append(dst, byte('0'+n))
	case n < 100:
		return append(dst, byte('0'+n/10), byte('0'+n%10))
	case n < 1000:
		return append(dst, byte('0'+n/100), byte('0'+n/10%10), byte('0'+n%10))
	}
	return strconv.AppendUint(dst, n, 10)
}

// AppendBulk appends a bulk string.
func AppendBulk[T string | []byte](dst []byte, value T) []byte {
	return append(append(AppendHeader(dst, '$', len(value)), value...), '\r', '\n')
}

// AppendCommand appends a request as a client sends it.
func AppendCommand[T string | []byte](dst []byte, args ...T) []byte {
	dst = AppendHeader(dst, '*', len(args))
	for _, arg := range args {
		dst = AppendBulk(dst, arg)
	}
	return dst
}
