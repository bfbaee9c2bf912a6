package command

import (
	"bytes"

	"slices"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

var setCommands = []Command{
	{Name: "sadd", Arity: -3, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyInsert), run: sadd,
		Syntax: "key member [member ...]", Summary: "Adds members."},
	{Name: "srem", Arity: -3, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyDelete), run: srem,
		Syntax: "key member [member ...]", Summary: "Removes members."},
	{Name: "smove", Arity: 4, Flags: Write | Fast, Keys: slices.Concat(keyAt(1, keyPopped), keyAt(2, KeyRW|KeyInsert)), run: smove,
		Syntax: "source destination member", Summary: "Takes a member from one set to another."},
	{Name: "spop", Arity: -2, Flags: Write | Fast, Keys: keyAt(1, keyPopped), run: spop,
		Syntax: "key [count]", Summary: "Removes and returns members picked at random."},
	{Name: "scard", Arity: 2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO), run: scard,
		Syntax: "key", Summary: "Counts the members."},
	{Name: "sismember", Arity: 3, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO), run: sismember,
		Syntax: "key member", Summary: "Tells whether a member is present."},
	{Name: "smismember", Arity: -3, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: smismember,
		Syntax: "key member [member ...]", Summary: "Tells for each member whether it is present."},
	{Name: "smembers", Arity: 2, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: smembers,
		Syntax: "key", Summary: "Lists the members."},
	{Name: "srandmember", Arity: -2, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: srandmember,
		Syntax: "key [count]", Summary: "Picks members at random."},
	{Name: "sscan", Arity: -3, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: sscan,
		Syntax: "key cursor [MATCH pattern] [COUNT count]", Summary: "Walks through the members, some at a time."},
	{Name: "sunion", Arity: -2, Flags: ReadOnly, Keys: keysFrom(1, -1, 1, KeyRO|KeyAccess), run: listSets(union),
		Syntax: "key [key ...]", Summary: "Lists the members that are in any of the sets."},
	{Name: "sunionstore", Arity: -3, Flags: Write | DenyOOM, Keys: slices.Concat(keyAt(1, KeyOW|KeyUpdate), keysFrom(2, -1, 1, KeyRO|KeyAccess)), run: storeSets(union),
		Syntax: "destination key [key ...]", Summary: "Stores the members that are in any of the sets."},
	{Name: "sinter", Arity: -2, Flags: ReadOnly, Keys: keysFrom(1, -1, 1, KeyRO|KeyAccess), run: listSets(intersection),
		Syntax: "key [key ...]", Summary: "Lists the members that are in all of the sets."},
	{Name: "sinterstore", Arity: -3, Flags: Write | DenyOOM, Keys: slices.Concat(keyAt(1, KeyOW|KeyUpdate), keysFrom(2, -1, 1, KeyRO|KeyAccess)), run: storeSets(intersection),
		Syntax: "destination key [key ...]", Summary: "Stores the members that are in all of the sets."},
	{Name: "sdiff", Arity: -2, Flags: ReadOnly, Keys: keysFrom(1, -1, 1, KeyRO|KeyAccess), run: listSets(difference),
		Syntax: "key [key ...]", Summary: "Lists the members that are in the first of the sets and no other."},
	{Name: "sdiffstore", Arity: -3, Flags: Write | DenyOOM, Keys: slices.Concat(keyAt(1, KeyOW|KeyUpdate), keysFrom(2, -1, 1, KeyRO|KeyAccess)), run: storeSets(difference),
		Syntax: "destination key [key ...]", Summary: "Stores the members that are in the first of the sets and no other."},
	{Name: "sintercard", Arity: -3, Flags: ReadOnly, Keys: countedKeys(1, KeyRO|KeyAccess), run: sintercard,
		Syntax: "numkeys key [key ...] [LIMIT limit]", Summary: "Counts the members that are in all of the sets."},
}

func sadd(c *Call) error {
	s, err := c.DB.Set(c.Args[1])
	if err == nil {
		c.Out.Int(c.addMembers(s, c.Args[1], c.Args[2:]))
	}
	return err
}

// addMembers adds to s, which was looked up at key, and counts the new ones.
func (c *Call) addMembers(s keyspace.Set, key []byte, members [][]byte) int {
	if !s.Exists() {
		s = c.DB.CreateSet(key)
	}
	added := countSuccesses(members, s.Add)
	if added > 0 {
		c.changed(s.Object, config.EventSet, "sadd")
	}
	return added
}

func srem(c *Call) error {
	s, err := c.DB.Set(c.Args[1])
	removed := countSuccesses(c.Args[2:], s.Remove)
	if removed > 0 {
		c.shrank(s.Object, s.Len(), config.EventSet, "srem")
	}
	c.Out.Int(removed)
	return err
}

func smove(c *Call) error {
	source, err := c.DB.Set(c.Args[1])
	if !source.Exists() {
		c.Out.Int(0)
		return err
	}
	destination, err := c.DB.Set(c.Args[2])
	if err != nil {
		return err
	}
	c.Out.Flag(source.Has(c.Args[3]))
	if source.Object != destination.Object && source.Remove(c.Args[3]) {
		c.shrank(source.Object, source.Len(), config.EventSet, "srem")
		c.addMembers(destination, c.Args[2], c.Args[3:])
	}
	return nil
}

func spop(c *Call) error {
	count, err := c.parseOptionalCount()
	if err != nil {
		return err
	}
	s, err := c.DB.Set(c.Args[1])
	if count = min(count, s.Len()); len(c.Args) > 2 {
		c.Out.Set(count)
	} else if count == 0 {
		c.Out.Null()
	}
	if count == 0 {
		return err
	}
	left := s.Len() - count
	if left == 0 { // deleting the key is effect enough
		for member := range s.All() {
			c.Out.Bulk(member)
		}
	}
	if left > 0 && s.Object.Memory() > c.engine.roomToWrite() {
		if err := c.popIfTheyFit(s, count); err != nil {
			return err
		}
	}
	for left > 0 && s.Len() > left {
		member := s.At(randomIndex(s.Len()))
		c.Out.Bulk(member)
		s.Remove(member)
	}
	c.shrank(s.Object, left, config.EventSet, "spop")
	return nil
}

// popIfTheyFit chooses all the members before it removes any.
func (c *Call) popIfTheyFit(s keyspace.Set, count int) error {
	var picks []scoredMember
	for i := range distinctIndexes(count, s.Len()) {
		picks = append(picks, scoredMember{member: bytes.Clone(s.At(i))})
	}
	if err := c.engine.checkMembersFit(picks); err != nil {
		return err
	}
	for _, pick := range picks {
		c.Out.Bulk(pick.member)
		s.Remove(pick.member)
	}
	return nil
}

func scard(c *Call) error {
	s, err := c.DB.Set(c.Args[1])
	c.Out.Int(s.Len())
	return err
}

func sismember(c *Call) error {
	s, err := c.DB.Set(c.Args[1])
	c.Out.Flag(s.Has(c.Args[2]))
	return err
}

func smismember(c *Call) error {
	s, err := c.DB.Set(c.Args[1])
	c.Out.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		c.Out.Flag(s.Has(member))
	}
	return err
}

func smembers(c *Call) error {
	s, err := c.DB.Set(c.Args[1])
	c.Out.Set(s.Len())
	for i := range s.Len() {
		c.Out.Bulk(s.At(i))
	}
	return err
}

func srandmember(c *Call) error {
	picks, err := c.parseSample("")
	if err != nil {
		return err
	}
	s, err := c.DB.Set(c.Args[1])
	if err != nil {
		return err
	}
	return c.writeSample(picks, s.Len(), func(i int) { c.Out.Bulk(s.At(i)) })
}

func sscan(c *Call) error {
	return c.scanMembers(keyspace.KindSet, func(o *keyspace.Object, s *memberScan) uint64 {
		return o.AsSet().Scan(s.cursor, s.count, func(member []byte) { s.offer(member) })
	})
}

// combineSets looks up plain sets and combines them.
func (c *Call) combineSets(op setOperation, keys [][]byte) ([]scoredMember, error) {
	operands, err := c.lookUpOperands(keys, keyspace.KindSet)
	if err != nil {
		return nil, err
	}
	return op.apply(operands, aggregateSum), nil
}

func listSets(op setOperation) func(*Call) error {
	return func(c *Call) error {
		result, err := c.combineSets(op, c.Args[1:])
		c.Out.Set(len(result))
		for _, m := range result {
			c.Out.Bulk(m.member)
		}
		return err
	}
}

func storeSets(op setOperation) func(*Call) error {
	return func(c *Call) error {
		result, err := c.combineSets(op, c.Args[2:])
		if err == nil {
			err = c.engine.checkMembersFit(result)
		}
		if err != nil {
			return err
		}
		if len(result) == 0 {
			c.clearDestination(c.Args[1])
			return nil
		}
		s := c.DB.CreateSet(c.Args[1])
		for _, m := range result {
			s.AddAbsent(m.member)
		}
		c.changed(s.Object, config.EventSet, c.Command.Name)
		c.Out.Int(s.Len())
		return nil
	}
}

func sintercard(c *Call) error {
	n, err := parseIntAtLeast(c.Args[1], 1, errNumKeys)
	if err != nil {
		return err
	}
	if n > int64(len(c.Args)-2) {
		return resp.Error("ERR Number of keys can't be greater than number of args")
	}
	limit, err := parseIntersectionLimit(c.Args[2+n:])
	if err != nil {
		return err
	}
	operands, err := c.lookUpOperands(c.Args[2:2+n], keyspace.KindSet)
	if err == nil {
		c.Out.Int(countCommon(operands, limit))
	}
	return err
}
