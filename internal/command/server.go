package command

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
)

var serverCommands = []Command{
	{Name: "info", Arity: -1, Flags: Loading | Stale, Categories: acl.Dangerous, run: info,
		Syntax: "[section [section ...]]", Summary: "Reports the server's state and statistics."},
	{Name: "config", Arity: -2, Summary: "Reads and changes settings.", Subcommands: []Command{
		{Name: "get", Arity: -3, Flags: adminFlags, run: configGet,
			Syntax: "pattern [pattern ...]", Summary: "Returns the settings whose names match."},
		{Name: "set", Arity: -4, Flags: adminFlags, run: configSet,
			Syntax: "directive value [directive value ...]", Summary: "Changes all of the settings, or none."},
		{Name: "resetstat", Arity: 2, Flags: adminFlags, run: configResetStat,
			Summary: "Zeroes the counters that INFO shows."},
		{Name: "rewrite", Arity: 2, Flags: adminFlags, run: configRewrite,
			Summary: "Writes the settings into the configuration file, and keeps its comments."},
		helpSubcommand,
	}},
	{Name: "shutdown", Arity: -1, Flags: adminFlags | NoMulti | AllowBusy, run: shutdown,
		Syntax: "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]", Summary: "Stops the server. No option makes it lose data."},
	{Name: "time", Arity: 1, Flags: Loading | Stale | Fast, run: serverTime,
		Summary: "Returns the server's Unix time, in seconds and microseconds."},
	{Name: "monitor", Arity: 1, Flags: adminFlags, run: monitor,
		Summary: "Shows each command that the server runs from now on."},
	{Name: "slowlog", Arity: -2, Summary: "Inspects the log of slow commands.", Subcommands: []Command{
		{Name: "get", Arity: -2, Flags: Admin | Loading | Stale, run: slowlogGet,
			Syntax: "[count]", Summary: "Returns the newest entries: 10, or count, or with -1 all."},
		{Name: "len", Arity: 2, Flags: Admin | Loading | Stale, run: slowlogLen,
			Summary: "Counts the entries."},
		{Name: "reset", Arity: 2, Flags: Admin | Loading | Stale, run: slowlogReset,
			Summary: "Drops the entries."},
		helpSubcommand,
	}},
}

// refuse returns a command that always fails.
func refuse(reply resp.Error) func(*Call) error { return func(*Call) error { return reply } }

func configGet(c *Call) error {
	settings := c.engine.settings().Get(toStrings(c.Args[2:])...)
	c.Out.Map(len(settings))
	for _, s := range settings {
		c.Out.Field(s.Name).BulkString(s.Value)
	}
	return nil
}

func configSet(c *Call) error {
	if len(c.Args)%2 != 0 {
		return errSyntax
	}
	var settings []config.Setting
	for pair := range slices.Chunk(c.Args[2:], 2) {
		settings = append(settings, config.Setting{Name: string(pair[0]), Value: string(pair[1])})
	}
	e, password := c.engine, c.engine.config.RequirePass
	if err := e.config.SetOn(e.standing.HasPeers, settings...); err != nil {
		return err
	}
	// In a group, the password in force may be another server's, so the same value is a change too.
	named := slices.ContainsFunc(settings, func(s config.Setting) bool { return strings.EqualFold(s.Name, "requirepass") })
	if e.config.RequirePass != password || named && e.standing.HasPeers {
		e.changeRequirePass()
	}
	e.users.log.trim(e.config.ACLLogMaxLen)
	e.slowlog.trim(e.config.SlowlogMaxLen)
	c.Out.OK()
	return nil
}

func configRewrite(c *Call) error {
	if c.engine.config.File == "" {
		return resp.Error("ERR The server is running without a config file")
	}
	if err := c.engine.host.RewriteConfig(); err != nil {
		return errorf("Rewriting config file: %v", err)
	}
	c.Out.OK()
	return nil
}

func configResetStat(c *Call) error {
	c.engine.resetStats()
	c.Out.OK()
	return nil
}

// shutdown sends no reply: the closed connection is the answer.
func shutdown(c *Call) error {
	given := map[string]bool{}
	for _, arg := range c.Args[1:] {
		option := strings.ToLower(string(arg))
		if !slices.Contains([]string{"nosave", "save", "now", "force", "abort"}, option) {
			return errSyntax
		}
		given[option] = true
	}
	switch {
	case given["abort"] && len(given) > 1, given["save"] && given["nosave"]:
		return errSyntax
	case c.engine.Busy() && !given["nosave"]:
		return errBusy
	case given["abort"]:
		return resp.Error("ERR No shutdown in progress.")
	}
	c.engine.log.Info("stopping", "reason", "SHUTDOWN", "client", c.session.conn.Info().Addr)
	c.session.quitting = true
	c.engine.host.Shutdown()
	return nil
}

func serverTime(c *Call) error {
	now := c.engine.unixTime()
	c.Out.Array(2)
	c.Out.BulkString(strconv.FormatInt(int64(now/time.Second), 10))
	c.Out.BulkString(strconv.FormatInt((now % time.Second).Microseconds(), 10))
	return nil
}
