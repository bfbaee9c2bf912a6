package engine

import (
	"slices"

	"github.com/millrace/millrace/internal/engine/users"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
)

// Authenticated reports whether the client may run commands.
func (s *Session) Authenticated() bool {
	return s.SignIn.Authenticated || !s.engine.Users.NeedsPassword()
}

// request describes a command for the rules. It is valid until the next call.
func (t *Table) request(command *Command, args [][]byte) *acl.Request {
	r := &t.lastRequest
	*r = acl.Request{Command: command.ID, Public: command.Has(NoAuth), Args: args, Keys: r.Keys[:0]}
	if command.Has(PubSub) {
		switch command.Name {
		case "publish", "spublish":
			r.Channels = 1
		case "subscribe", "ssubscribe", "psubscribe":
			r.Channels, r.Patterns = len(args)-1, command.Name == "psubscribe"
		}
		return r
	}
	for index, flags := range command.KeyIndexes(args) {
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

// Judge returns the zero Denial if the user may run the command.
func (t *Table) Judge(user *acl.User, command *Command, args [][]byte) users.Denial {
	switch reason, index := user.Check(t.request(command, args)); reason {
	case acl.Allowed:
		return users.Denial{}
	case acl.DeniedCommand:
		return users.Denial{Reason: reason, Object: command.FullName, User: user.Name}
	default:
		return users.Denial{Reason: reason, Object: string(args[index]), User: user.Name}
	}
}

// Authorize checks a command against the rules of the session's user. It is
// small enough to be inlined, so that an unrestricted user pays for one test.
func (s *Session) Authorize(command *Command, args [][]byte, from Origin) error {
	if s.SignIn.User.Unrestricted {
		return nil
	}
	return s.checkRules(command, args, from)
}

func (s *Session) checkRules(command *Command, args [][]byte, from Origin) error {
	d := s.engine.Table.Judge(s.SignIn.User, command, args)
	if d.Reason == acl.Allowed {
		return nil
	}
	s.LogDenial(d, from)
	switch from {
	case InScript:
		return resp.Errorf("ACL failure in script: %s", d.Explain())
	case InTransaction:
		return resp.Error("NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. " +
			"This command is no longer allowed for the following reason: no permission to " + [...]string{
			acl.DeniedCommand: "execute the command or subcommand",
			acl.DeniedKey:     "touch the specified keys",
			acl.DeniedChannel: "access one of the channels used as arguments",
		}[d.Reason])
	default:
		return resp.Error("NOPERM " + d.Explain())
	}
}

// LogDenial notes a refusal, for ACL LOG and INFO.
func (s *Session) LogDenial(d users.Denial, from Origin) {
	e, context := s.engine, "toplevel"
	if from == InScript {
		context = "lua"
	} else if s.transaction.open {
		context = "multi"
	}
	e.Stats.Denials[d.Reason]++
	e.Users.Denials.Add(users.LoggedDenial{Denial: d, Context: context, Client: s.Describe(), Updated: e.UnixTime()})
	e.Users.Denials.Trim(e.Config.ACLLogMaxLen)
}

// MayAlsoUse reports whether one of the user's selectors allows both the command and
// a key that is not among its keys.
func (c *Call) MayAlsoUse(key []byte, access acl.Access) bool {
	user := c.Session.SignIn.User
	if user.Unrestricted {
		return true
	}
	r := c.Engine.Table.request(c.Command, c.Args)
	r.Args, r.Keys = append(slices.Clip(r.Args), key), append(r.Keys, acl.KeyUse{Index: len(c.Args), Access: access})
	reason, _ := user.Check(r)
	return reason == acl.Allowed
}

// AuthorizeKey guards a use of a key, now or later, that the command's key
// specifications do not show.
func (c *Call) AuthorizeKey(key []byte, access acl.Access) error {
	if c.MayAlsoUse(key, access) {
		return nil
	}
	d := users.Denial{Reason: acl.DeniedKey, Object: string(key), User: c.Session.SignIn.User.Name}
	c.Session.LogDenial(d, c.Origin)
	return resp.Error("NOPERM " + d.Explain())
}

// MayReadAnyKey reports whether the command may read keys that it finds by a pattern.
func (c *Call) MayReadAnyKey() bool {
	user := c.Session.SignIn.User
	return user.Unrestricted || user.MayReadAnyKey(c.Engine.Table.request(c.Command, c.Args))
}

// TrimLogs follows a change to the settings that bound ACL LOG and the slow log.
func (e *Engine) TrimLogs() {
	e.Users.Denials.Trim(e.Config.ACLLogMaxLen)
	e.Slowlog.Trim(e.Config.SlowlogMaxLen)
}

// ReviewSessions follows a change to the users. It closes the clients whose user is
// gone, or may no longer listen to what they have subscribed to.
func (e *Engine) ReviewSessions(review users.Review) {
	if review == users.ReviewNothing {
		return
	}
	for _, s := range e.sessions {
		switch in := &s.SignIn; {
		case !e.Users.Exists(in.User), !s.Subscriptions.AllowedBy(in.User.MayListen):
			s.Dismiss()
		case review != users.ReviewSignIns || in.Proof.Opens(in.User):
		case in.User != e.Users.Default() || s.Binding() != Free: // NOAUTH would not stop it.
			s.Dismiss()
		default:
			in.Authenticated, in.Proof = false, users.Confirmed
		}
	}
}
