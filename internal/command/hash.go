package command

import (
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/longdouble"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

var hashCommands = []Command{
	{Name: "hset", Arity: -4, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: hset,
		Syntax: "key field value [field value ...]", Summary: "Sets fields, and counts the new ones."},
	{Name: "hmset", Arity: -4, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: hmset,
		Syntax: "key field value [field value ...]", Summary: "Sets fields."},
	{Name: "hsetnx", Arity: 4, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyInsert), run: hsetnx,
		Syntax: "key field value", Summary: "Sets a field unless it exists."},
	{Name: "hget", Arity: 3, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: hget,
		Syntax: "key field", Summary: "Returns the value of a field."},
	{Name: "hmget", Arity: -3, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: hmget,
		Syntax: "key field [field ...]", Summary: "Returns the values of the named fields."},
	{Name: "hexists", Arity: 3, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO), run: hexists,
		Syntax: "key field", Summary: "Tells whether a field exists."},
	{Name: "hstrlen", Arity: 3, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO), run: hstrlen,
		Syntax: "key field", Summary: "Returns the length of a field's value."},
	{Name: "hlen", Arity: 2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO), run: hlen,
		Syntax: "key", Summary: "Counts the fields."},
	{Name: "hgetall", Arity: 2, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: hgetall,
		Syntax: "key", Summary: "Lists every field with its value."},
	{Name: "hkeys", Arity: 2, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: hkeys,
		Syntax: "key", Summary: "Lists the fields."},
	{Name: "hvals", Arity: 2, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: hvals,
		Syntax: "key", Summary: "Lists the values."},
	{Name: "hdel", Arity: -3, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyDelete), run: hdel,
		Syntax: "key field [field ...]", Summary: "Removes fields."},
	{Name: "hgetdel", Arity: -5, Flags: Write | Fast, Keys: keyAt(1, keyPopped), run: hgetdel,
		Syntax: "key FIELDS numfields field [field ...]", Summary: "Removes fields, and returns the values they had."},
	{Name: "hincrby", Arity: 4, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, keyEdited), run: hincrby,
		Syntax: "key field increment", Summary: "Adds an integer to a field."},
	{Name: "hincrbyfloat", Arity: 4, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, keyEdited), run: hincrbyfloat,
		Syntax: "key field increment", Summary: "Adds a decimal number to a field."},
	{Name: "hrandfield", Arity: -2, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: hrandfield,
		Syntax: "key [count [WITHVALUES]]", Summary: "Picks fields at random."},
	{Name: "hscan", Arity: -3, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: hscan,
		Syntax: "key cursor [MATCH pattern] [COUNT count] [NOVALUES]", Summary: "Walks through the fields, some at a time."},
}

func hset(c *Call) error {
	added, err := c.setFields()
	c.Out.Int(added)
	return err
}

func hmset(c *Call) error {
	_, err := c.setFields()
	c.Out.OK()
	return err
}

func (c *Call) setFields() (added int, err error) {
	pairs := c.Args[2:]
	if len(pairs)%2 != 0 {
		return 0, errArity(c.Command)
	}
	h, err := c.DB.Hash(c.Args[1])
	if err != nil {
		return 0, err
	}
	if !h.Exists() {
		h = c.DB.CreateHash(c.Args[1])
		h.Reserve(pairs)
	}
	for i := 0; i < len(pairs); i += 2 {
		if h.Set(pairs[i], pairs[i+1], keyspace.ClearExpiry) {
			added++
		}
	}
	c.changed(h.Object, config.EventHash, "hset")
	return added, nil
}

// readField looks up the key and the field that a command begins with.
func (c *Call) readField() (h keyspace.Hash, value []byte, found bool, err error) {
	h, err = c.DB.Hash(c.Args[1])
	value, found = h.Get(c.Args[2])
	return h, value, found, err
}

// writeField replaces what readField read, and leaves its expiry alone.
func (c *Call) writeField(h keyspace.Hash, value []byte, event string) {
	if !h.Exists() {
		h = c.DB.CreateHash(c.Args[1])
	}
	h.Set(c.Args[2], value, keyspace.KeepExpiry)
	c.changed(h.Object, config.EventHash, event)
}

func hsetnx(c *Call) error {
	h, _, found, err := c.readField()
	if err == nil && !found {
		c.writeField(h, c.Args[3], "hset")
	}
	c.Out.Flag(!found)
	return err
}

func hincrby(c *Call) error {
	increment, err := parseInt(c.Args[3])
	if err != nil {
		return err
	}
	h, value, found, err := c.readField()
	var n int64
	if found {
		n, err = parseIntOr(value, resp.Error("ERR hash value is not an integer"))
	}
	if err != nil {
		return err
	}
	sum, ok := addInts(n, increment)
	if !ok {
		return errIncrementOverflow
	}
	// The reply has the digits already; a buffer for them would escape to the heap.
	start := c.Out.Mark() + len(":")
	c.Out.Int64(sum)
	c.writeField(h, c.Out.Buf[start:c.Out.Mark()-len("\r\n")], "hincrby")
	return nil
}

func hincrbyfloat(c *Call) error {
	increment, ok := longdouble.Parse(c.Args[3])
	if !ok {
		return errNotFloat
	}
	if increment.IsInf() {
		return resp.Error("ERR value is NaN or Infinity")
	}
	h, value, found, err := c.readField()
	if err != nil {
		return err
	}
	var sum longdouble.Float
	if found {
		if sum, ok = longdouble.Parse(value); !ok {
			return resp.Error("ERR hash value is not a float")
		}
	}
	if sum = sum.Add(increment); sum.IsInf() {
		return errIncrementNotFinite
	}
	value = sum.Append(nil)
	c.writeField(h, value, "hincrbyfloat")
	c.Out.Bulk(value)
	return nil
}

// writeValue replies with a field's value or a null, and reports which.
func (c *Call) writeValue(h keyspace.Hash, field []byte) bool {
	value, found := h.Get(field)
	if found {
		c.Out.Bulk(value)
	} else {
		c.Out.Null()
	}
	return found
}

func hget(c *Call) error {
	h, err := c.DB.Hash(c.Args[1])
	c.writeValue(h, c.Args[2])
	return err
}

func hmget(c *Call) error {
	h, err := c.DB.Hash(c.Args[1])
	c.Out.Array(len(c.Args) - 2)
	for _, field := range c.Args[2:] {
		c.writeValue(h, field)
	}
	return err
}

func hexists(c *Call) error {
	_, _, found, err := c.readField()
	c.Out.Flag(found)
	return err
}

func hstrlen(c *Call) error {
	_, value, _, err := c.readField()
	c.Out.Int(len(value))
	return err
}

func hlen(c *Call) error {
	h, err := c.DB.Hash(c.Args[1])
	c.Out.Int(h.Len())
	return err
}

// hashParts says what a listing shows.
type hashParts struct{ fields, values bool }

func hgetall(c *Call) error { return c.listHash(hashParts{fields: true, values: true}) }
func hkeys(c *Call) error   { return c.listHash(hashParts{fields: true}) }
func hvals(c *Call) error   { return c.listHash(hashParts{values: true}) }

func (c *Call) listHash(with hashParts) error {
	h, err := c.DB.Hash(c.Args[1])
	all := h.Unexpired()
	if with.fields && with.values {
		c.Out.Map(all.Len())
	} else {
		c.Out.Array(all.Len())
	}
	for i := range all.Len() {
		field, value := all.At(i)
		if with.fields {
			c.Out.Bulk(field)
		}
		if with.values {
			c.Out.Bulk(value)
		}
	}
	return err
}

func hdel(c *Call) error {
	h, err := c.DB.Hash(c.Args[1])
	removed := countSuccesses(c.Args[2:], h.DeleteField)
	if removed > 0 {
		c.shrank(h.Object, h.Len(), config.EventHash, "hdel")
	}
	c.Out.Int(removed)
	return err
}

func hgetdel(c *Call) error {
	h, fields, err := c.hashAndFields()
	if err != nil {
		return err
	}
	c.Out.Array(len(fields))
	take := func(field []byte) bool { return c.writeValue(h, field) && h.DeleteField(field) }
	if countSuccesses(fields, take) > 0 {
		c.shrank(h.Object, h.Len(), config.EventHash, "hdel")
	}
	return nil
}

// hashAndFields reads "key FIELDS numfields field ...".
func (c *Call) hashAndFields() (keyspace.Hash, [][]byte, error) {
	h, err := c.DB.Hash(c.Args[1])
	if err != nil {
		return h, nil, err
	}
	if !is(c.Args[2], "fields") {
		return h, nil, resp.Error("ERR Mandatory argument FIELDS is missing or not at the right position")
	}
	fields := c.Args[4:]
	n, err := parseIntAtLeast(c.Args[3], 1, resp.Error("ERR Number of fields must be a positive integer"))
	if err == nil && n != int64(len(fields)) {
		err = resp.Error("ERR The `numfields` parameter must match the number of arguments")
	}
	return h, fields, err
}

func hrandfield(c *Call) error {
	s, err := c.parseSample("withvalues")
	if err != nil {
		return err
	}
	h, err := c.DB.Hash(c.Args[1])
	if err != nil {
		return err
	}
	all := h.Unexpired()
	return c.writeSample(s, all.Len(), func(i int) {
		field, value := all.At(i)
		if s.paired {
			c.startPair()
		}
		if c.Out.Bulk(field); s.paired {
			c.Out.Bulk(value)
		}
	})
}

func hscan(c *Call) error {
	return c.scanMembers(keyspace.KindHash, func(o *keyspace.Object, s *memberScan) uint64 {
		h := o.AsHash()
		return h.Scan(s.cursor, s.count, func(field, value []byte) {
			if !h.Expired(field) && s.offer(field) && !s.noValues {
				s.write(value)
			}
		})
	})
}
