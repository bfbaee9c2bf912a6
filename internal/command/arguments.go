package command

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/system/clock"
)

func toLower(b byte) byte {
	if b-'A' < 26 {
		return b | 0x20
	}
	return b
}

// is reports whether arg is word, in any letter case. word is in lower case.
func is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, b := range arg {
		if toLower(b) != word[i] {
			return false
		}
	}
	return true
}

// parseInt reads an integer argument.
func parseInt(arg []byte) (int64, error) { return parseIntOr(arg, errNotInteger) }

// parseIntPair reads two integer arguments, such as the ends of a range.
func parseIntPair(first, second []byte) (a, b int64, err error) {
	if a, err = parseInt(first); err == nil {
		b, err = parseInt(second)
	}
	return a, b, err
}

// parseIntOr is parseInt with an error of the command's own.
func parseIntOr(arg []byte, invalid error) (int64, error) {
	n, ok := resp.ParseInt(arg)
	if !ok {
		return 0, invalid
	}
	return n, nil
}

// parseIntAtLeast reads an integer, with one error for anything else or less.
func parseIntAtLeast(arg []byte, least int64, invalid error) (int64, error) {
	n, ok := resp.ParseInt(arg)
	if !ok || n < least {
		return 0, invalid
	}
	return n, nil
}

// parseIntBetween reads an integer from least to most.
func parseIntBetween(arg []byte, least, most int64) (int64, error) {
	n, err := parseInt(arg)
	if err == nil && (n < least || n > most) {
		return 0, errorf("value is out of range, value must between %d and %d", least, most)
	}
	return n, err
}

// parseLaxUint reads a cursor or a part of an ID. It is as lax as Redis, which
// takes what C's strtoull does unless it is a well-formed negative number.
func parseLaxUint(text []byte) (uint64, bool) {
	if n, ok := resp.ParseInt(text); ok {
		return uint64(n), n >= 0
	}
	digits, negative := bytes.CutPrefix(bytes.TrimLeft(text, " \t\n\v\f\r"), []byte("-"))
	if !negative {
		digits = bytes.TrimPrefix(digits, []byte("+"))
	}
	n, err := strconv.ParseUint(string(digits), 10, 64)
	if negative {
		n = -n
	}
	return n, err == nil
}

// parseDBIndex reads the number of a database.
func (c *Call) parseDBIndex(arg []byte) (int, error) {
	n, err := parseIntBetween(arg, math.MinInt32, math.MaxInt32)
	if err == nil && (n < 0 || n >= int64(c.engine.config.Databases)) {
		return 0, errDBOutOfRange
	}
	return int(n), err
}

const (
	errTimeoutNegative = resp.Error("ERR timeout is negative")
	errTimeoutRange    = resp.Error("ERR timeout is out of range")
)

// parseTimeoutSeconds reads a timeout such as BLPOP's. 0 means for ever.
func (c *Call) parseTimeoutSeconds(arg []byte) (time.Duration, error) {
	seconds, ok := resp.ParseFloat(arg)
	if !ok {
		return 0, resp.Error("ERR timeout is not a float or out of range")
	}
	switch ms := math.Ceil(seconds * 1000); {
	case ms >= math.MaxInt64:
		return 0, errTimeoutRange
	case ms < 0:
		return 0, errTimeoutNegative
	default:
		return c.checkTimeout(int64(ms))
	}
}

// parseTimeoutMs reads a timeout such as XREAD's. 0 means for ever.
func (c *Call) parseTimeoutMs(arg []byte) (time.Duration, error) {
	ms, err := parseIntOr(arg, resp.Error("ERR timeout is not an integer or out of range"))
	if err != nil {
		return 0, err
	}
	return c.checkTimeout(ms)
}

func (c *Call) checkTimeout(ms int64) (time.Duration, error) {
	switch {
	case ms < 0:
		return 0, errTimeoutNegative
	case ms > math.MaxInt64-c.Now:
		return 0, errTimeoutRange
	}
	return clock.Milliseconds(ms), nil
}

// savedArgs is a copy of a command's arguments that outlives the input buffer.
type savedArgs struct {
	args  [][]byte
	bytes []byte
}

// set copies args, reusing the memory of the last copy. They must not overlap.
func (s *savedArgs) set(args [][]byte) {
	if size := argsSize(args); size > cap(s.bytes) {
		s.bytes = make([]byte, 0, size)
	}
	s.args, s.bytes = slices.Grow(s.args[:0], len(args)), s.bytes[:0]
	for _, arg := range args {
		start := len(s.bytes)
		s.bytes = append(s.bytes, arg...)
		s.args = append(s.args, s.bytes[start:len(s.bytes):len(s.bytes)])
	}
}

func argsSize(args [][]byte) int {
	size := 0
	for _, arg := range args {
		size += len(arg)
	}
	return size
}

func toStrings(args [][]byte) []string {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = string(arg)
	}
	return texts
}

// parseCountOption reads an optional "COUNT n", where n is at least least.
func parseCountOption(args [][]byte, least int64, otherwise int) (int, error) {
	switch {
	case len(args) == 0:
		return otherwise, nil
	case len(args) != 2 || !is(args[0], "count"):
		return 0, errSyntax
	}
	count, ok := resp.ParseInt(args[1])
	if !ok || count < least {
		return 0, errorf("COUNT must be an integer of at least %d", least)
	}
	return int(count), nil
}
