package zsets

import (
	"github.com/millrace/millrace/internal/command/values"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/zset"
)

var zsetPopCommands = []engine.Command{
	{Name: "zpopmin", Arity: -2, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyPopped), Run: zpop(lowestFirst),
		Syntax: "key [count]", Summary: "Takes the lowest members."},
	{Name: "zpopmax", Arity: -2, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyPopped), Run: zpop(highestFirst),
		Syntax: "key [count]", Summary: "Takes the highest members."},
	{Name: "bzpopmin", Arity: -3, Flags: engine.Write | engine.Blocking | engine.Fast, Keys: engine.KeysFrom(1, -2, 1, engine.KeyPopped), Run: bzpop(lowestFirst),
		Syntax: "key [key ...] timeout", Summary: "Takes the lowest member of the first key that has one, or waits."},
	{Name: "bzpopmax", Arity: -3, Flags: engine.Write | engine.Blocking | engine.Fast, Keys: engine.KeysFrom(1, -2, 1, engine.KeyPopped), Run: bzpop(highestFirst),
		Syntax: "key [key ...] timeout", Summary: "Takes the highest member of the first key that has one, or waits."},
	{Name: "zmpop", Arity: -4, Flags: engine.Write, Keys: engine.CountedKeys(1, engine.KeyPopped), Run: zmpop,
		Syntax: "numkeys key [key ...] <MIN | MAX> [COUNT count]", Summary: "Takes members from the first key that has any."},
	{Name: "bzmpop", Arity: -5, Flags: engine.Write | engine.Blocking, Keys: engine.CountedKeys(2, engine.KeyPopped), Run: zmpop,
		Syntax:  "timeout numkeys key [key ...] <MIN | MAX> [COUNT count]",
		Summary: "Takes members from the first key that has any, or waits."},
}

// popMembers takes count members, of which z has enough, from one end. Each is
// written with its score, as an array of two if nested.
func popMembers(c *engine.Call, z keyspace.ZSet, count int, highest, nested bool) {
	if count == 0 {
		return
	}
	span := zset.Span{To: z.Len()}.Page(0, count, highest)
	for member, score := range z.Range(span, highest) {
		if nested {
			c.Out.Array(2)
		}
		c.Out.Bulk(member)
		c.Out.Double(score)
	}
	if highest {
		removeSpan(c, z, span, "zpopmax")
	} else {
		removeSpan(c, z, span, "zpopmin")
	}
}

func zpop(highest bool) func(*engine.Call) error {
	return func(c *engine.Call) error {
		count, err := values.ParseOptionalCount(c)
		if err != nil {
			return err
		}
		z, err := c.DB.ZSet(c.Args[1])
		count, nested := min(count, z.Len()), c.Out.RESP3 && len(c.Args) > 2
		if nested {
			c.Out.Array(count)
		} else {
			c.Out.Array(2 * count)
		}
		popMembers(c, z, count, highest, nested)
		return err
	}
}

// firstZSet returns the first of the keys that exists.
func firstZSet(c *engine.Call, keys [][]byte) (z keyspace.ZSet, err error) {
	for i := 0; i < len(keys) && err == nil && !z.Exists(); i++ {
		z, err = c.DB.ZSet(keys[i])
	}
	return z, err
}

func bzpop(highest bool) func(*engine.Call) error {
	return func(c *engine.Call) error {
		keys := c.Args[1 : len(c.Args)-1]
		timeout, err := c.ParseTimeoutSeconds(c.Args[len(c.Args)-1])
		if err != nil {
			return err
		}
		z, err := firstZSet(c, keys)
		if err != nil {
			return err
		}
		if !z.Exists() {
			return c.Block(engine.BlockSpec{Keys: keys, Kind: keyspace.KindZSet, Timeout: timeout})
		}
		c.Out.Array(3)
		c.Out.BulkString(z.Key())
		popMembers(c, z, 1, highest, false)
		return nil
	}
}

// popFirstZSet replies as ZMPOP does, unless none of the keys exists.
func popFirstZSet(c *engine.Call, pop values.MultiPop) (found bool, err error) {
	z, err := firstZSet(c, pop.Keys)
	if !z.Exists() {
		return false, err
	}
	count := int(min(pop.Count, int64(z.Len())))
	c.Out.Array(2)
	c.Out.BulkString(z.Key())
	c.Out.Array(count)
	popMembers(c, z, count, pop.FromEnd, true)
	return true, nil
}

func zmpop(c *engine.Call) error {
	return values.RunMultiPop(c, keyspace.KindZSet, "min", "max", popFirstZSet)
}
