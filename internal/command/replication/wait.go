package replication

import (
	"time"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
)

func (f *Commands) waitCommands() []engine.Command {
	return []engine.Command{
		{Name: "wait", Arity: 3, Flags: engine.Blocking, Run: f.waitForReplicas,
			Syntax: "numreplicas timeout", Summary: "Waits for replicas to have this connection's writes, and returns how many do."},
		{Name: "waitaof", Arity: 4, Flags: engine.Blocking, Run: f.waitaof,
			Syntax: "numlocal numreplicas timeout", Summary: "Waits until this connection's writes are synced to disk."},
	}
}

func (f *Commands) waitForReplicas(c *engine.Call) error {
	if c.Engine.IsReplica() {
		return resp.Error("ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica " +
			"is configured to be writable (which is not the default) writes to replicas are just local and are not propagated.")
	}
	replicas, err := resp.IntArg(c.Args[1])
	if err != nil {
		return err
	}
	timeout, err := c.ParseTimeoutMs(c.Args[2])
	if err != nil {
		return err
	}
	return f.awaitCopies(c, replicas, timeout, (*resp.Writer).Int)
}

func (f *Commands) waitaof(c *engine.Call) error {
	if _, err := resp.IntArgBetween(c.Args[1], 0, 1); err != nil {
		return err
	}
	replicas, err := resp.IntArgAtLeast(c.Args[2], 0, resp.ErrNotPositive)
	if err != nil {
		return err
	}
	timeout, err := c.ParseTimeoutMs(c.Args[3])
	if err != nil {
		return err
	}
	if c.Engine.IsReplica() {
		return resp.Error("ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local and are not propagated.")
	}
	f.host.RequireSync()
	return f.awaitCopies(c, replicas, timeout, func(out *resp.Writer, copies int) {
		out.Array(2)
		out.Int(1)
		out.Int(copies)
	})
}

// awaitCopies waits for all writes so far, which include the session's own.
func (f *Commands) awaitCopies(c *engine.Call, wanted int64, timeout time.Duration, reply func(out *resp.Writer, copies int)) error {
	index := f.host.WriteIndex()
	enough := func() bool { return int64(f.host.CopiesOf(index)) >= wanted }
	count := func(out *resp.Writer) { reply(out, f.host.CopiesOf(index)) }
	if enough() || c.Nested() {
		count(c.Out)
		return nil
	}
	return c.Block(engine.BlockSpec{Timeout: timeout, Until: enough, TimeoutReply: count})
}
