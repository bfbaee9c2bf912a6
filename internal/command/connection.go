package command

import (
	"bytes"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/system/version"
)

const handshakeFlags = NoScript | Loading | Stale | Fast | NoAuth | AllowBusy

var connectionCommands = []Command{
	{Name: "ping", Arity: -1, Flags: Fast, run: ping,
		Syntax: "[message]", Summary: "Answers PONG, or the message."},
	{Name: "echo", Arity: 2, Flags: Loading | Stale | Fast, run: echo,
		Syntax: "message", Summary: "Answers with the message."},
	{Name: "select", Arity: 2, Flags: Loading | Stale | Fast, run: selectDB,
		Syntax: "index", Summary: "Switches to another database."},
	{Name: "hello", Arity: -1, Flags: handshakeFlags, run: hello,
		Syntax:  "[protover [AUTH username password] [SETNAME clientname]]",
		Summary: "Chooses the protocol, and describes the server."},
	{Name: "auth", Arity: -2, Flags: handshakeFlags, run: auth,
		Syntax: "[username] password", Summary: "Signs in."},
	{Name: "reset", Arity: 1, Flags: handshakeFlags | Immediate, run: reset,
		Summary: "Returns the connection to the state of a new one."},
	{Name: "quit", Arity: -1, Flags: handshakeFlags | Immediate, run: quit,
		Summary: "Closes the connection once its replies are sent."},
}

func ping(c *Call) error {
	switch {
	case len(c.Args) > 2:
		return errArity(c.Command)
	case c.session.speaksOnlyPubSub() && c.origin != inScript:
		c.Out.Strings([]string{"pong", string(bytes.Join(c.Args[1:], nil))})
	case len(c.Args) == 2:
		c.Out.Bulk(c.Args[1])
	default:
		c.Out.Simple("PONG")
	}
	return nil
}

func echo(c *Call) error {
	c.Out.Bulk(c.Args[1])
	return nil
}

func selectDB(c *Call) error {
	index, err := c.parseDBIndex(c.Args[1])
	if err != nil {
		return err
	}
	c.session.db = index
	c.Out.OK()
	return nil
}

func reset(c *Call) error {
	c.session.reset()
	c.Out.Simple("RESET")
	return nil
}

func quit(c *Call) error {
	c.session.quitting = true
	c.Out.OK()
	return nil
}

// isPlainWord reports whether text can stand in CLIENT LIST without confusion.
func isPlainWord(text []byte) bool {
	for _, b := range text {
		if b < '!' || b > '~' {
			return false
		}
	}
	return true
}

const errClientName = resp.Error("ERR Client names cannot contain spaces, newlines or special characters.")

func hello(c *Call) error {
	s, resp3 := c.session, c.session.Out.RESP3
	if len(c.Args) > 1 {
		protocol, err := parseIntOr(c.Args[1], resp.Error("ERR Protocol version is not an integer or out of range"))
		if err != nil {
			return err
		}
		if protocol != 2 && protocol != 3 {
			return resp.Error("NOPROTO unsupported protocol version")
		}
		resp3 = protocol == 3
	}
	var credentials [][]byte
	name := s.name
	for i := 2; i < len(c.Args); i++ {
		switch left := len(c.Args) - i - 1; {
		case is(c.Args[i], "auth") && left >= 2:
			credentials = c.Args[i+1 : i+3]
			i += 2
		case is(c.Args[i], "setname") && left >= 1:
			if i++; !isPlainWord(c.Args[i]) {
				return errClientName
			}
			name = string(c.Args[i])
		default:
			return errorf("Syntax error in HELLO option '%s'", quoted(c.Args[i]))
		}
	}
	if credentials != nil {
		if err := c.signIn(credentials[0], credentials[1]); err != nil {
			return err
		}
	}
	if !s.Authenticated() {
		return resp.Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
			"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and " +
			"select the RESP protocol version at the same time")
	}
	s.name, s.Out.RESP3 = name, resp3
	writeHello(c)
	return nil
}

func (s *Session) protocol() int {
	if s.Out.RESP3 {
		return 3
	}
	return 2
}

func writeHello(c *Call) {
	c.Out.Map(7)
	c.Out.Field("server").BulkString("redis")
	c.Out.Field("version").BulkString(version.Redis)
	c.Out.Field("proto").Int(c.session.protocol())
	c.Out.Field("id").Int64(c.session.id)
	c.Out.Field("mode").BulkString(c.session.mode())
	c.Out.Field("role").BulkString(c.session.helloRole())
	c.Out.Field("modules").Array(0)
}
