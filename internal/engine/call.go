package engine

import (
	"log/slog"

	"github.com/millrace/millrace/internal/config"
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
	Config  *config.Config
	Origin  Origin
	// ReplyLimit is the length of Out that a read may not pass. The commands
	// of a transaction share one.
	ReplyLimit int

	// Only the commands about connections and the server use these two. Those on
	// data need nothing but the Call's methods, which test/layout checks.
	Engine  *Engine
	Session *Session
}

// An Origin says why a command is running.
type Origin uint8

// The origins.
const (
	FromClient   Origin = iota
	AfterFetch          // again, now that its cold blocks and values are in
	AfterWakeUp         // again, while it is blocked on keys
	AfterCatchUp        // again, after Call.CatchUp
	InTransaction
	InScript
	InReplay // Redis has run it already
)

// Nested reports whether the call is part of a transaction or script, where nothing waits.
func (c *Call) Nested() bool { return c.Origin >= InTransaction }

// Keyspace returns all of the shard's data.
func (c *Call) Keyspace() *keyspace.Keyspace { return c.Engine.keyspace }

// Log returns the server's log.
func (c *Call) Log() *slog.Logger { return c.Engine.Log }

// CanSendInPieces reports whether the call may use SendInPieces.
func (c *Call) CanSendInPieces() bool { return !c.Nested() && c.Session.Replies == ReplyOn }

// SendInPieces continues the reply with what source produces. The command may
// write more after it. The session runs no other command until it is all sent.
func (c *Call) SendInPieces(source Source) {
	c.Session.Sections = append(c.Session.Sections, Section{c.Out.Mark(), source})
}

// InsertBefore runs write, which inserts bytes ahead of all the reply's pieces, and moves those along.
func (c *Call) InsertBefore(write func()) {
	before := c.Out.Mark()
	write()
	for i := range c.Session.Sections {
		c.Session.Sections[i].Offset += c.Out.Mark() - before
	}
}

// ReadAccess returns how a command that may write counts a key that it only reads.
func (c *Call) ReadAccess() keyspace.Access {
	if c.Session.NoTouch {
		return keyspace.CountHits | keyspace.NoTouch
	}
	return keyspace.CountHits
}

// MayWrite reports whether a command that reads may also store what it has worked out.
func (c *Call) MayWrite() bool {
	return c.Session.replays || c.Engine.MayWrite() && c.CheckRoom() == nil
}

// ExpiredUpTo returns the latest expiry that deletes at once, instead of being set.
func (c *Call) ExpiredUpTo() int64 {
	if c.Session.replays {
		return 0
	}
	return c.Now
}
