package command

import (
	"cmp"
	"fmt"

	"github.com/millrace/millrace/internal/lua"
	"github.com/millrace/millrace/internal/redis/resp"
)

// Before version 7, Redis could log and replicate a script in place of the commands that it ran.

// managesScripts is true of SCRIPT LOAD and SCRIPT FLUSH.
func (c *Command) managesScripts() bool {
	return c.FullName == "script|load" || c.FullName == "script|flush"
}

func (r *Replayer) manageScripts(args [][]byte) {
	cache := &r.session.engine.scripting.cache
	if is(args[1], "flush") {
		cache.Flush()
		return
	}
	_, _ = cache.Load(args[2]) // A script that does not compile matters only once it is run.
}

// runScript replays EVAL or EVALSHA.
func (r *Replayer) runScript(args [][]byte) error {
	e := r.session.engine
	keyCount, err := parseScriptKeyCount(args)
	if err != nil {
		return err
	}
	s, err := r.findScript(args)
	if err != nil {
		return err
	}
	if e.scripting.lua == nil {
		e.scripting.lua = lua.New(scriptMemoryLimit)
	}
	host, db := &replayedScript{replayer: r}, r.session.db
	r.session.Out.Truncate(0)
	err = e.scripting.lua.Run(s, host, args[3:3+keyCount], args[3+keyCount:], &r.session.Out)
	r.session.db = db
	if err != nil && host.unsupported == nil {
		// Redis also logs a script that failed there, since its earlier writes stand.
		e.log.Warn("a replayed script ended in an error, and its writes up to there are kept", "script", s.SHA, "error", err)
	}
	return host.unsupported
}

func (r *Replayer) findScript(args [][]byte) (*lua.Script, error) {
	cache := &r.session.engine.scripting.cache
	if is(args[0], "eval") {
		return cache.Load(args[1]) // Compile would keep too few for the EVALSHAs that follow.
	}
	if s := cache.Find(args[1]); s != nil {
		return s, nil
	}
	return nil, errNoScript
}

// A replayedScript is the lua.Host of a script that Redis has run already.
type replayedScript struct {
	replayer *Replayer
	// unsupported names the first command that Millrace lacks. The script may catch
	// that command's error, but it has then not done what it did on Redis.
	unsupported error
}

// Call implements lua.Host.
func (h *replayedScript) Call(args [][]byte, reply *resp.Writer) {
	command, err := h.replayer.session.engine.table.resolve(args, nil)
	switch {
	case command == nil || !command.replayableInScript():
		err = describeReplayed(args, ErrUnsupported)
		h.unsupported = cmp.Or(h.unsupported, fmt.Errorf("the script calls %w", err))
	case err == nil:
		mark := reply.Mark()
		err = h.replayer.call(command, args, inScript, reply)
		if err != nil {
			reply.Truncate(mark)
		}
	}
	if err != nil {
		reply.Error(errorText(err))
	}
}

// replayableInScript is false of commands that describe the server, which is not the one that ran the script.
func (c *Command) replayableInScript() bool {
	switch c.Name {
	case "select", "ping", "echo", "time":
		return true
	}
	return !c.has(NoScript) && c.has(Write|ReadOnly|MayWrite)
}

// Permits implements lua.Host.
func (*replayedScript) Permits([][]byte) (bool, error) { return true, nil }

// Log implements lua.Host. The message is in Redis's log already.
func (*replayedScript) Log(int, string) {}

// Poll implements lua.Host. No client may interrupt what Redis has finished.
func (*replayedScript) Poll() error { return nil }
