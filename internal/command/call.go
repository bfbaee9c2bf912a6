package command

import (
	"slices"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// A Call is one run of a command. The command writes its reply to Out, or
// returns an error, which replaces whatever it wrote.
type Call struct {
	// Args begins with the command's name. The bytes are valid only until the
	// command returns.
	Args    [][]byte
	Command *Command
	Out     *resp.Writer
	DB      *keyspace.DB
	Now     int64 // Unix ms; the same throughout a transaction or script

	engine  *Engine
	session *Session
	origin  origin
	// replyLimit is the length of Out that a read may not pass. The commands
	// of a transaction share one.
	replyLimit int
}

// An origin says why a command is running.
type origin uint8

const (
	fromClient  origin = iota
	afterFetch         // again, now that its cold blocks are in
	afterWakeUp        // again, while it is blocked on keys
	inTransaction
	inScript
	inReplay // Redis has run it already
)

// nested reports whether the call is part of a transaction or script, where
// nothing waits.
func (c *Call) nested() bool { return c.origin >= inTransaction }

// canSendInPieces reports whether the call may use sendInPieces.
func (c *Call) canSendInPieces() bool { return !c.nested() && c.session.replies == replyOn }

// sendInPieces continues the reply with what source produces. The command may
// write more after it. The session runs no other command until it is all sent.
func (c *Call) sendInPieces(source Source) {
	c.session.Sections = append(c.session.Sections, Section{c.Out.Mark(), source})
}

// atomically runs work, whose effects will enter the log as one.
func (c *Call) atomically(work func()) {
	e := c.engine
	if e.atomic != nil {
		work()
		return
	}
	e.atomic = c.session
	e.keyspace.HoldEffects()
	if work(); e.scripting.run.abandoned {
		return
	}
	e.keyspace.ReleaseEffects()
	e.atomic = nil
}

// mayReplyAtLength is false of the writes that return none of the data.
func (c *Command) mayReplyAtLength() bool {
	return !c.has(Write) || slices.ContainsFunc(c.Keys, func(k KeySpec) bool { return k.Flags&KeyAccess != 0 })
}

// runNested runs a command of c's transaction or script, using inner's memory.
// It returns the error that the caller is to report, if any.
func (c *Call) runNested(inner *Call, from origin, command *Command, args [][]byte, out *resp.Writer) error {
	if command.has(Write) {
		if err := c.engine.checkNestedWrite(args); err != nil {
			return err
		}
	}
	if out == c.Out && out.Mark() > c.replyLimit && command.mayReplyAtLength() {
		return errReplyTooBig
	}
	*inner = Call{
		Args: args, Command: command, Out: out, Now: c.Now,
		engine: c.engine, session: c.session, origin: from, replyLimit: c.replyLimit,
	}
	if out != c.Out {
		inner.replyLimit = out.Mark() + c.engine.config.MaxReplySize
	}
	return c.engine.invoke(inner)
}
