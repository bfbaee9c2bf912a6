package resp

import (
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
		if b -= '0'; b > 9 {
			return 0, false
		}
		n = n*10 + uint64(b)
	}
	if negative {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n <= math.MaxInt64
}

// AppendFloat appends the shortest text that reads back as f.
func AppendFloat(dst []byte, f float64) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case math.IsInf(f, -1):
		return append(dst, "-inf"...)
	case math.IsNaN(f):
		return append(dst, "nan"...)
	}
	return strconv.AppendFloat(dst, f, 'g', -1, 64)
}
