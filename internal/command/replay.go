package command

import (
	"github.com/millrace/millrace/internal/command/scripting"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
)

// A Replayer runs commands that Redis has run already, from its log or as its
// replica, so that they leave the state that they left there.
type Replayer struct {
	engine  *Engine
	session *engine.Session
}

// NewReplayer returns a replayer that begins in the database db.
func (e *Engine) NewReplayer(db int) *Replayer { return &Replayer{e, e.NewReplaySession(db)} }

// DB returns the database that is selected.
func (r *Replayer) DB() int { return r.session.DB }

// Check reports whether Run knows a command. It changes nothing.
func (r *Replayer) Check(args [][]byte) error {
	_, err := r.resolve(args)
	return err
}

// resolve returns no command for those that leave the data alone.
func (r *Replayer) resolve(args [][]byte) (*engine.Command, error) {
	command, err := r.session.Resolve(args)
	switch {
	case err == nil && (command.Has(engine.Write|engine.MayWrite) || command.Name == "select" || scripting.Replays(command)):
		return command, nil
	case resp.Is(args[0], "ping"), resp.Is(args[0], "replconf"), resp.Is(args[0], "script"):
		return nil, nil
	}
	return nil, engine.ErrInReplay(args, engine.ErrUnsupported)
}

// Run runs one command. Finish must follow the last of a series.
func (r *Replayer) Run(args [][]byte) error {
	command, err := r.resolve(args)
	if command == nil {
		return err
	}
	r.session.Out.Truncate(0)
	if scripting.Replays(command) {
		err = r.engine.scripts.Replay(r.engine.Engine, r.session, command, args)
	} else {
		err = r.session.Replay(command, args, engine.InReplay, &r.session.Out)
	}
	// Redis logs idempotent IDs whose entries are deleted, and refuses them as it loads.
	if err != nil && command.Name != "xidmprecord" {
		return engine.ErrInReplay(args, err)
	}
	return nil
}

// Finish tells waiting and tracking clients of what has changed.
func (r *Replayer) Finish() { r.engine.FinishReplay() }
