package lua

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	whitespace = " \t\n\v\f\r"
	// significantDigits is how many digits of a number Lua prints.
	significantDigits = 14
)

// appendNumber writes a number as C's "%.14g" does.
func appendNumber(dst []byte, number float64) []byte {
	if whole := int64(number); float64(whole) == number && whole != 0 && math.Abs(number) < 1e14 {
		return strconv.AppendInt(dst, whole, 10)
	}
	if !isFinite(number) {
		return append(dst, nonFinite(number)...)
	}
	return strconv.AppendFloat(dst, number, 'g', significantDigits, 64)
}

func isFinite(number float64) bool { return !math.IsInf(number, 0) && !math.IsNaN(number) }

func nonFinite(number float64) string {
	text := "-inf"
	if math.IsNaN(number) {
		text = "-nan"
	}
	if math.Signbit(number) {
		return text
	}
	return text[1:]
}

// parseNumber reads what C's strtod does, with blanks around it.
func parseNumber(text string) (float64, bool) {
	if text != "" && isDigit(text[0]) && len(text) < 16 { // Short integers are the usual case, and are exact.
		if n, err := strconv.Atoi(text); err == nil {
			return float64(n), true
		}
	}
	text = strings.Trim(untilNUL(text), whitespace)
	digits := strings.TrimLeft(text, "+-")
	switch {
	case strings.Contains(text, "_") || len(text)-len(digits) > 1:
		return 0, false
	case len(digits) > 2 && strings.EqualFold(digits[:2], "0x") && !strings.ContainsAny(digits, "pP"):
		text += "p0"
	case strings.EqualFold(digits, "nan"):
		if text[0] == '-' {
			return math.Copysign(math.NaN(), -1), true
		}
		return math.NaN(), true
	}
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil || errors.Is(err, strconv.ErrRange)
}

// truncate converts as C does on x86-64, which Go leaves to the processor.
func truncate(number float64) int64 {
	if number >= -(1<<63) && number < 1<<63 {
		return int64(number)
	}
	return math.MinInt64
}

// truncateUnsigned is truncate for a conversion to an unsigned type.
func truncateUnsigned(number float64) uint64 {
	if number >= 1<<63 {
		return uint64(truncate(number-(1<<63))) ^ 1<<63
	}
	return uint64(truncate(number))
}

func toNumber(value lua.LValue) (float64, bool) {
	switch value := value.(type) {
	case lua.LNumber:
		return float64(value), true
	case lua.LString:
		return parseNumber(string(value))
	}
	return 0, false
}

func toString(value lua.LValue) (string, bool) {
	switch value := value.(type) {
	case lua.LString:
		return string(value), true
	case lua.LNumber:
		var buffer [24]byte
		return string(appendNumber(buffer[:0], float64(value))), true
	}
	return "", false
}

// describe is tostring without metamethods.
func describe(value lua.LValue) string {
	if text, ok := toString(value); ok {
		return text
	}
	if value.Type() == lua.LTUserData { // cjson.null is the only one.
		return "userdata: (nil)"
	}
	return value.String()
}
