package command

import (
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/zset"
)

var zsetPopCommands = []Command{
	{Name: "zpopmin", Arity: -2, Flags: Write | Fast, Keys: keyAt(1, keyPopped), run: zpop(lowestFirst),
		Syntax: "key [count]", Summary: "Takes the lowest members."},
	{Name: "zpopmax", Arity: -2, Flags: Write | Fast, Keys: keyAt(1, keyPopped), run: zpop(highestFirst),
		Syntax: "key [count]", Summary: "Takes the highest members."},
	{Name: "bzpopmin", Arity: -3, Flags: Write | Blocking | Fast, Keys: keysFrom(1, -2, 1, keyPopped), run: bzpop(lowestFirst),
		Syntax: "key [key ...] timeout", Summary: "Takes the lowest member of the first key that has one, or waits."},
	{Name: "bzpopmax", Arity: -3, Flags: Write | Blocking | Fast, Keys: keysFrom(1, -2, 1, keyPopped), run: bzpop(highestFirst),
		Syntax: "key [key ...] timeout", Summary: "Takes the highest member of the first key that has one, or waits."},
	{Name: "zmpop", Arity: -4, Flags: Write, Keys: countedKeys(1, keyPopped), run: zmpop,
		Syntax: "numkeys key [key ...] <MIN | MAX> [COUNT count]", Summary: "Takes members from the first key that has any."},
	{Name: "bzmpop", Arity: -5, Flags: Write | Blocking, Keys: countedKeys(2, keyPopped), run: zmpop,
		Syntax:  "timeout numkeys key [key ...] <MIN | MAX> [COUNT count]",
		Summary: "Takes members from the first key that has any, or waits."},
}

// popMembers takes count members, of which z has enough, from one end. Each is
// written with its score, as an array of two if nested.
func (c *Call) popMembers(z keyspace.ZSet, count int, highest, nested bool) {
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
		c.removeSpan(z, span, "zpopmax")
	} else {
		c.removeSpan(z, span, "zpopmin")
	}
}

func zpop(highest bool) func(*Call) error {
	return func(c *Call) error {
		count, err := c.parseOptionalCount()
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
		c.popMembers(z, count, highest, nested)
		return err
	}
}

// firstZSet returns the first of the keys that exists.
func (c *Call) firstZSet(keys [][]byte) (z keyspace.ZSet, err error) {
	for i := 0; i < len(keys) && err == nil && !z.Exists(); i++ {
		z, err = c.DB.ZSet(keys[i])
	}
	return z, err
}

func bzpop(highest bool) func(*Call) error {
	return func(c *Call) error {
		keys := c.Args[1 : len(c.Args)-1]
		timeout, err := c.parseTimeoutSeconds(c.Args[len(c.Args)-1])
		if err != nil {
			return err
		}
		z, err := c.firstZSet(keys)
		if err != nil {
			return err
		}
		if !z.Exists() {
			return c.block(blockSpec{keys: keys, kind: keyspace.KindZSet, timeout: timeout})
		}
		c.Out.Array(3)
		c.Out.BulkString(z.Key())
		c.popMembers(z, 1, highest, false)
		return nil
	}
}

// popFirstZSet replies as ZMPOP does, unless none of the keys exists.
func (c *Call) popFirstZSet(pop multiPop) (found bool, err error) {
	z, err := c.firstZSet(pop.keys)
	if !z.Exists() {
		return false, err
	}
	count := int(min(pop.count, int64(z.Len())))
	c.Out.Array(2)
	c.Out.BulkString(z.Key())
	c.Out.Array(count)
	c.popMembers(z, count, pop.fromEnd, true)
	return true, nil
}

func zmpop(c *Call) error {
	return c.multiPop(keyspace.KindZSet, "min", "max", (*Call).popFirstZSet)
}
