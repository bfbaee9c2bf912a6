package strings

import (
	"math"
	"strconv"

	"github.com/millrace/millrace/internal/command/values"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/longdouble"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

const errBoundsCrossed = resp.Error("ERR LBOUND can't be greater than UBOUND")

type increxOptions struct {
	hasIncrement, isFloat bool
	byInt                 int64
	byFloat               longdouble.Float

	// bounds are the lower and the upper. They are read last, since their type
	// is the increment's.
	bounds   [2][]byte
	hasBound [2]bool
	saturate bool

	expiry   expiryOption
	enx      bool
	expireAt int64
}

var boundNames = [2]string{"LBOUND", "UBOUND"}

func (opts *increxOptions) parse(args [][]byte) (err error) {
	for len(args) > 0 && err == nil {
		// Unlike SET's, no option may repeat.
		if !opts.expiry.hasTime() && !opts.expiry.instead {
			var ok bool
			if args, ok = opts.expiry.take(args, "persist"); ok {
				if opts.enx && opts.expiry.instead {
					return resp.ErrSyntax
				}
				continue
			}
		}
		switch {
		case resp.Is(args[0], "saturate") && !opts.saturate:
			opts.saturate = true
		case resp.Is(args[0], "enx") && !opts.enx && !opts.expiry.instead:
			opts.enx = true
		case len(args) > 1:
			err, args = opts.parseValued(args[0], args[1]), args[1:]
		default:
			err = resp.ErrSyntax
		}
		args = args[1:]
	}
	return err
}

func (opts *increxOptions) parseValued(name, value []byte) (err error) {
	switch {
	case resp.Is(name, "lbound") && !opts.hasBound[0]:
		opts.bounds[0], opts.hasBound[0] = value, true
	case resp.Is(name, "ubound") && !opts.hasBound[1]:
		opts.bounds[1], opts.hasBound[1] = value, true
	case resp.Is(name, "byint") && !opts.hasIncrement:
		opts.hasIncrement = true
		opts.byInt, err = resp.IntArgOr(value, resp.Error("ERR Increment is not an integer or out of range"))
	case resp.Is(name, "byfloat") && !opts.hasIncrement:
		opts.hasIncrement = true
		opts.byFloat, opts.isFloat = longdouble.Parse(value)
		if !opts.isFloat {
			err = resp.Error("ERR Increment is not a valid float")
		} else if opts.byFloat.IsInf() {
			err = resp.Error("ERR BYFLOAT increment cannot be Infinity")
		}
	default:
		err = resp.ErrSyntax
	}
	return err
}

// parseBounds overwrites the limits for which bounds were given.
func parseBounds[N any](opts *increxOptions, limits *[2]N, parse func([]byte) (N, bool), expected string) error {
	for i, ok := range opts.hasBound {
		if !ok {
			continue
		}
		limits[i], ok = parse(opts.bounds[i])
		if !ok {
			return resp.Errorf("%s is not %s", boundNames[i], expected)
		}
	}
	return nil
}

func (opts *increxOptions) parseExpiry(c *engine.Call) (err error) {
	if opts.enx && !opts.expiry.hasTime() {
		return resp.Error("ERR ENX flag requires an expiration")
	}
	opts.expireAt, err = opts.expiry.parse(c)
	return err
}

func increx(c *engine.Call) error {
	opts := increxOptions{byInt: 1}
	if err := opts.parse(c.Args[2:]); err != nil {
		return err
	}
	if opts.isFloat {
		return increxFloat(c, &opts)
	}
	return increxInt(c, &opts)
}

func increxInt(c *engine.Call, opts *increxOptions) error {
	limits := [2]int64{math.MinInt64, math.MaxInt64}
	if err := parseBounds(opts, &limits, resp.ParseInt, "an integer or out of range"); err != nil {
		return err
	}
	if limits[0] > limits[1] {
		return errBoundsCrossed
	}
	if err := opts.parseExpiry(c); err != nil {
		return err
	}
	t, old, err := readCounter(c, resp.IntArg)
	if err != nil {
		return err
	}
	sum, exact := values.AddInts(old, opts.byInt)
	if !exact && opts.byInt < 0 {
		sum = math.MinInt64
	} else if !exact {
		sum = math.MaxInt64
	}
	result := min(max(sum, limits[0]), limits[1])
	switch {
	case (!exact || result != sum) && !opts.saturate:
		result = old
	case (result-old < 0) != (result < old):
		return resp.Error("ERR applied increment would overflow")
	default:
		var digits [20]byte
		storeIncrex(c, t, strconv.AppendInt(digits[:0], result, 10), "incrby", opts)
	}
	c.Out.Array(2)
	c.Out.Int64(result)
	c.Out.Int64(result - old)
	return nil
}

func increxFloat(c *engine.Call, opts *increxOptions) error {
	limits := [2]longdouble.Float{longdouble.Max().Neg(), longdouble.Max()}
	if err := parseBounds(opts, &limits, longdouble.Parse, "a valid float"); err != nil {
		return err
	}
	if limits[0].Compare(limits[1]) > 0 {
		return errBoundsCrossed
	}
	if err := opts.parseExpiry(c); err != nil {
		return err
	}
	t, old, err := readCounter(c, parseLongDouble)
	if err != nil {
		return err
	}
	if old.IsInf() {
		return resp.Error("ERR value cannot be Infinity")
	}
	sum := old.Add(opts.byFloat)
	result := sum.Clamp(limits[0], limits[1])
	switch {
	case (sum.IsInf() || result.Compare(sum) != 0) && !opts.saturate:
		result = old
	case result.Sub(old).IsInf():
		return resp.Error("ERR applied increment would be Infinity")
	default:
		storeIncrex(c, t, result.Append(nil), "incrbyfloat", opts)
	}
	c.Out.Array(2)
	c.Out.DoubleText(result.Append(nil))
	c.Out.DoubleText(result.Sub(old).Append(nil))
	return nil
}

func storeIncrex(c *engine.Call, t keyspace.Text, digits []byte, event string, opts *increxOptions) {
	at := opts.expireAt
	if opts.enx && t.Exists() && t.ExpireAt() != 0 {
		at = 0
	}
	if values.ExpiresAtOnce(c, t.Object, at) {
		return
	}
	if o := storeCounter(c, t, digits, event); at != 0 {
		values.ExpireAt(c, o, at)
	} else if opts.expiry.instead {
		values.ClearExpiry(c, o)
	}
}
