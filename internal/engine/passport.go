package engine

import (
	"github.com/millrace/millrace/internal/engine/users"
	"github.com/millrace/millrace/internal/redis/resp"
)

// A Passport is a session on its way to another shard of the node.
type Passport struct {
	Settings
	Pass  users.Pass
	RESP3 bool
	// Request is the command that was waiting to start, if any.
	Request []byte
}

// Passport returns the session's, unless it has state or a command under way that cannot move.
func (s *Session) Passport() (_ Passport, movable bool) {
	p := Passport{Settings: s.Settings, Pass: s.engine.Users.PassFor(s.SignIn), RESP3: s.Out.RESP3}
	if s.wait.reason == waitingPostponed {
		p.Request = resp.AppendCommand(nil, resp.Strings(s.wait.saved.args)...)
	}
	return p, s.Binding() == Free && !s.sentinel && !s.quitting && (!s.Waiting() || p.Request != nil)
}

// Arrive makes a new session the one that a passport describes. The caller runs its Request.
func (s *Session) Arrive(p Passport) {
	s.Settings, s.SignIn, s.Out.RESP3 = p.Settings, s.engine.Users.Honour(p.Pass), p.RESP3
}
