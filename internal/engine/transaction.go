package engine

import (
	"strings"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/system/memory"
)

const transactionFlags = NoScript | Loading | Stale | Fast | AllowBusy

// Transactions is the one family that is part of the engine, since it changes how requests are dispatched.
var Transactions = Family{Group: "transactions", Category: acl.Transaction, Commands: []Command{
	{Name: "multi", Arity: 1, Flags: transactionFlags | Immediate, Run: multi,
		Summary: "Starts queueing commands for a transaction."},
	{Name: "exec", Arity: 1, Flags: NoScript | Loading | Stale | SkipSlowlog | Immediate, Run: exec,
		Summary: "Runs the queued commands as one, also across a crash."},
	{Name: "discard", Arity: 1, Flags: transactionFlags | Immediate, Run: discard,
		Summary: "Drops the queued commands."},
	{Name: "watch", Arity: -2, Flags: transactionFlags | Immediate, Keys: KeysFrom(1, -1, 1, KeyRO), Run: watch,
		Syntax: "key [key ...]", Summary: "Makes the next transaction depend on keys staying unchanged."},
	{Name: "unwatch", Arity: 1, Flags: transactionFlags, Run: unwatch,
		Summary: "Stops watching keys."},
}}

// queuedArgBytes is what an argument of a queued command costs beside its bytes.
const queuedArgBytes = 24

// maxIdleTransaction is the most memory that a session keeps for its next one.
const maxIdleTransaction = 64 << 10

// A transaction is a session's MULTI and WATCH state.
type transaction struct {
	open   bool
	doomed bool // a command was refused
	queue  []queuedCommand
	flags  Flags // of all the queued commands
	bytes  int

	watched []keyName
	broken  bool // a watched key has changed
}

type queuedCommand struct {
	command *Command
	savedArgs
}

// InTransaction reports whether the session is between MULTI and EXEC.
func (s *Session) InTransaction() bool { return s.transaction.open }

// effectiveFlags returns the command's flags, with those of the commands that it runs.
func (s *Session) effectiveFlags(command *Command) Flags {
	if s.transaction.open && command.Name == "exec" {
		return command.Flags | s.transaction.flags
	}
	return command.Flags
}

func (s *Session) enqueue(command *Command, args [][]byte) error {
	t := &s.transaction
	t.bytes += resp.ArgsSize(args) + queuedArgBytes*(len(args)+2)
	if t.bytes > s.engine.Config.MaxCommandSize {
		t.queue = nil
		return s.reject(command, resp.Error("ERR the transaction is larger than 'max-command-size'"))
	}
	if t.bytes > SmallBytes && !t.doomed && memory.Copies*t.bytes-int(s.charged.input) > s.Room() {
		s.engine.NoteShortage("refusing a large transaction; raise memory-budget or the container's limit")
		t.queue = nil
		return s.reject(command, ErrNoRoomForRequest)
	}
	if !t.doomed {
		if n := len(t.queue); n < cap(t.queue) {
			t.queue = t.queue[:n+1] // with the buffers of an earlier transaction
		} else {
			t.queue = append(t.queue, queuedCommand{})
		}
		queued := &t.queue[len(t.queue)-1]
		queued.command = command
		queued.set(args)
		t.flags |= command.Flags
	}
	s.Out.Simple("QUEUED")
	return nil
}

func (s *Session) endTransaction() {
	s.stopWatching()
	t := &s.transaction
	if t.bytes > maxIdleTransaction {
		t.queue = nil
	}
	*t = transaction{queue: t.queue[:0], watched: t.watched}
}

func (s *Session) abortTransaction(cause error) error {
	s.endTransaction()
	return resp.Error("EXECABORT Transaction discarded because of: " + strings.TrimPrefix(resp.ErrorText(cause), "ERR "))
}

func multi(c *Call) error {
	if c.Session.transaction.open {
		return resp.Error("ERR MULTI calls can not be nested")
	}
	c.Session.transaction.open = true
	c.Out.OK()
	return nil
}

func discard(c *Call) error {
	if !c.Session.transaction.open {
		return resp.Error("ERR DISCARD without MULTI")
	}
	c.Session.endTransaction()
	c.Out.OK()
	return nil
}

func exec(c *Call) error {
	e, s, t := c.Engine, c.Session, &c.Session.transaction
	if !t.open {
		return resp.Error("ERR EXEC without MULTI")
	}
	if !t.doomed && !t.broken {
		if err := c.prefetchQueued(t.queue); err != nil {
			return err
		}
	}
	defer s.endTransaction()
	for _, name := range t.watched {
		e.keyspace.DB(name.db).PeekString(name.key) // expiring breaks the watch
	}
	switch {
	case t.doomed:
		return resp.Error("EXECABORT Transaction discarded because of previous errors.")
	case t.broken:
		c.Out.NullArray()
		return nil
	}
	s.stopWatching()
	c.Out.Array(len(t.queue))
	c.Atomically(func() {
		for _, queued := range t.queue {
			err := s.Authorize(queued.command, queued.args, InTransaction) // the rules may have changed
			if err == nil {
				err = c.RunNested(&e.atomic.inner, InTransaction, queued.command, queued.args, c.Out)
			}
			if err != nil {
				e.WriteError(c.Out, err)
			}
		}
	})
	return nil
}
