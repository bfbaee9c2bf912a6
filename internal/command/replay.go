package command

import (
	"errors"
	"fmt"
	"math"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// ErrUnsupported is in the error for a replayed command that Millrace lacks.
var ErrUnsupported = errors.New("Millrace does not support this command")

// A Replayer runs commands that Redis has run already, from its log or as its
// replica, so that they leave the state that they left there. Nothing is refused
// for want of room, nothing waits, and nothing expires: Redis sends its own deletions.
type Replayer struct {
	session Session
}

// NewReplayer returns a replayer that begins in the database db.
func (e *Engine) NewReplayer(db int) *Replayer {
	return &Replayer{Session{engine: e, db: db, user: &acl.User{Unrestricted: true}, replays: true}}
}

// DB returns the database that is selected.
func (r *Replayer) DB() int { return r.session.db }

// Check reports whether Run knows a command. It changes nothing.
func (r *Replayer) Check(args [][]byte) error {
	_, err := r.resolve(args)
	return err
}

// resolve returns no command for those that leave the data alone.
func (r *Replayer) resolve(args [][]byte) (*Command, error) {
	s := &r.session
	command, err := s.engine.table.resolve(args, s.lastCommand)
	switch {
	case err == nil && (command.has(Write|MayWrite) || command.Name == "select" || command.managesScripts()):
		s.lastCommand = command
		return command, nil
	case is(args[0], "ping"), is(args[0], "replconf"), is(args[0], "script"):
		return nil, nil
	}
	return nil, describeReplayed(args, ErrUnsupported)
}

// Run runs one command. Finish must follow the last of a series.
func (r *Replayer) Run(args [][]byte) error {
	command, err := r.resolve(args)
	if command == nil {
		return err
	}
	switch {
	case command.managesScripts():
		r.manageScripts(args)
	case command.Name == "eval" || command.Name == "evalsha":
		err = r.runScript(args)
	default:
		r.session.Out.Truncate(0)
		err = r.call(command, args, inReplay, &r.session.Out)
	}
	// Redis logs idempotent IDs whose entries are deleted, and refuses them as it loads.
	if err != nil && command.Name != "xidmprecord" {
		return describeReplayed(args, err)
	}
	return nil
}

func (r *Replayer) call(command *Command, args [][]byte, from origin, out *resp.Writer) error {
	s, e := &r.session, r.session.engine
	s.call = Call{
		Args: args, Command: command, Out: out, DB: e.keyspace.DB(s.db), Now: e.unixTime().Milliseconds(),
		engine: e, session: s, origin: from, replyLimit: math.MaxInt,
	}
	e.keyspace.BeginCommand(0, keyspace.NoTouch)
	return s.call.runGuarded()
}

// Finish tells waiting and tracking clients of what has changed.
func (r *Replayer) Finish() {
	r.session.engine.broadcastChanges()
	r.session.engine.serveWaiters()
}

func describeReplayed(args [][]byte, err error) error {
	return fmt.Errorf("%.100q: %w", args[:min(len(args), 2)], err)
}

// expiredUpTo returns the latest expiry that deletes at once, instead of being set.
func (c *Call) expiredUpTo() int64 {
	if c.session.replays {
		return 0
	}
	return c.Now
}

// replayIdempotency takes Redis's word on whether an add was a repeat: it gives
// only a first add an ID. That ID also tells Redis's time, for forgetting old ones.
func (o *addOptions) replayIdempotency(s keyspace.Stream, now int64) (repeated bool) {
	if o.choice != givenID {
		s.CountDuplicate()
		return true
	}
	if due, then := s.NextExpiry(), min(int64(o.id.Ms), now); due != 0 && due < then {
		s.Expire(then)
	}
	return false
}
