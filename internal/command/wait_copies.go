package command

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
)

var waitCommands = []Command{
	{Name: "wait", Arity: 3, Flags: Blocking, run: waitForReplicas,
		Syntax: "numreplicas timeout", Summary: "Waits for replicas to have this connection's writes, and returns how many do."},
	{Name: "waitaof", Arity: 4, Flags: Blocking, run: waitaof,
		Syntax: "numlocal numreplicas timeout", Summary: "Waits until this connection's writes are synced to disk."},
}

func waitForReplicas(c *Call) error {
	if c.engine.isReplica() {
		return resp.Error("ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica " +
			"is configured to be writable (which is not the default) writes to replicas are just local and are not propagated.")
	}
	replicas, err := parseInt(c.Args[1])
	if err != nil {
		return err
	}
	timeout, err := c.parseTimeoutMs(c.Args[2])
	if err != nil {
		return err
	}
	return c.awaitCopies(replicas, timeout, (*resp.Writer).Int)
}

func waitaof(c *Call) error {
	if _, err := parseIntBetween(c.Args[1], 0, 1); err != nil {
		return err
	}
	replicas, err := parseIntAtLeast(c.Args[2], 0, errNotPositive)
	if err != nil {
		return err
	}
	timeout, err := c.parseTimeoutMs(c.Args[3])
	if err != nil {
		return err
	}
	if c.engine.isReplica() {
		return resp.Error("ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local and are not propagated.")
	}
	c.engine.host.RequireSync()
	return c.awaitCopies(replicas, timeout, func(out *resp.Writer, copies int) {
		out.Array(2)
		out.Int(1)
		out.Int(copies)
	})
}

// A copyWait is a session blocked until enough other members have synced an entry.
type copyWait struct {
	session *Session
	serial  uint64
	index   uint64
	wanted  int64
}

// awaitCopies waits for all writes so far, which include the session's own.
func (c *Call) awaitCopies(wanted int64, timeout time.Duration, reply func(out *resp.Writer, copies int)) error {
	e, s := c.engine, c.session
	index := e.host.WriteIndex()
	count := func(out *resp.Writer) { reply(out, e.host.CopiesOf(index)) }
	if int64(e.host.CopiesOf(index)) >= wanted || c.nested() {
		count(c.Out)
		return nil
	}
	err := c.block(blockSpec{timeout: timeout, timeoutReply: count})
	e.copyWaits = append(e.copyWaits, copyWait{s, s.wait.serial, index, wanted})
	return err
}

// EndCopyWaits answers each WAIT that is satisfied. Call it when peers have been heard.
func (e *Engine) EndCopyWaits() {
	e.copyWaits = slices.DeleteFunc(e.copyWaits, func(w copyWait) bool {
		if w.session.wait.serial == w.serial && int64(e.host.CopiesOf(w.index)) >= w.wanted {
			// A count of copies is true whoever leads, so it need not wait for another commit.
			w.session.usedData = w.session.usedData && w.session.binding() != Free
			w.session.unblock(nil)
		}
		return w.session.wait.serial != w.serial
	})
}
