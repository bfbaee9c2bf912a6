package resp

import (
	"bytes"
	"errors"
	"math"
	"strconv"
)

// ParseInt reads an integer as strictly as Redis does: decimal digits with an
// optional minus, and no plus, padding, leading zero or "-0".
func ParseInt(text []byte) (int64, bool) {
	digits, negative := text, len(text) > 0 && text[0] == '-'
	if negative {
		digits = text[1:]
	}
	const maxDigits = 19
	if len(digits) == 0 || len(digits) > maxDigits || (digits[0] == '0' && len(text) > 1) {
		return 0, false
	}
	var n uint64
	for _, b := range digits {
		b -= '0'
		if b > 9 {
			return 0, false
		}
		n = n*10 + uint64(b)
	}
	if negative {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n <= math.MaxInt64
}

// ParseFloat reads a double as Redis reads a score: C's decimal, hexadecimal
// and infinity forms with nothing around them. NaN is refused, and so is a
// number too large for a double or, with few exceptions, too small for one.
func ParseFloat(text []byte) (float64, bool) {
	if n, ok := ParseInt(text); ok {
		return float64(n), true
	}
	f, err := parseCFloat(text)
	return f, err == nil && (f != 0 || passesForZero(text))
}

// ParseLooseFloat reads a double as Redis reads the bound of a score range.
// Unlike ParseFloat it skips leading space, stops at a NUL, takes empty text
// as 0, and rounds a number out of range to infinity or 0.
func ParseLooseFloat(text []byte) (float64, bool) {
	if n, ok := ParseInt(text); ok {
		return float64(n), true
	}
	text, _, _ = bytes.Cut(text, []byte{0})
	if len(text) == 0 {
		return 0, true
	}
	f, err := parseCFloat(bytes.TrimLeft(text, " \t\n\v\f\r"))
	return f, err == nil || errors.Is(err, strconv.ErrRange)
}

// parseCFloat bridges Go's syntax and C's, which has no underscores and lets a
// hexadecimal number go without an exponent.
func parseCFloat(text []byte) (float64, error) {
	if bytes.IndexByte(text, '_') >= 0 {
		return 0, strconv.ErrSyntax
	}
	f, err := strconv.ParseFloat(string(text), 64)
	if errors.Is(err, strconv.ErrSyntax) && bytes.ContainsAny(text, "xX") {
		f, err = strconv.ParseFloat(string(text)+"p0", 64)
	}
	if math.IsNaN(f) {
		return 0, strconv.ErrSyntax
	}
	return f, err
}

// passesForZero judges a number that rounds to 0. Beside a true zero, Redis takes
// a decimal whose last digit stands for at least 1e-342.
func passesForZero(number []byte) bool {
	const leastPlace = -342
	exponentMarks, hex := "eE", bytes.ContainsAny(number, "xX")
	if hex {
		exponentMarks = "pP"
	}
	exponent := 0
	if i := bytes.IndexAny(number, exponentMarks); i >= 0 {
		exponent, _ = strconv.Atoi(string(number[i+1:])) // out of range, it gives the nearest int
		number = number[:i]
	}
	_, fraction, _ := bytes.Cut(number, []byte("."))
	return len(bytes.Trim(number, "+-0.xX")) == 0 || !hex && exponent >= leastPlace+len(fraction)
}

// AppendFloat appends f as Redis prints a double, in at most 25 bytes that
// read back as f.
func AppendFloat(dst []byte, f float64) []byte {
	if math.IsNaN(f) {
		return append(dst, "nan"...)
	}
	if math.Signbit(f) {
		dst, f = append(dst, '-'), -f
	}
	switch {
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case f <= 1<<62 && f == math.Trunc(f):
		return strconv.AppendInt(dst, int64(f), 10)
	}
	var buf [20]byte
	digits, scale := grisu2(buf[:0], f)
	return appendDecimal(dst, digits, scale)
}

// appendDecimal lays out digits × 10^scale, switching to an exponent where
// Redis does.
func appendDecimal(dst, digits []byte, scale int) []byte {
	const zeros = "0000000"
	point := len(digits) + scale
	exponent := point - 1
	switch plain := scale <= len(zeros) && (scale > -7 || (-4 < exponent && exponent < 4)); {
	case plain && scale >= 0:
		return append(append(dst, digits...), zeros[:scale]...)
	case plain && point > 0:
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	case plain:
		return append(append(append(dst, "0."...), zeros[:-point]...), digits...)
	}
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	dst = append(dst, 'e')
	if exponent >= 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(exponent), 10)
}
