package command

import (
	"github.com/millrace/millrace/internal/lua"
	"github.com/millrace/millrace/internal/redis/resp"
)

const (
	evalFlags  = NoScript | Stale | SkipMonitor | NoMandatoryKeys
	evalSyntax = " numkeys [key [key ...]] [arg [arg ...]]"
)

var scriptingCommands = []Command{
	{Name: "eval", Arity: -3, Flags: evalFlags | MayWrite, Keys: countedKeys(2, KeyRW|KeyAccess|KeyUpdate), run: eval,
		Syntax: "script" + evalSyntax, Summary: "Runs a Lua script as one step, also across a crash."},
	{Name: "evalsha", Arity: -3, Flags: evalFlags | MayWrite, Keys: countedKeys(2, KeyRW|KeyAccess|KeyUpdate), run: evalSHA,
		Syntax: "sha1" + evalSyntax, Summary: "Runs a cached script."},
	{Name: "eval_ro", Arity: -3, Flags: evalFlags | ReadOnly, Keys: countedKeys(2, KeyRO|KeyAccess), run: eval,
		Syntax: "script" + evalSyntax, Summary: "Runs a Lua script that may not write."},
	{Name: "evalsha_ro", Arity: -3, Flags: evalFlags | ReadOnly, Keys: countedKeys(2, KeyRO|KeyAccess), run: evalSHA,
		Syntax: "sha1" + evalSyntax, Summary: "Runs a cached script that may not write."},
	{Name: "script", Arity: -2, Summary: "Manages Lua scripts.", Subcommands: []Command{
		{Name: "load", Arity: 3, Flags: NoScript | Stale, run: scriptLoad,
			Syntax: "script", Summary: "Caches a script until the next restart, and returns its SHA-1."},
		{Name: "exists", Arity: -3, Flags: NoScript, run: scriptExists,
			Syntax: "sha1 [sha1 ...]", Summary: "Tells which of the scripts are cached."},
		{Name: "flush", Arity: -2, Flags: NoScript, run: scriptFlush,
			Syntax: "[ASYNC | SYNC]", Summary: "Empties the script cache."},
		{Name: "kill", Arity: 2, Flags: NoScript | AllowBusy, run: scriptKill,
			Summary: "Ends the running script, unless it has written."},
		helpSubcommand,
	}},
}

const errNoScript = resp.Error("NOSCRIPT No matching script. Please use EVAL.")

// scripting is the engine's state for Lua.
type scripting struct {
	cache lua.Cache
	lua   *lua.Engine // made for the first script
	run   scriptRun
}

func eval(c *Call) error {
	keyCount, err := parseScriptKeyCount(c.Args)
	if err != nil {
		return err
	}
	s, err := c.engine.scripting.cache.Compile(c.Args[1])
	if err != nil {
		return err
	}
	return c.runScript(s, keyCount)
}

func evalSHA(c *Call) error {
	if len(c.Args[1]) != lua.SHALen {
		return errNoScript
	}
	keyCount, err := parseScriptKeyCount(c.Args)
	if err != nil {
		return err
	}
	s := c.engine.scripting.cache.Find(c.Args[1])
	if s == nil {
		return errNoScript
	}
	return c.runScript(s, keyCount)
}

func parseScriptKeyCount(args [][]byte) (int, error) {
	switch n, err := parseInt(args[2]); {
	case err != nil:
		return 0, err
	case n > int64(len(args[3:])):
		return 0, resp.Error("ERR Number of keys can't be greater than number of args")
	case n < 0:
		return 0, resp.Error("ERR Number of keys can't be negative")
	default:
		return int(n), nil
	}
}

func scriptLoad(c *Call) error {
	s, err := c.engine.scripting.cache.Load(c.Args[2])
	if err != nil {
		return err
	}
	c.Out.BulkString(s.SHA)
	return nil
}

func scriptExists(c *Call) error {
	c.Out.Array(len(c.Args[2:]))
	for _, sha := range c.Args[2:] {
		c.Out.Flag(c.engine.scripting.cache.Find(sha) != nil)
	}
	return nil
}

func scriptFlush(c *Call) error {
	if len(c.Args) > 3 || (len(c.Args) == 3 && !is(c.Args[2], "sync") && !is(c.Args[2], "async")) {
		return resp.Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	c.engine.scripting.cache.Flush()
	c.Out.OK()
	return nil
}

func scriptKill(c *Call) error {
	run := &c.engine.scripting.run
	switch {
	case !run.active():
		return resp.Error("NOTBUSY No scripts in execution right now.")
	case run.wrote:
		return resp.Error("UNKILLABLE Sorry the script already executed write commands against the dataset. " +
			"You can either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.")
	}
	run.killed = true
	c.Out.OK()
	return nil
}
