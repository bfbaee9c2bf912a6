package lua

import (
	"fmt"
	"math"

	lua "github.com/yuin/gopher-lua"
)

// maxDataDepth bounds the nesting of decoded and encoded data, whatever a
// script sets, because each level takes Go stack.
const maxDataDepth = 8000

// A jsonSwitch is the value of a setting that is turned on or off.
type jsonSwitch string

const (
	switchOff  jsonSwitch = "off"
	switchOn   jsonSwitch = "on"
	switchNull jsonSwitch = "null" // Only encode_invalid_numbers takes this.
)

// jsonSettings are cjson's. Those of the global cjson last for one script.
type jsonSettings struct {
	encodeDepth, decodeDepth int
	precision                int
	sparseRatio, sparseSafe  int

	convertSparse, keepBuffer    jsonSwitch
	encodeInvalid, decodeInvalid jsonSwitch
	markArrays                   jsonSwitch
}

func defaultJSONSettings() jsonSettings {
	return jsonSettings{
		encodeDepth: 1000, decodeDepth: 1000, precision: significantDigits, sparseRatio: 2, sparseSafe: 10,
		convertSparse: switchOff, keepBuffer: switchOn,
		encodeInvalid: switchOff, decodeInvalid: switchOn, markArrays: switchOff,
	}
}

func (e *Engine) jsonConstants() constants {
	return constants{"null": e.jsonNull, "_NAME": lua.LString("cjson"), "_VERSION": lua.LString("2.1.0")}
}

func jsonLibrary(s *jsonSettings) library {
	limit := func(setting *int, highest int) builtin {
		return func(f frame) int { f.atMost(1); return f.results(f.intSetting(1, setting, 1, highest)) }
	}
	toggle := func(setting *jsonSwitch, other jsonSwitch) builtin {
		return func(f frame) int { f.atMost(1); return f.results(f.switchSetting(setting, other)) }
	}
	return library{
		"encode": func(f frame) int { return encodeJSON(f, s) },
		"decode": func(f frame) int { return decodeJSON(f, s) },
		"new": func(f frame) int {
			own := defaultJSONSettings()
			f.spend(fuelPerCommand)
			return f.results(f.fill(newTable(0, 0), jsonLibrary(&own), f.jsonConstants()))
		},
		"encode_max_depth":           limit(&s.encodeDepth, math.MaxInt32),
		"decode_max_depth":           limit(&s.decodeDepth, math.MaxInt32),
		"encode_number_precision":    limit(&s.precision, significantDigits),
		"encode_keep_buffer":         toggle(&s.keepBuffer, switchOn),
		"encode_invalid_numbers":     toggle(&s.encodeInvalid, switchNull),
		"decode_invalid_numbers":     toggle(&s.decodeInvalid, switchOn),
		"decode_array_with_array_mt": toggle(&s.markArrays, switchOn),
		"encode_sparse_array": func(f frame) int {
			f.atMost(3)
			return f.results(f.switchSetting(&s.convertSparse, switchOn),
				f.intSetting(2, &s.sparseRatio, 0, math.MaxInt32), f.intSetting(3, &s.sparseSafe, 0, math.MaxInt32))
		},
	}
}

func (f frame) atMost(args int) {
	if f.argCount() > args {
		f.badArg(args+1, "found too many arguments")
	}
}

// intSetting changes a setting if argument n is given, and returns its value.
func (f frame) intSetting(n int, setting *int, lowest, highest int) lua.LValue {
	value := f.optionalInt(n, *setting)
	if value < lowest || value > highest {
		f.badArg(n, fmt.Sprintf("expected integer between %d and %d", lowest, highest))
	}
	*setting = value
	return lua.LNumber(value)
}

// switchSetting is intSetting for a switch, which accepts other besides "on" and "off".
func (f frame) switchSetting(setting *jsonSwitch, other jsonSwitch) lua.LValue {
	switch f.arg(1) {
	case lua.LNil:
	case lua.LTrue:
		*setting = switchOn
	case lua.LFalse:
		*setting = switchOff
	default:
		value := jsonSwitch(f.stringArg(1))
		if value != switchOn && value != switchOff && value != other {
			f.badArg(1, "invalid option '"+string(value)+"'")
		}
		*setting = value
	}
	if *setting == switchNull {
		return lua.LString(switchNull)
	}
	return lua.LBool(*setting == switchOn)
}

func (f frame) onlyArg() lua.LValue {
	if f.argCount() != 1 {
		f.badArg(1, "expected 1 argument")
	}
	return f.arg(1)
}
