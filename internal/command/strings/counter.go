package strings

import (
	"math"
	"strconv"

	"github.com/millrace/millrace/internal/command/values"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/longdouble"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

var counterCommands = []engine.Command{
	{Name: "incr", Arity: 2, Flags: engine.Write | engine.DenyOOM | engine.Fast, Keys: engine.KeyAt(1, engine.KeyEdited), Run: incr,
		Syntax: "key", Summary: "Adds 1 to an integer."},
	{Name: "decr", Arity: 2, Flags: engine.Write | engine.DenyOOM | engine.Fast, Keys: engine.KeyAt(1, engine.KeyEdited), Run: decr,
		Syntax: "key", Summary: "Takes 1 from an integer."},
	{Name: "incrby", Arity: 3, Flags: engine.Write | engine.DenyOOM | engine.Fast, Keys: engine.KeyAt(1, engine.KeyEdited), Run: incrby,
		Syntax: "key increment", Summary: "Adds to an integer."},
	{Name: "decrby", Arity: 3, Flags: engine.Write | engine.DenyOOM | engine.Fast, Keys: engine.KeyAt(1, engine.KeyEdited), Run: decrby,
		Syntax: "key decrement", Summary: "Takes from an integer."},
	{Name: "incrbyfloat", Arity: 3, Flags: engine.Write | engine.DenyOOM | engine.Fast, Keys: engine.KeyAt(1, engine.KeyEdited), Run: incrbyfloat,
		Syntax: "key increment", Summary: "Adds to a floating-point number."},
	{Name: "increx", Arity: -2, Flags: engine.Write | engine.DenyOOM | engine.Fast, Keys: engine.KeyAt(1, engine.KeyEdited), Run: increx,
		Syntax: "key [BYFLOAT float | BYINT integer] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] [" +
			expiryOptions + " | PERSIST] [ENX]",
		Summary: "Adds to a number within bounds, and changes its expiry."},
}

func parseLongDouble(arg []byte) (longdouble.Float, error) {
	f, ok := longdouble.Parse(arg)
	if !ok {
		return f, resp.ErrNotFloat
	}
	return f, nil
}

// readCounter returns the string at Args[1] and its number, which is 0 if the
// key is missing.
func readCounter[N any](c *engine.Call, parse func([]byte) (N, error)) (t keyspace.Text, n N, err error) {
	if t, err = c.DB.Text(c.Args[1]); t.Exists() {
		n, err = parse(t.Bytes())
	}
	return t, n, err
}

// storeCounter writes the string at Args[1], and keeps its expiry.
func storeCounter(c *engine.Call, t keyspace.Text, digits []byte, event string) *keyspace.Object {
	t = textOrNew(c, t)
	t.Set(digits)
	c.Changed(t.Object, config.EventString, event)
	return t.Object
}

func incr(c *engine.Call) error { return addToCounter(c, 1) }

func decr(c *engine.Call) error { return addToCounter(c, -1) }

func incrby(c *engine.Call) error {
	increment, err := resp.IntArg(c.Args[2])
	if err != nil {
		return err
	}
	return addToCounter(c, increment)
}

func decrby(c *engine.Call) error {
	decrement, err := resp.IntArg(c.Args[2])
	if err != nil {
		return err
	}
	if decrement == math.MinInt64 {
		return resp.Error("ERR decrement would overflow")
	}
	return addToCounter(c, -decrement)
}

func addToCounter(c *engine.Call, increment int64) error {
	t, old, err := readCounter(c, resp.IntArg)
	if err != nil {
		return err
	}
	sum, ok := values.AddInts(old, increment)
	if !ok {
		return values.ErrIncrementOverflow
	}
	var digits [20]byte
	storeCounter(c, t, strconv.AppendInt(digits[:0], sum, 10), "incrby")
	c.Out.Int64(sum)
	return nil
}

func incrbyfloat(c *engine.Call) error {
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
		return values.ErrIncrementNotFinite
	}
	digits := sum.Append(nil)
	storeCounter(c, t, digits, "incrbyfloat")
	c.Out.Bulk(digits)
	return nil
}
