package command

import (
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

const killFilterSyntax = "<ID client-id | TYPE <NORMAL | MASTER | REPLICA | PUBSUB> | USER username | " +
	"ADDR ip:port | LADDR ip:port | SKIPME <YES | NO> | MAXAGE seconds>"

var clientCommands = []Command{
	{Name: "client", Arity: -2, Summary: "Inspects and controls connections.", Subcommands: []Command{
		{Name: "id", Arity: 2, Flags: clientFlags, run: clientID,
			Summary: "Returns this connection's number."},
		{Name: "setname", Arity: 3, Flags: clientFlags, run: clientSetName,
			Syntax: "connection-name", Summary: "Names this connection."},
		{Name: "getname", Arity: 2, Flags: clientFlags, run: clientGetName,
			Summary: "Returns this connection's name."},
		{Name: "setinfo", Arity: 4, Flags: clientFlags, run: clientSetInfo,
			Syntax: "<LIB-NAME libname | LIB-VER libver>", Summary: "Records which client library this connection uses."},
		{Name: "info", Arity: 2, Flags: clientFlags, run: clientInfo,
			Summary: "Describes this connection."},
		{Name: "list", Arity: -2, Flags: adminFlags, run: clientList,
			Syntax:  "[TYPE <NORMAL | MASTER | REPLICA | PUBSUB> | ID client-id [client-id ...]]",
			Summary: "Describes the connections, one to a line."},
		{Name: "kill", Arity: -3, Flags: adminFlags, run: clientKill,
			Syntax:  "<ip:port | " + killFilterSyntax + " [" + killFilterSyntax + " ...]>",
			Summary: "Closes the connections that pass every filter, or the one from a bare ip:port."},
		{Name: "unblock", Arity: -3, Flags: adminFlags, run: clientUnblock,
			Syntax: "client-id [TIMEOUT | ERROR]", Summary: "Ends another connection's blocking command."},
		{Name: "reply", Arity: 3, Flags: clientFlags, run: clientReply,
			Syntax: "<ON | OFF | SKIP>", Summary: "Turns this connection's replies on or off, or skips the next."},
		{Name: "pause", Arity: -3, Flags: adminFlags, run: clientPause,
			Syntax: "timeout [WRITE | ALL]", Summary: "Holds back all commands, or those that write, for some milliseconds."},
		{Name: "unpause", Arity: 2, Flags: adminFlags, run: clientUnpause,
			Summary: "Ends a pause of writes."},
		{Name: "no-evict", Arity: 3, Flags: adminFlags, run: clientNoEvict,
			Syntax: "<ON | OFF>", Summary: "Sets a flag that CLIENT LIST shows. No connection is ever evicted."},
		{Name: "no-touch", Arity: 3, Flags: clientFlags, run: clientNoTouch,
			Syntax: "<ON | OFF>", Summary: "Keeps this connection's commands from resetting the idle time of keys."},
		{Name: "tracking", Arity: -3, Flags: clientFlags, run: clientTracking,
			Syntax:  "<ON | OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
			Summary: "Has the server say when keys that this connection may have cached change."},
		{Name: "caching", Arity: 3, Flags: clientFlags, run: clientCaching,
			Syntax: "<YES | NO>", Summary: "Says whether the keys of the next command are tracked, under OPTIN or OPTOUT."},
		{Name: "getredir", Arity: 2, Flags: clientFlags, run: clientGetRedir,
			Summary: "Returns the number of the connection that gets this one's invalidations."},
		{Name: "trackinginfo", Arity: 2, Flags: clientFlags, run: clientTrackingInfo,
			Summary: "Describes this connection's tracking."},
		helpSubcommand,
	}},
}

func clientID(c *Call) error {
	c.Out.Int64(c.session.id)
	return nil
}

func clientSetName(c *Call) error {
	if !isPlainWord(c.Args[2]) {
		return errClientName
	}
	c.session.name = string(c.Args[2])
	c.Out.OK()
	return nil
}

func clientGetName(c *Call) error {
	if name := c.session.name; name == "" {
		c.Out.Null()
	} else {
		c.Out.BulkString(name)
	}
	return nil
}

func clientSetInfo(c *Call) error {
	attribute, value := c.Args[2], c.Args[3]
	var field *string
	switch {
	case is(attribute, "lib-name"):
		field = &c.session.libName
	case is(attribute, "lib-ver"):
		field = &c.session.libVersion
	default:
		return errorf("Unrecognized option '%s'", quoted(attribute))
	}
	if !isPlainWord(value) {
		return errorf("%s cannot contain spaces, newlines or special characters.", attribute)
	}
	*field = string(value)
	c.Out.OK()
	return nil
}

func clientUnblock(c *Call) error {
	var reason error
	switch {
	case len(c.Args) > 4:
		return errSubcommandSyntax(c)
	case len(c.Args) == 3 || is(c.Args[3], "timeout"):
	case is(c.Args[3], "error"):
		reason = errUnblocked
	default:
		return resp.Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	target := c.engine.sessions[id]
	blocked := target != nil && target.Blocked()
	if blocked {
		target.unblock(reason)
	}
	c.Out.Flag(blocked)
	return nil
}

// clientReply always answers. Session.finish takes back what is not to be sent.
func clientReply(c *Call) error {
	switch s := c.session; strings.ToLower(string(c.Args[2])) {
	case "on":
		s.replies = replyOn
	case "off":
		s.replies = replyOff
	case "skip":
		if s.replies != replyOff {
			s.replies = replySkipNext
		}
	default:
		return errSyntax
	}
	c.Out.OK()
	return nil
}

func clientNoEvict(c *Call) error { return switchOnOrOff(c, &c.session.noEvict) }

func clientNoTouch(c *Call) error { return switchOnOrOff(c, &c.session.noTouch) }

func switchOnOrOff(c *Call, flag *bool) error {
	on := is(c.Args[2], "on")
	if !on && !is(c.Args[2], "off") {
		return errSyntax
	}
	*flag = on
	c.Out.OK()
	return nil
}
