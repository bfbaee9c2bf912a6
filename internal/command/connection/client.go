package connection

import (
	"strings"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
)

const killFilterSyntax = "<ID client-id | TYPE <NORMAL | MASTER | REPLICA | PUBSUB> | USER username | " +
	"ADDR ip:port | LADDR ip:port | SKIPME <YES | NO> | MAXAGE seconds>"

func (f *commands) clientCommand() engine.Command {
	return engine.Command{Name: "client", Arity: -2, Flags: engine.AlsoOnSentinel, Summary: "Inspects and controls connections.", Subcommands: []engine.Command{
		{Name: "id", Arity: 2, Flags: engine.ClientFlags, Run: clientID,
			Summary: "Returns this connection's number."},
		{Name: "setname", Arity: 3, Flags: engine.ClientFlags | engine.AnyServer, Run: clientSetName,
			Syntax: "connection-name", Summary: "Names this connection."},
		{Name: "getname", Arity: 2, Flags: engine.ClientFlags | engine.AnyServer, Run: clientGetName,
			Summary: "Returns this connection's name."},
		{Name: "setinfo", Arity: 4, Flags: engine.ClientFlags | engine.AnyServer, Run: clientSetInfo,
			Syntax: "<LIB-NAME libname | LIB-VER libver>", Summary: "Records which client library this connection uses."},
		{Name: "info", Arity: 2, Flags: engine.ClientFlags, Run: clientInfo,
			Summary: "Describes this connection."},
		{Name: "list", Arity: -2, Flags: engine.AdminFlags, Run: f.clientList,
			Syntax:  "[TYPE <NORMAL | MASTER | REPLICA | PUBSUB> | ID client-id [client-id ...]]",
			Summary: "Describes the connections, one to a line."},
		{Name: "kill", Arity: -3, Flags: engine.AdminFlags, Run: f.clientKill,
			Syntax:  "<ip:port | " + killFilterSyntax + " [" + killFilterSyntax + " ...]>",
			Summary: "Closes the connections that pass every filter, or the one from a bare ip:port."},
		{Name: "unblock", Arity: -3, Flags: engine.AdminFlags, Run: f.clientUnblock,
			Syntax: "client-id [TIMEOUT | ERROR]", Summary: "Ends another connection's blocking command."},
		{Name: "reply", Arity: 3, Flags: engine.ClientFlags | engine.AnyServer, Run: clientReply,
			Syntax: "<ON | OFF | SKIP>", Summary: "Turns this connection's replies on or off, or skips the next."},
		{Name: "pause", Arity: -3, Flags: engine.AdminFlags, Run: clientPause,
			Syntax: "timeout [WRITE | ALL]", Summary: "Holds back all commands, or those that write, for some milliseconds."},
		{Name: "unpause", Arity: 2, Flags: engine.AdminFlags, Run: clientUnpause,
			Summary: "Ends a pause of writes."},
		{Name: "no-evict", Arity: 3, Flags: engine.AdminFlags | engine.AnyServer, Run: clientNoEvict,
			Syntax: "<ON | OFF>", Summary: "Sets a flag that CLIENT LIST shows. No connection is ever evicted."},
		{Name: "no-touch", Arity: 3, Flags: engine.ClientFlags | engine.AnyServer, Run: clientNoTouch,
			Syntax: "<ON | OFF>", Summary: "Keeps this connection's commands from resetting the idle time of keys."},
		{Name: "tracking", Arity: -3, Flags: engine.ClientFlags, Run: clientTracking,
			Syntax:  "<ON | OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
			Summary: "Has the server say when keys that this connection may have cached change."},
		{Name: "caching", Arity: 3, Flags: engine.ClientFlags, Run: clientCaching,
			Syntax: "<YES | NO>", Summary: "Says whether the keys of the next command are tracked, under OPTIN or OPTOUT."},
		{Name: "getredir", Arity: 2, Flags: engine.ClientFlags, Run: clientGetRedir,
			Summary: "Returns the number of the connection that gets this one's invalidations."},
		{Name: "trackinginfo", Arity: 2, Flags: engine.ClientFlags, Run: clientTrackingInfo,
			Summary: "Describes this connection's tracking."},
		engine.HelpSubcommand,
	}}
}

func clientID(c *engine.Call) error {
	c.Out.Int64(c.Session.ID)
	return nil
}

func clientSetName(c *engine.Call) error {
	if !resp.IsPlainWord(c.Args[2]) {
		return errClientName
	}
	c.Session.Name = string(c.Args[2])
	c.Out.OK()
	return nil
}

func clientGetName(c *engine.Call) error {
	if name := c.Session.Name; name == "" {
		c.Out.Null()
	} else {
		c.Out.BulkString(name)
	}
	return nil
}

func clientSetInfo(c *engine.Call) error {
	attribute, value := c.Args[2], c.Args[3]
	var field *string
	switch {
	case resp.Is(attribute, "lib-name"):
		field = &c.Session.LibName
	case resp.Is(attribute, "lib-ver"):
		field = &c.Session.LibVersion
	default:
		return resp.Errorf("Unrecognized option '%s'", resp.Quoted(attribute))
	}
	if !resp.IsPlainWord(value) {
		return resp.Errorf("%s cannot contain spaces, newlines or special characters.", attribute)
	}
	*field = string(value)
	c.Out.OK()
	return nil
}

// clientReply always answers. The engine takes back what is not to be sent.
func clientReply(c *engine.Call) error {
	switch s := c.Session; strings.ToLower(string(c.Args[2])) {
	case "on":
		s.Replies = engine.ReplyOn
	case "off":
		s.Replies = engine.ReplyOff
	case "skip":
		if s.Replies != engine.ReplyOff {
			s.Replies = engine.ReplySkipNext
		}
	default:
		return resp.ErrSyntax
	}
	c.Out.OK()
	return nil
}

func clientNoEvict(c *engine.Call) error { return switchOnOrOff(c, &c.Session.NoEvict) }

func clientNoTouch(c *engine.Call) error { return switchOnOrOff(c, &c.Session.NoTouch) }

func switchOnOrOff(c *engine.Call, flag *bool) error {
	on := resp.Is(c.Args[2], "on")
	if !on && !resp.Is(c.Args[2], "off") {
		return resp.ErrSyntax
	}
	*flag = on
	c.Out.OK()
	return nil
}

func clientPause(c *engine.Call) error {
	mode := engine.AllPaused
	switch {
	case len(c.Args) > 4:
		return engine.ErrSubcommandSyntax(c)
	case len(c.Args) == 3 || resp.Is(c.Args[3], "all"):
	case resp.Is(c.Args[3], "write"):
		mode = engine.WritesPaused
	default:
		return resp.Error("ERR CLIENT PAUSE mode must be WRITE or ALL")
	}
	length, err := c.ParseTimeoutMs(c.Args[2])
	if err != nil {
		return err
	}
	c.Engine.Pause(mode, length)
	c.Out.OK()
	return nil
}

func clientUnpause(c *engine.Call) error {
	c.Engine.Unpause()
	c.Out.OK()
	return nil
}
