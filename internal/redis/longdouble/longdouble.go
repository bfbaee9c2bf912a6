// Package longdouble computes with the x86 80-bit floats that Redis uses for
// INCRBYFLOAT and its kin, so that results agree to the digit on any machine.
package longdouble

import (
	"bytes"
	"math/big"
	"regexp"
	"strconv"
)

const (
	precision   = 64
	maxExponent = 16384  // finite numbers are below two to this power
	minExponent = -16445 // and anything below half of two to this one rounds to 0
	maxTextLen  = 5*1024 - 1
	decimals    = 17
)

// syntax is what C's strtold reads, less NaN and leading space. Its submatches are
// the infinity, then the digits and exponent of a decimal and of a hex number.
var syntax = regexp.MustCompile(`^[+-]?(?i:(inf|infinity)` +
	`|(\d+\.?\d*|\.\d+)(?:e([+-]?\d+))?` +
	`|0x([\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p([+-]?\d+))?)$`)

// A Float is an immutable number or an infinity. The zero value is 0.
type Float struct {
	value *big.Float
}

func (f Float) big() *big.Float {
	if f.value == nil {
		return new(big.Float)
	}
	return f.value
}

// Max returns the largest finite Float.
func Max() Float {
	mantissa := new(big.Float).SetUint64(1<<precision - 1)
	return Float{mantissa.SetMantExp(mantissa, maxExponent-precision)}
}

// Parse reads a number or an infinity. It refuses NaN, and a number too large
// or too small to represent.
func Parse(text []byte) (Float, bool) {
	if len(text) > maxTextLen {
		return Float{}, false
	}
	if f, ok := parsePlain(text); ok {
		return f, true
	}
	parts := syntax.FindSubmatch(text)
	if parts == nil {
		return Float{}, false
	}
	if parts[1] != nil {
		return Float{new(big.Float).SetInf(text[0] == '-')}, true
	}
	digits, exponent := parts[2], parts[3]
	if digits == nil {
		digits, exponent = parts[4], parts[5]
	}
	if len(bytes.Trim(digits, "0.")) == 0 {
		return Float{}, true
	}
	// No digits can bring a larger exponent into range, and it is dear to apply.
	const limit = 4*maxTextLen - minExponent
	if n, _ := strconv.Atoi(string(exponent)); n > limit || n < -limit {
		return Float{}, false
	}
	exact, ok := new(big.Rat).SetString(string(text))
	if !ok {
		return Float{}, false
	}
	value := new(big.Float).SetPrec(precision).SetRat(exact)
	power := value.MantExp(nil)
	return Float{value}, minExponent <= power && power <= maxExponent
}

// parsePlain is the quick way for a short decimal without an exponent.
func parsePlain(text []byte) (Float, bool) {
	const maxWhole, maxFraction = 40, 19
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	if len(whole) > maxWhole || len(fraction) > maxFraction {
		return Float{}, false
	}
	scale := uint64(1)
	for _, digit := range fraction {
		scale *= 10
		if digit-'0' > 9 {
			return Float{}, false
		}
	}
	digits, ok := new(big.Int).SetString(string(whole)+string(fraction), 10)
	if !ok {
		return Float{}, false
	}
	return Float{new(big.Float).SetPrec(precision).Quo(new(big.Float).SetInt(digits), new(big.Float).SetUint64(scale))}, true
}

// IsInf reports whether f is an infinity.
func (f Float) IsInf() bool { return f.big().IsInf() }

// Compare returns -1, 0 or 1 as f is less than, equal to or greater than g.
func (f Float) Compare(g Float) int { return f.big().Cmp(g.big()) }

// Neg returns -f.
func (f Float) Neg() Float { return Float{new(big.Float).Neg(f.big())} }

// Add returns f+g, which is an infinity if it overflows or either of them is one.
func (f Float) Add(g Float) Float {
	if f.IsInf() {
		return f
	}
	sum := new(big.Float).SetPrec(precision).Add(f.big(), g.big())
	if sum.MantExp(nil) > maxExponent {
		sum.SetInf(sum.Signbit())
	}
	return Float{sum}
}

// Sub returns f-g, as Add would.
func (f Float) Sub(g Float) Float { return f.Add(g.Neg()) }

// Clamp returns the Float from lowest to highest that is nearest to f.
func (f Float) Clamp(lowest, highest Float) Float {
	switch {
	case f.Compare(lowest) < 0:
		return lowest
	case f.Compare(highest) > 0:
		return highest
	}
	return f
}

// Append appends a finite f as Redis stores it: rounded to 17 decimals, with
// no exponent and no trailing zeros.
func (f Float) Append(dst []byte) []byte {
	start := len(dst)
	dst = f.big().Append(dst, 'f', decimals)
	dst = bytes.TrimSuffix(bytes.TrimRight(dst, "0"), []byte("."))
	if string(dst[start:]) == "-0" {
		return append(dst[:start], '0')
	}
	return dst
}
