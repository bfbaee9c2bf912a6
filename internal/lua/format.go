package lua

import (
	"fmt"
	"strconv"
	"strings"
)

// A conversion is one % item of string.format, which follows C's printf.
type conversion struct {
	flags            string
	width, precision int // precision is -1 if there is none
	verb             byte
}

func stringFormat(f frame) int {
	format, text, arg := f.stringArg(1), f.scratch[:0], 1
	for {
		literal, rest, found := strings.Cut(format, "%")
		text = append(text, literal...)
		if !found {
			return f.scratchResult(text)
		}
		if strings.HasPrefix(rest, "%") {
			text, format = append(text, '%'), rest[1:]
			continue
		}
		arg++
		if arg > f.argCount() {
			f.badArg(arg, "no value")
		}
		var c conversion
		c, format = f.cutConversion(rest)
		text = f.appendConverted(text, c, arg)
		f.checkSize(len(text))
	}
}

func (f frame) cutConversion(format string) (c conversion, rest string) {
	const flags = "-+ #0"
	rest = strings.TrimLeft(format, flags)
	c.flags = format[:len(format)-len(rest)]
	if len(c.flags) > len(flags) {
		f.fail("invalid format (repeated flags)")
	}
	cutNumber := func() (n int) {
		for digits := 0; rest != "" && isDigit(rest[0]); digits++ {
			if digits == 2 {
				f.fail("invalid format (width or precision too long)")
			}
			n, rest = n*10+int(rest[0]-'0'), rest[1:]
		}
		return n
	}
	c.width, c.precision = cutNumber(), -1
	if strings.HasPrefix(rest, ".") {
		rest = rest[1:]
		c.precision = cutNumber()
	}
	if rest == "" {
		f.fail("invalid option '%%' to 'format'")
	}
	c.verb = rest[0]
	return c, rest[1:]
}

func (f frame) appendConverted(dst []byte, c conversion, arg int) []byte {
	switch c.verb {
	case 'd', 'i':
		n := truncate(f.numberArg(arg))
		if c.isBare() && c.precision < 0 {
			return strconv.AppendInt(dst, n, 10)
		}
		if n == 0 && c.precision == 0 { // C prints no digits here, and fmt would drop the sign too.
			return c.appendPadded(dst, c.plusSign())
		}
		return fmt.Appendf(dst, c.goFormat('d'), n)
	case 'u', 'o', 'x', 'X':
		return c.appendUnsigned(dst, truncateUnsigned(f.numberArg(arg)))
	case 'e', 'E', 'f', 'g', 'G':
		return c.appendFloat(dst, f.numberArg(arg))
	case 'c':
		padded := c.appendPadded(nil, string([]byte{byte(f.intArg(arg))}))
		return append(dst, untilNUL(string(padded))...)
	case 'q':
		return append(dst, `"`+quoteEscaper.Replace(f.stringArg(arg))+`"`...)
	case 's':
		const unformattedLength = 100 // Lua copies a string of this length or more whole.
		text := f.stringArg(arg)
		if c.precision >= 0 {
			text = untilNUL(text[:min(c.precision, len(text))])
		} else if len(text) < unformattedLength {
			text = untilNUL(text)
		}
		return c.appendPadded(dst, text)
	}
	f.fail("invalid option '%%%s' to 'format'", []byte{c.verb})
	return nil
}

func (c conversion) has(flag string) bool { return strings.Contains(c.flags, flag) }

// isBare tells whether strconv can do the work, which is much faster than fmt.
func (c conversion) isBare() bool { return c.flags == "" && c.width == 0 }

// plusSign is what precedes a number that is not negative.
func (c conversion) plusSign() string {
	switch {
	case c.has("+"):
		return "+"
	case c.has(" "):
		return " "
	}
	return ""
}

func (c conversion) goFormat(verb byte) string {
	format := "%" + c.flags
	if c.width > 0 {
		format += strconv.Itoa(c.width)
	}
	if c.precision >= 0 {
		format += "." + strconv.Itoa(c.precision)
	}
	return format + string(verb)
}

func (c conversion) appendUnsigned(dst []byte, n uint64) []byte {
	verb, prefix := c.verb, ""
	switch {
	case verb == 'u':
		verb = 'd'
	case verb != 'o' && n != 0 && c.has("#"):
		prefix = "0" + string(verb)
	}
	digits := conversion{precision: c.precision}
	if c.precision < 0 && c.has("0") && !c.has("-") {
		digits.precision = max(c.width-len(prefix), 1)
	}
	if verb == 'o' && c.has("#") {
		digits.flags = "#"
	}
	return c.appendPadded(dst, prefix+fmt.Sprintf(digits.goFormat(verb), n))
}

func (c conversion) appendFloat(dst []byte, number float64) []byte {
	if isFinite(number) {
		if c.precision < 0 {
			c.precision = 6
		}
		if c.isBare() {
			return strconv.AppendFloat(dst, number, c.verb, c.precision, 64)
		}
		return fmt.Appendf(dst, c.goFormat(c.verb), number)
	}
	text := nonFinite(number)
	if c.verb == 'E' || c.verb == 'G' {
		text = strings.ToUpper(text)
	}
	if text[0] != '-' {
		text = c.plusSign() + text
	}
	return c.appendPadded(dst, text)
}

// appendPadded counts bytes, where fmt would count characters.
func (c conversion) appendPadded(dst []byte, text string) []byte {
	padding := strings.Repeat(" ", max(c.width-len(text), 0))
	if c.has("-") {
		return append(append(dst, text...), padding...)
	}
	return append(append(dst, padding...), text...)
}

var quoteEscaper = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)
