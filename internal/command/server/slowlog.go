package server

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
)

const defaultSlowlogCount = 10

func slowlogGet(c *engine.Call) error {
	entries, count := c.Engine.Slowlog.Entries, int64(defaultSlowlogCount)
	if len(c.Args) > 3 {
		return engine.ErrSubcommandSyntax(c)
	}
	if len(c.Args) == 3 {
		var err error
		if count, err = resp.IntArgAtLeast(c.Args[2], -1, resp.Error("ERR count should be greater than or equal to -1")); err != nil {
			return err
		}
	}
	if count >= 0 && count < int64(len(entries)) {
		entries = entries[len(entries)-int(count):]
	}
	c.Out.Array(len(entries))
	for _, entry := range slices.Backward(entries) {
		c.Out.Array(6)
		c.Out.Int64(entry.ID)
		c.Out.Int64(int64(entry.At / time.Second))
		c.Out.Int64(entry.Took.Microseconds())
		c.Out.Strings(entry.Args)
		c.Out.BulkString(entry.Addr)
		c.Out.BulkString(entry.ClientName)
	}
	return nil
}

func slowlogLen(c *engine.Call) error {
	c.Out.Int(len(c.Engine.Slowlog.Entries))
	return nil
}

func slowlogReset(c *engine.Call) error {
	c.Engine.Slowlog.Entries = nil
	c.Out.OK()
	return nil
}
