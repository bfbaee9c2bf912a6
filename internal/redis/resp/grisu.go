package resp

import (
	"math"
	"math/big"
	"math/bits"
)

// This file is Grisu2, from Florian Loitsch's "Printing Floating-Point Numbers
// Quickly and Accurately with Integers" (2010). strconv finds better digits,
// but for about one double in 400 they are not the ones that Redis prints.

// A wideFloat is mantissa × 2^exponent.
type wideFloat struct {
	mantissa uint64
	exponent int
}

const (
	firstPower = -348
	powerStep  = 8
	// Scaling brings the binary exponent between this and -32, so that the
	// integer part fits 32 bits and ten times the fraction fits 64.
	minScaledExponent = -60
)

// powersOfTen holds 10^(firstPower + i×powerStep), rounded to 64 bits.
var powersOfTen = func() (powers [87]wideFloat) {
	for i := range powers {
		n := int64(firstPower + i*powerStep)
		exact := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(max(n, -n)), nil))
		if n < 0 {
			exact.Inv(exact)
		}
		power := new(big.Float).SetPrec(64).SetRat(exact)
		exponent := power.MantExp(nil) - 64
		mantissa, _ := power.SetMantExp(power, -exponent).Uint64()
		powers[i] = wideFloat{mantissa, exponent}
	}
	return powers
}()

// grisu2 appends digits such that digits × 10^scale reads back as f, which
// must be positive and finite.
func grisu2(dst []byte, f float64) (digits []byte, scale int) {
	low, value, high, exponent := neighbourhood(f)
	i := 0
	for exponent+powersOfTen[i].exponent+64 < minScaledExponent {
		i += max(1, (minScaledExponent-exponent-powersOfTen[i].exponent-64)/27)
	}
	power := powersOfTen[i]
	// Each product may be off by one, so the interval is narrowed to be safe.
	low, value, high = power.times(low)+1, power.times(value), power.times(high)-1
	digits, scale = generateDigits(dst, low, value, high, uint(-exponent-power.exponent-64))
	return digits, scale - firstPower - i*powerStep
}

// neighbourhood returns f and the midpoints to the doubles on either side, as
// mantissas of one binary exponent.
func neighbourhood(f float64) (low, value, high uint64, exponent int) {
	const hiddenBit = 1 << 52
	mantissa, biased := math.Float64bits(f)%hiddenBit, int(math.Float64bits(f)/hiddenBit)
	if biased > 0 {
		mantissa += hiddenBit
	}
	shift := bits.LeadingZeros64(mantissa)
	value, halfGap := mantissa<<shift, uint64(1)<<(shift-1)
	low, high = value-halfGap, value+halfGap
	if mantissa == hiddenBit {
		low = value - halfGap/2 // doubles are twice as dense below a power of two
	}
	return low, value, high, max(biased, 1) - 1075 - shift
}

// times returns the upper half of the product of mantissas, rounded.
func (w wideFloat) times(mantissa uint64) uint64 {
	upper, lower := bits.Mul64(w.mantissa, mantissa)
	return upper + lower>>63
}

// generateDigits emits the digits of high until what is left of it no longer
// reaches below low. All three numbers have point binary places.
func generateDigits(digits []byte, low, value, high uint64, point uint) ([]byte, int) {
	one := uint64(1) << point
	whole, fraction := high>>point, high&(one-1)
	width, excess := high-low, high-value
	for scale, unit := 9, uint64(1e9); unit > 0; scale, unit = scale-1, unit/10 {
		digits, whole = appendDigit(digits, whole/unit), whole%unit
		if rest := whole<<point + fraction; rest <= width {
			return roundDown(digits, rest, unit<<point, width, excess), scale
		}
	}
	for scale := -1; ; scale-- {
		fraction, width, excess = fraction*10, width*10, excess*10
		digits, fraction = appendDigit(digits, fraction>>point), fraction&(one-1)
		if fraction < width {
			return roundDown(digits, fraction, one, width, excess), scale
		}
	}
}

func appendDigit(digits []byte, digit uint64) []byte {
	if digit == 0 && len(digits) == 0 {
		return digits
	}
	return append(digits, byte('0'+digit))
}

// roundDown lowers the last digit, which is worth unit, while that comes nearer
// to the value and stays in the interval. Distances count down from the top of
// the interval: rest to the digits, excess to the value, width to the bottom.
func roundDown(digits []byte, rest, unit, width, excess uint64) []byte {
	for rest < excess && width-rest >= unit && (rest+unit < excess || excess-rest > rest+unit-excess) {
		digits[len(digits)-1]--
		rest += unit
	}
	return digits
}
