package command

import (
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
)

// needsPassword reports whether a new connection has to sign in.
func (e *Engine) needsPassword() bool { return !e.users.fallback.NoPass || !e.users.fallback.Enabled }

func auth(c *Call) error {
	user, password := []byte(acl.DefaultUser), c.Args[len(c.Args)-1]
	switch {
	case len(c.Args) > 3:
		return errSyntax
	case len(c.Args) == 3:
		user = c.Args[1]
	case c.engine.users.fallback.NoPass:
		return resp.Error("ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	}
	if err := c.signIn(user, password); err != nil {
		return err
	}
	c.Out.OK()
	return nil
}

func (c *Call) signIn(name, password []byte) error {
	s, user := c.session, c.engine.users.byName[string(name)]
	if !user.Accepts(string(password)) {
		s.logDenial(denial{acl.DeniedPassword, string(c.Args[0]), string(name)}, c.origin)
		return resp.Error("WRONGPASS invalid username-password pair or user is disabled.")
	}
	s.admitAs(user, proof(acl.HashPassword(string(password))))
	return nil
}

// signInByCertificate leaves the session as it is unless there is such a user.
func (s *Session) signInByCertificate(name string) {
	if user := s.engine.users.byName[name]; user != nil && user.Enabled {
		s.admitAs(user, byCertificate)
	} else {
		s.logDenial(denial{reason: acl.DeniedCertificate, user: name}, fromClient)
	}
}

// A denial is something that a user was refused.
type denial struct {
	reason       acl.Reason
	object, user string // the object is a command, key or channel
}

// explain does not name the key or channel.
func (d denial) explain() string {
	if d.reason == acl.DeniedCommand {
		return d.explainInFull()
	}
	return fmt.Sprintf("No permissions to access a %v", d.reason)
}

func (d denial) explainInFull() string {
	if d.reason == acl.DeniedCommand {
		return fmt.Sprintf("User %s has no permissions to run the '%s' command", d.user, d.object)
	}
	return fmt.Sprintf("User %s has no permissions to access the '%s' %v", d.user, d.object, d.reason)
}

// request describes a command for the rules. It is valid until the next call.
func (e *Engine) request(command *Command, args [][]byte) *acl.Request {
	r := &e.users.request
	*r = acl.Request{Command: command.id, Public: command.has(NoAuth), Args: args, Keys: r.Keys[:0]}
	if command.has(PubSub) {
		switch command.Name {
		case "publish", "spublish":
			r.Channels = 1
		case "subscribe", "ssubscribe", "psubscribe":
			r.Channels, r.Patterns = len(args)-1, command.Name == "psubscribe"
		}
		return r
	}
	for index, flags := range command.keyIndexes(args) {
		use := acl.KeyUse{Index: index}
		if flags&KeyAccess != 0 {
			use.Access |= acl.Reads
		}
		if flags&(KeyUpdate|KeyInsert|KeyDelete) != 0 {
			use.Access |= acl.Writes
		}
		r.Keys = append(r.Keys, use)
	}
	return r
}

// judge returns the zero denial if the user may run the command.
func (e *Engine) judge(user *acl.User, command *Command, args [][]byte) denial {
	switch reason, index := user.Check(e.request(command, args)); reason {
	case acl.Allowed:
		return denial{}
	case acl.DeniedCommand:
		return denial{reason, command.FullName, user.Name}
	default:
		return denial{reason, string(args[index]), user.Name}
	}
}

// authorize checks a command against the rules of the session's user. It is
// small enough to be inlined, so that an unrestricted user pays for one test.
func (s *Session) authorize(command *Command, args [][]byte, from origin) error {
	if s.user.Unrestricted {
		return nil
	}
	return s.checkRules(command, args, from)
}

func (s *Session) checkRules(command *Command, args [][]byte, from origin) error {
	d := s.engine.judge(s.user, command, args)
	if d.reason == acl.Allowed {
		return nil
	}
	s.logDenial(d, from)
	switch from {
	case inScript:
		return errorf("ACL failure in script: %s", d.explain())
	case inTransaction:
		return resp.Error("NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. " +
			"This command is no longer allowed for the following reason: no permission to " + [...]string{
			acl.DeniedCommand: "execute the command or subcommand",
			acl.DeniedKey:     "touch the specified keys",
			acl.DeniedChannel: "access one of the channels used as arguments",
		}[d.reason])
	default:
		return resp.Error("NOPERM " + d.explain())
	}
}

// mayAlsoUse reports whether one selector allows both the command and a key that
// is not among its keys.
func (c *Call) mayAlsoUse(key []byte, access acl.Access) bool {
	r := c.engine.request(c.Command, c.Args)
	r.Args, r.Keys = append(slices.Clip(r.Args), key), append(r.Keys, acl.KeyUse{Index: len(c.Args), Access: access})
	reason, _ := c.session.user.Check(r)
	return reason == acl.Allowed
}

// authorizeKey guards a use of a key, now or later, that the command's key
// specifications do not show.
func (c *Call) authorizeKey(key []byte, access acl.Access) error {
	user := c.session.user
	if user.Unrestricted || c.mayAlsoUse(key, access) {
		return nil
	}
	d := denial{acl.DeniedKey, string(key), user.Name}
	c.session.logDenial(d, c.origin)
	return resp.Error("NOPERM " + d.explain())
}

// authorizeSortPattern guards an option of SORT that reads keys by pattern.
func (c *Call) authorizeSortPattern(option string) error {
	if user := c.session.user; user.Unrestricted || user.MayReadAnyKey(c.engine.request(c.Command, c.Args)) {
		return nil
	}
	return errorf("%s option of SORT denied due to insufficient ACL permissions.", option)
}
