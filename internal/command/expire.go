package command

import (
	"math"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

const expireConditions = " [NX | XX | GT | LT]"

var expireCommands = []Command{
	{Name: "expire", Arity: -3, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: inSeconds.expireKey,
		Syntax: "key seconds" + expireConditions, Summary: "Makes a key expire after some seconds."},
	{Name: "pexpire", Arity: -3, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: inMs.expireKey,
		Syntax: "key milliseconds" + expireConditions, Summary: "Makes a key expire after some milliseconds."},
	{Name: "expireat", Arity: -3, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: atSeconds.expireKey,
		Syntax: "key unix-time-seconds" + expireConditions, Summary: "Makes a key expire at a time in seconds."},
	{Name: "pexpireat", Arity: -3, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: atMs.expireKey,
		Syntax: "key unix-time-milliseconds" + expireConditions, Summary: "Makes a key expire at a time in milliseconds."},
	{Name: "ttl", Arity: 2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: inSeconds.replyKeyExpiry,
		Syntax: "key", Summary: "Tells how many seconds a key has left."},
	{Name: "pttl", Arity: 2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: inMs.replyKeyExpiry,
		Syntax: "key", Summary: "Tells how many milliseconds a key has left."},
	{Name: "expiretime", Arity: 2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: atSeconds.replyKeyExpiry,
		Syntax: "key", Summary: "Tells when a key expires, in seconds."},
	{Name: "pexpiretime", Arity: 2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: atMs.replyKeyExpiry,
		Syntax: "key", Summary: "Tells when a key expires, in milliseconds."},
	{Name: "persist", Arity: 2, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: persist,
		Syntax: "key", Summary: "Stops a key from expiring."},
}

// A timeForm is one of the four ways to write when something expires. The zero
// value is none of them.
type timeForm struct {
	unitMs   int64
	relative bool
}

var (
	inSeconds = timeForm{unitMs: 1000, relative: true}
	inMs      = timeForm{unitMs: 1, relative: true}
	atSeconds = timeForm{unitMs: 1000}
	atMs      = timeForm{unitMs: 1}
)

// timeFormOf returns the form that an option such as EX introduces, if it does.
func timeFormOf(option []byte) (form timeForm, ok bool) {
	switch {
	case is(option, "ex"):
		return inSeconds, true
	case is(option, "px"):
		return inMs, true
	case is(option, "exat"):
		return atSeconds, true
	case is(option, "pxat"):
		return atMs, true
	}
	return timeForm{}, false
}

// origin returns the Unix ms from which the form counts.
func (f timeForm) origin(c *Call) int64 {
	if f.relative {
		return c.Now
	}
	return 0
}

// parse reads a time, which is written as least or more, and returns it in Unix ms.
func (f timeForm) parse(c *Call, arg []byte, least int64) (int64, error) {
	n, err := parseInt(arg)
	if err != nil {
		return 0, err
	}
	if n < max(least, math.MinInt64/f.unitMs) || n > (math.MaxInt64-f.origin(c))/f.unitMs {
		return 0, errExpireTime(c)
	}
	return f.origin(c) + n*f.unitMs, nil
}

func errExpireTime(c *Call) error {
	return errorf("invalid expire time in '%s' command", c.Command.FullName)
}

// An updateCondition limits when an expiry, a score or a name is changed.
type updateCondition struct {
	nx, xx, gt, lt bool
}

// add takes in an option, and reports whether it is one of the four.
func (when *updateCondition) add(option []byte) bool {
	switch {
	case is(option, "nx"):
		when.nx = true
	case is(option, "xx"):
		when.xx = true
	case is(option, "gt"):
		when.gt = true
	case is(option, "lt"):
		when.lt = true
	default:
		return false
	}
	return true
}

func parseExpireCondition(args [][]byte) (when updateCondition, err error) {
	for _, arg := range args {
		if !when.add(arg) {
			return when, errorf("Unsupported option %s", quoted(arg))
		}
	}
	switch {
	case when.nx && (when.xx || when.gt || when.lt):
		err = resp.Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case when.gt && when.lt:
		err = resp.Error("ERR GT and LT options at the same time are not compatible")
	}
	return when, err
}

// allows reports whether next may replace current, which is 0 for never.
func (when updateCondition) allows(current, next int64) bool {
	if current == 0 {
		return !when.xx && !when.gt
	}
	return !when.nx && (!when.gt || next > current) && (!when.lt || next < current)
}

func (f timeForm) expireKey(c *Call) error {
	when, err := parseExpireCondition(c.Args[3:])
	if err != nil {
		return err
	}
	at, err := f.parse(c, c.Args[2], math.MinInt64)
	if err != nil {
		return err
	}
	o := c.DB.Lookup(c.Args[1])
	allowed := o.Exists() && when.allows(o.ExpireAt(), at)
	if allowed {
		c.expireAt(o, at)
	}
	c.Out.Flag(allowed)
	return nil
}

// expireAt gives a key an expiry, or deletes it if that time has come.
func (c *Call) expireAt(o *keyspace.Object, at int64) {
	if at <= c.expiredUpTo() {
		c.delete(o)
		return
	}
	o.SetExpireAt(at)
	c.changed(o, config.EventGeneric, "expire")
}

func (f timeForm) replyKeyExpiry(c *Call) error {
	switch o := c.DB.LookupAs(c.Args[1], inspecting); {
	case !o.Exists():
		c.Out.Int(-2)
	case o.ExpireAt() == 0:
		c.Out.Int(-1)
	default:
		ms := o.ExpireAt() - f.origin(c)
		c.Out.Int64(ms/f.unitMs + 2*(ms%f.unitMs)/f.unitMs) // to the nearest, without overflow
	}
	return nil
}

func persist(c *Call) error {
	o := c.DB.Lookup(c.Args[1])
	c.Out.Flag(o.Exists() && c.clearExpiry(o))
	return nil
}

// clearExpiry reports whether the key had one.
func (c *Call) clearExpiry(o *keyspace.Object) bool {
	if o.ExpireAt() == 0 {
		return false
	}
	o.SetExpireAt(0)
	c.changed(o, config.EventGeneric, "persist")
	return true
}
