package command

import (
	"math"
	"strconv"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/longdouble"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

var counterCommands = []Command{
	{Name: "incr", Arity: 2, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, keyEdited), run: incr,
		Syntax: "key", Summary: "Adds 1 to an integer."},
	{Name: "decr", Arity: 2, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, keyEdited), run: decr,
		Syntax: "key", Summary: "Takes 1 from an integer."},
	{Name: "incrby", Arity: 3, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, keyEdited), run: incrby,
		Syntax: "key increment", Summary: "Adds to an integer."},
	{Name: "decrby", Arity: 3, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, keyEdited), run: decrby,
		Syntax: "key decrement", Summary: "Takes from an integer."},
	{Name: "incrbyfloat", Arity: 3, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, keyEdited), run: incrbyfloat,
		Syntax: "key increment", Summary: "Adds to a floating-point number."},
	{Name: "increx", Arity: -2, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, keyEdited), run: increx,
		Syntax: "key [BYFLOAT float | BYINT integer] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] [" +
			expiryOptions + " | PERSIST] [ENX]",
		Summary: "Adds to a number within bounds, and changes its expiry."},
}

const (
	errIncrementOverflow  = resp.Error("ERR increment or decrement would overflow")
	errIncrementNotFinite = resp.Error("ERR increment would produce NaN or Infinity")
)

// addInts returns a+b, and whether that is free of overflow.
func addInts(a, b int64) (sum int64, ok bool) {
	sum = a + b
	return sum, (sum < a) == (b < 0)
}

func parseLongDouble(arg []byte) (longdouble.Float, error) {
	f, ok := longdouble.Parse(arg)
	if !ok {
		return f, errNotFloat
	}
	return f, nil
}

// readCounter returns the string at Args[1] and its number, which is 0 if the
// key is missing.
func readCounter[N any](c *Call, parse func([]byte) (N, error)) (t keyspace.Text, n N, err error) {
	if t, err = c.DB.Text(c.Args[1]); t.Exists() {
		n, err = parse(t.Bytes())
	}
	return t, n, err
}

// storeCounter writes the string at Args[1], and keeps its expiry.
func (c *Call) storeCounter(t keyspace.Text, digits []byte, event string) *keyspace.Object {
	t = c.textOrNew(t)
	t.Set(digits)
	c.changed(t.Object, config.EventString, event)
	return t.Object
}

func incr(c *Call) error { return c.addToCounter(1) }

func decr(c *Call) error { return c.addToCounter(-1) }

func incrby(c *Call) error {
	increment, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	return c.addToCounter(increment)
}

func decrby(c *Call) error {
	decrement, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	if decrement == math.MinInt64 {
		return resp.Error("ERR decrement would overflow")
	}
	return c.addToCounter(-decrement)
}

func (c *Call) addToCounter(increment int64) error {
	t, old, err := readCounter(c, parseInt)
	if err != nil {
		return err
	}
	sum, ok := addInts(old, increment)
	if !ok {
		return errIncrementOverflow
	}
	var digits [20]byte
	c.storeCounter(t, strconv.AppendInt(digits[:0], sum, 10), "incrby")
	c.Out.Int64(sum)
	return nil
}

func incrbyfloat(c *Call) error {
	t, old, err := readCounter(c, parseLongDouble)
	if err != nil {
		return err
	}
	increment, err := parseLongDouble(c.Args[2])
	if err != nil {
		return err
	}
	sum := old.Add(increment)
	if sum.IsInf() {
		return errIncrementNotFinite
	}
	digits := sum.Append(nil)
	c.storeCounter(t, digits, "incrbyfloat")
	c.Out.Bulk(digits)
	return nil
}
