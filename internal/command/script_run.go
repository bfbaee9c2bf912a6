package command

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/lua"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/system/clock"
)

// scriptMemoryLimit is how much memory one script may hold.
const scriptMemoryLimit = 512 << 20

const errBusy = resp.Error("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.")

// A scriptRun is the script that is running, and its lua.Host.
type scriptRun struct {
	outer     *Call // the EVAL; nil between scripts
	inner     Call
	script    *lua.Script
	startedAt time.Duration

	lastError string // of the commands that it ran

	readOnly bool
	hasRoom  bool // it may add data however little memory or disk is left
	wrote    bool
	slow     bool // it has passed busy-reply-threshold
	killed   bool
	// abandoned means that the server is stopping with the script half done. Its
	// effects are never released, and the engine stays Busy to the end.
	abandoned bool
}

func (r *scriptRun) active() bool { return r.outer != nil }

func (c *Call) runScript(s *lua.Script, keyCount int) error {
	e, run := c.engine, &c.engine.scripting.run
	if run.abandoned { // by an earlier script of this transaction
		return errBusy
	}
	if err := c.admitScript(s.Flags); err != nil {
		return err
	}
	if e.scripting.lua == nil {
		e.scripting.lua = lua.New(scriptMemoryLimit)
	}
	*run = scriptRun{
		outer: c, script: s, startedAt: e.elapsed,
		readOnly: c.Command.has(ReadOnly) || s.Flags.NoWrites, hasRoom: s.Flags.Declared,
	}
	// The limit on the reply panics, which must wait until the script is over.
	db, limit := c.session.db, c.Out.Limit
	c.Out.Limit = 0
	var err error
	c.atomically(func() { err = e.scripting.lua.Run(s, run, c.Args[3:3+keyCount], c.Args[3+keyCount:], c.Out) })
	if err != nil && run.lastError != "" && strings.HasPrefix(errorText(err), run.lastError) {
		err = countedError{err}
	}
	if !run.abandoned {
		*run = scriptRun{}
	}
	c.session.db, c.Out.Limit = db, limit
	c.Out.Reserve(0)
	return err
}

// admitScript judges a script that declares its flags once, before it starts.
func (c *Call) admitScript(flags lua.Flags) error {
	switch {
	case !flags.Declared || flags.NoWrites:
		return nil
	case c.Command.has(ReadOnly):
		return resp.Error("ERR Can not execute a script with write flag using *_ro command.")
	case flags.AllowOOM:
		return nil
	}
	return c.engine.checkRoom()
}

// Call implements lua.Host.
func (r *scriptRun) Call(args [][]byte, reply *resp.Writer) {
	e := r.outer.engine
	command, err := e.table.resolve(args, r.inner.Command)
	switch {
	case command == nil:
		err = resp.Error("ERR Unknown Redis command called from script")
	case err != nil:
		err = resp.Error("ERR Wrong number of args calling Redis command from script")
	default:
		err = r.admit(command, args)
	}
	if err == nil {
		// Once it has written, refusing it room would leave its work half done.
		r.wrote = r.wrote || command.has(Write)
		r.hasRoom = r.hasRoom || r.wrote
		err = r.outer.runNested(&r.inner, inScript, command, args, reply)
	} else if command != nil {
		command.stats.rejected++
	}
	if err != nil {
		r.lastError = errorText(err)
		e.writeError(reply, err)
	}
}

// admit decides whether the script may run the command.
func (r *scriptRun) admit(command *Command, args [][]byte) error {
	if command.has(NoScript) {
		return resp.Error("ERR This Redis command is not allowed from script")
	}
	if err := r.outer.session.authorize(command, args, inScript); err != nil {
		return err
	}
	switch {
	case r.readOnly && command.has(Write|MayWrite):
		return resp.Error("ERR Write commands are not allowed from read-only scripts.")
	case command.has(Write) && r.outer.engine.isReplica():
		return errReplica
	case command.has(DenyOOM) && !r.hasRoom:
		return r.outer.engine.checkRoom()
	}
	return nil
}

// Permits implements lua.Host.
func (r *scriptRun) Permits(args [][]byte) (bool, error) {
	command, err := r.outer.engine.table.resolve(args, nil)
	switch {
	case command == nil:
		return false, resp.Error("ERR Invalid command passed to redis.acl_check_cmd()")
	case err != nil:
		return false, resp.Error("ERR Wrong number of args for redis.acl_check_cmd()")
	}
	return r.outer.engine.judge(r.outer.session.user, command, args) == denial{}, nil
}

// Log implements lua.Host.
func (r *scriptRun) Log(level int, message string) {
	levels := [...]slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}
	r.outer.engine.log.Log(context.Background(), levels[level], "a script logs", "script", r.script.SHA, "message", message)
}

// Poll implements lua.Host.
func (r *scriptRun) Poll() error {
	e := r.outer.engine
	if !r.slow {
		threshold := clock.Milliseconds(int64(e.config.BusyReplyThreshold))
		if threshold <= 0 || e.host.Elapsed()-r.startedAt < threshold {
			return nil
		}
		r.slow = true
		e.log.Warn("a script has passed busy-reply-threshold; other clients get BUSY", "script", r.script.SHA)
	}
	e.host.ServeBusy()
	switch {
	case e.host.Stopping():
		e.log.Warn("dropping an unfinished script and its writes", "script", r.script.SHA)
		r.abandoned, r.outer.session.quitting = true, true
		return resp.Error("ERR the server is stopping")
	case r.killed:
		return resp.Error("ERR Script killed by user with SCRIPT KILL...")
	}
	return nil
}

// checkBusy refuses most commands of other clients while a script runs.
func (e *Engine) checkBusy(command *Command) error {
	if e.scripting.run.active() && !command.has(AllowBusy) {
		return errBusy
	}
	return nil
}
