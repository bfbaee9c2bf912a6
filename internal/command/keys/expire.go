package keys

import (
	"math"

	"github.com/millrace/millrace/internal/command/values"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
)

const expireConditions = " [NX | XX | GT | LT]"

var expireCommands = []engine.Command{
	{Name: "expire", Arity: -3, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: values.InSeconds.For(expireKey),
		Syntax: "key seconds" + expireConditions, Summary: "Makes a key expire after some seconds."},
	{Name: "pexpire", Arity: -3, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: values.InMs.For(expireKey),
		Syntax: "key milliseconds" + expireConditions, Summary: "Makes a key expire after some milliseconds."},
	{Name: "expireat", Arity: -3, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: values.AtSeconds.For(expireKey),
		Syntax: "key unix-time-seconds" + expireConditions, Summary: "Makes a key expire at a time in seconds."},
	{Name: "pexpireat", Arity: -3, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: values.AtMs.For(expireKey),
		Syntax: "key unix-time-milliseconds" + expireConditions, Summary: "Makes a key expire at a time in milliseconds."},
	{Name: "ttl", Arity: 2, Flags: engine.ReadOnly | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRO|engine.KeyAccess), Run: values.InSeconds.For(replyKeyExpiry),
		Syntax: "key", Summary: "Tells how many seconds a key has left."},
	{Name: "pttl", Arity: 2, Flags: engine.ReadOnly | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRO|engine.KeyAccess), Run: values.InMs.For(replyKeyExpiry),
		Syntax: "key", Summary: "Tells how many milliseconds a key has left."},
	{Name: "expiretime", Arity: 2, Flags: engine.ReadOnly | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRO|engine.KeyAccess), Run: values.AtSeconds.For(replyKeyExpiry),
		Syntax: "key", Summary: "Tells when a key expires, in seconds."},
	{Name: "pexpiretime", Arity: 2, Flags: engine.ReadOnly | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRO|engine.KeyAccess), Run: values.AtMs.For(replyKeyExpiry),
		Syntax: "key", Summary: "Tells when a key expires, in milliseconds."},
	{Name: "persist", Arity: 2, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: persist,
		Syntax: "key", Summary: "Stops a key from expiring."},
}

func parseExpireCondition(args [][]byte) (when values.Condition, err error) {
	for _, arg := range args {
		if !when.Add(arg) {
			return when, resp.Errorf("Unsupported option %s", resp.Quoted(arg))
		}
	}
	switch {
	case when.NX && (when.XX || when.GT || when.LT):
		err = resp.Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case when.GT && when.LT:
		err = resp.Error("ERR GT and LT options at the same time are not compatible")
	}
	return when, err
}

func expireKey(c *engine.Call, f values.TimeForm) error {
	when, err := parseExpireCondition(c.Args[3:])
	if err != nil {
		return err
	}
	at, err := f.Parse(c, c.Args[2], math.MinInt64)
	if err != nil {
		return err
	}
	o := c.DB.Lookup(c.Args[1])
	allowed := o.Exists() && when.Allows(o.ExpireAt(), at)
	if allowed {
		values.ExpireAt(c, o, at)
	}
	c.Out.Flag(allowed)
	return nil
}

func replyKeyExpiry(c *engine.Call, f values.TimeForm) error {
	switch o := c.DB.LookupAs(c.Args[1], values.Inspecting); {
	case !o.Exists():
		c.Out.Int(-2)
	case o.ExpireAt() == 0:
		c.Out.Int(-1)
	default:
		ms := o.ExpireAt() - f.Origin(c)
		c.Out.Int64(ms/f.UnitMs + 2*(ms%f.UnitMs)/f.UnitMs) // to the nearest, without overflow
	}
	return nil
}

func persist(c *engine.Call) error {
	o := c.DB.Lookup(c.Args[1])
	c.Out.Flag(o.Exists() && values.ClearExpiry(c, o))
	return nil
}
