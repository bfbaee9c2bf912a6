package lua

import (
	"fmt"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// The characters that JSON has a short escape for, and those escapes.
const (
	jsonEscaped = "\"\\/\b\f\n\r\t"
	jsonEscapes = `"\/bfnrt`
)

type jsonEncoder struct {
	frame
	settings *jsonSettings
	text     []byte
}

func encodeJSON(f frame, settings *jsonSettings) int {
	j := jsonEncoder{f, settings, f.scratch[:0]}
	j.value(f.onlyArg(), 0)
	return f.scratchResult(j.text)
}

func (j *jsonEncoder) value(value lua.LValue, depth int) {
	j.spend(1)
	switch value := value.(type) {
	case lua.LString:
		j.string(string(value))
	case lua.LNumber:
		j.number(float64(value))
	case lua.LBool:
		j.text = strconv.AppendBool(j.text, bool(value))
	case *lua.LTable:
		j.table(value, depth+1)
	case *lua.LNilType, *lua.LUserData:
		j.text = append(j.text, "null"...)
	default:
		j.fail("Cannot serialise %s: type not supported", typeName(value))
	}
	j.checkSize(len(j.text))
}

func (j *jsonEncoder) string(text string) {
	j.text = append(j.text, '"')
	copied := 0
	for i := range len(text) {
		b := text[i]
		if b >= ' ' && b != '"' && b != '\\' && b != '/' && b != 0x7f {
			continue
		}
		j.text, copied = append(j.text, text[copied:i]...), i+1
		if short := strings.IndexByte(jsonEscaped, b); short >= 0 {
			j.text = append(j.text, '\\', jsonEscapes[short])
		} else {
			j.text = fmt.Appendf(j.text, `\u%04x`, b)
		}
		j.spend(1)
		j.checkSize(len(j.text))
	}
	j.text = append(append(j.text, text[copied:]...), '"')
}

func (j *jsonEncoder) number(number float64) {
	switch finite := isFinite(number); {
	case !finite && j.settings.encodeInvalid == switchOff:
		j.fail("Cannot serialise number: must not be NaN or Inf")
	case !finite && j.settings.encodeInvalid == switchNull:
		j.text = append(j.text, "null"...)
	case !finite:
		j.text = append(j.text, strings.Replace(nonFinite(number), "-nan", "nan", 1)...)
	case j.settings.precision == significantDigits:
		j.text = appendNumber(j.text, number)
	default:
		j.text = strconv.AppendFloat(j.text, number, 'g', j.settings.precision, 64)
	}
}

func (j *jsonEncoder) table(table *lua.LTable, depth int) {
	if depth > min(j.settings.encodeDepth, maxDataDepth) {
		j.fail("Cannot serialise, excessive nesting (%d)", depth)
	}
	length, ok := j.arrayLength(table)
	if !ok {
		j.object(table, depth)
		return
	}
	j.text = append(j.text, '[')
	for i := range length {
		if i > 0 {
			j.text = append(j.text, ',')
		}
		j.value(rawGetInt(table, i+1), depth)
	}
	j.text = append(j.text, ']')
}

func (j *jsonEncoder) arrayLength(table *lua.LTable) (length int, isArray bool) {
	if lua.LVAsBool(metamethod(table, "__is_cjson_array")) {
		return table.Len(), true
	}
	count, highest, ok := arrayShape(table)
	if !ok {
		return 0, false
	}
	if s := j.settings; s.sparseRatio > 0 && highest > count*s.sparseRatio && highest > s.sparseSafe {
		if s.convertSparse == switchOff {
			j.fail("Cannot serialise table: excessively sparse array")
		}
		return 0, false
	}
	return highest, highest > 0
}

func (j *jsonEncoder) object(table *lua.LTable, depth int) {
	j.text = append(j.text, '{')
	start := len(j.text)
	for key, value := range fields(table) {
		if len(j.text) > start {
			j.text = append(j.text, ',')
		}
		switch key := key.(type) {
		case lua.LString:
			j.string(string(key))
		case lua.LNumber:
			j.text = append(j.text, '"')
			j.number(float64(key))
			j.text = append(j.text, '"')
		default:
			j.fail("Cannot serialise %s: table key must be a number or string", typeName(key))
		}
		j.text = append(j.text, ':')
		j.value(value, depth)
	}
	j.text = append(j.text, '}')
}
