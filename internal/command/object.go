package command

import (
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

var objectCommands = []Command{
	{Name: "object", Arity: -2, Summary: "Describes how a key is held.", Subcommands: []Command{
		{Name: "encoding", Arity: 3, Flags: ReadOnly, Keys: keyAt(2, KeyRO), run: describeObject(objectEncoding),
			Syntax: "key", Summary: "Gives Redis's name for the nearest thing to the value's layout."},
		{Name: "freq", Arity: 3, Flags: ReadOnly, Keys: keyAt(2, KeyRO), run: describeObject(objectFreq),
			Syntax: "key", Summary: "Fails, as in a Redis that evicts nothing."},
		{Name: "idletime", Arity: 3, Flags: ReadOnly, Keys: keyAt(2, KeyRO), run: describeObject(objectIdleTime),
			Syntax: "key", Summary: "Tells how many seconds ago a key was last used."},
		{Name: "refcount", Arity: 3, Flags: ReadOnly, Keys: keyAt(2, KeyRO), run: describeObject(objectRefCount),
			Syntax: "key", Summary: "Answers 1, since keys never share a value."},
		helpSubcommand,
	}},
}

var memoryCommands = []Command{
	{Name: "memory", Arity: -2, Summary: "Describes the use of memory.", Subcommands: []Command{
		{Name: "usage", Arity: -3, Flags: ReadOnly, Keys: keyAt(2, KeyRO), run: memoryUsage,
			Syntax: "key [SAMPLES count]", Summary: "Estimates the bytes that a key takes in memory."},
		helpSubcommand,
	}},
}

// describeObject makes a subcommand that answers null for a missing key, and
// does not count as a use of one that exists.
func describeObject(describe func(*Call, *keyspace.Object) error) func(*Call) error {
	return func(c *Call) error {
		if o := c.DB.Peek(c.Args[2]); o.Exists() {
			return describe(c, o)
		}
		c.Out.Null()
		return nil
	}
}

func objectEncoding(c *Call, o *keyspace.Object) error {
	c.Out.BulkString(o.Encoding())
	return nil
}

func objectFreq(*Call, *keyspace.Object) error {
	return resp.Error("ERR An LFU maxmemory policy is not selected, access frequency not tracked. " +
		"Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust.")
}

func objectIdleTime(c *Call, o *keyspace.Object) error {
	c.Out.Int64(o.IdleSeconds())
	return nil
}

func objectRefCount(c *Call, _ *keyspace.Object) error {
	c.Out.Int(1)
	return nil
}

// memoryUsage only checks SAMPLES, since every value keeps count of its size.
func memoryUsage(c *Call) error {
	for options := c.Args[3:]; len(options) > 0; options = options[2:] {
		if len(options) < 2 || !is(options[0], "samples") {
			return errSyntax
		}
		samples, err := parseInt(options[1])
		if err != nil {
			return err
		}
		if samples < 0 {
			return errSyntax
		}
	}
	if o := c.DB.Peek(c.Args[2]); o.Exists() {
		c.Out.Int(o.Memory())
	} else {
		c.Out.Null()
	}
	return nil
}
