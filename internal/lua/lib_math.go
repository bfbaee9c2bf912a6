package lua

import (
	"fmt"
	"math"
	"math/bits"

	lua "github.com/yuin/gopher-lua"
)

func mathLibrary() library {
	const radiansPerDegree = math.Pi / 180
	functions := library{
		"frexp": func(f frame) int {
			fraction, exponent := math.Frexp(f.numberArg(1))
			return f.results(lua.LNumber(fraction), lua.LNumber(exponent))
		},
		"ldexp": func(f frame) int { return f.results(lua.LNumber(math.Ldexp(f.numberArg(1), f.intArg(2)))) },
		"modf": func(f frame) int {
			whole, fraction := math.Modf(f.numberArg(1))
			return f.results(lua.LNumber(whole), lua.LNumber(fraction))
		},
		"max":        extreme(func(a, b float64) bool { return a > b }),
		"min":        extreme(func(a, b float64) bool { return a < b }),
		"random":     random,
		"randomseed": func(f frame) int { f.random = uint64(f.intArg(1))<<16 | 0x330e; return 0 },
	}
	for name, compute := range map[string]func(float64) float64{
		"abs": math.Abs, "ceil": math.Ceil, "floor": math.Floor, "sqrt": math.Sqrt,
		"exp": math.Exp, "log": math.Log, "log10": log10,
		"sin": math.Sin, "cos": math.Cos, "tan": math.Tan,
		"asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
		"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh,
		"deg": func(x float64) float64 { return x / radiansPerDegree },
		"rad": func(x float64) float64 { return x * radiansPerDegree },
	} {
		functions[name] = func(f frame) int { return f.results(lua.LNumber(compute(f.numberArg(1)))) }
	}
	for name, compute := range map[string]func(a, b float64) float64{
		"atan2": math.Atan2, "fmod": math.Mod, "mod": math.Mod, "pow": math.Pow,
	} {
		functions[name] = func(f frame) int { return f.results(lua.LNumber(compute(f.numberArg(1), f.numberArg(2)))) }
	}
	return functions
}

// log10 is exact at powers of ten, as C's is. Scripts count digits with it.
func log10(x float64) float64 {
	estimate := math.Log10(x)
	if whole := math.Round(estimate); isFinite(whole) && math.Pow10(int(whole)) == x {
		return whole
	}
	return estimate
}

func extreme(beats func(a, b float64) bool) builtin {
	return func(f frame) int {
		best := f.numberArg(1)
		for i := 2; i <= f.argCount(); i++ {
			if number := f.numberArg(i); beats(number, best) {
				best = number
			}
		}
		return f.results(lua.LNumber(best))
	}
}

// random uses POSIX's lrand48, so that a seed gives the same numbers as in Redis.
func random(f frame) int {
	f.random = (f.random*0x5deece66d + 0xb) % (1 << 48)
	fraction, low := float64(f.random>>17%math.MaxInt32)/math.MaxInt32, 1
	switch f.argCount() {
	case 0:
		return f.results(lua.LNumber(fraction))
	case 1:
	case 2:
		low = f.intArg(1)
	default:
		f.fail("wrong number of arguments")
	}
	high := f.intArg(f.argCount())
	if low > high {
		f.badArg(f.argCount(), "interval is empty")
	}
	return f.results(lua.LNumber(low + int(fraction*float64(high-low+1))))
}

// bitLibrary is LuaBitOp, which works on signed 32-bit integers.
func bitLibrary() library {
	unary := func(operate func(uint32) uint32) builtin {
		return func(f frame) int { return f.bitsResult(operate(f.bitsArg(1))) }
	}
	shift := func(operate func(x uint32, by int) uint32) builtin {
		return func(f frame) int { return f.bitsResult(operate(f.bitsArg(1), int(f.bitsArg(2)%32))) }
	}
	fold := func(operate func(a, b uint32) uint32) builtin {
		return func(f frame) int {
			result := f.bitsArg(1)
			for i := f.argCount(); i > 1; i-- {
				result = operate(result, f.bitsArg(i))
			}
			return f.bitsResult(result)
		}
	}
	return library{
		"tobit":   unary(func(x uint32) uint32 { return x }),
		"bnot":    unary(func(x uint32) uint32 { return ^x }),
		"bswap":   unary(bits.ReverseBytes32),
		"band":    fold(func(a, b uint32) uint32 { return a & b }),
		"bor":     fold(func(a, b uint32) uint32 { return a | b }),
		"bxor":    fold(func(a, b uint32) uint32 { return a ^ b }),
		"lshift":  shift(func(x uint32, by int) uint32 { return x << by }),
		"rshift":  shift(func(x uint32, by int) uint32 { return x >> by }),
		"arshift": shift(func(x uint32, by int) uint32 { return uint32(int32(x) >> by) }),
		"rol":     shift(bits.RotateLeft32),
		"ror":     shift(func(x uint32, by int) uint32 { return bits.RotateLeft32(x, -by) }),
		"tohex":   toHex,
	}
}

// bitsArg rounds to even and wraps. Adding 1.5 * 2^52 does both, by leaving the
// integer in the low bits of the sum.
func (f frame) bitsArg(n int) uint32 { return uint32(math.Float64bits(f.numberArg(n) + 3<<51)) }

func (f frame) bitsResult(x uint32) int { return f.results(lua.LNumber(int32(x))) }

func toHex(f frame) int {
	const maxDigits = 8
	x, digits, format := f.bitsArg(1), int64(maxDigits), "%08x"
	if f.argCount() > 1 {
		digits = int64(int32(f.bitsArg(2)))
	}
	if digits < 0 {
		digits, format = -digits, "%08X"
	}
	return f.stringResult(fmt.Sprintf(format, x)[maxDigits-min(digits, maxDigits):])
}
