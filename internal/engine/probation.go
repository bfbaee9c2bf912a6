package engine

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/engine/settings"
)

// Members use the clients' port, and a member at maxclients must still take them:
// otherwise no follower could fetch a snapshot from a full leader. So it admits a
// connection beyond the limit on probation, and refuses it at the first command
// that no member would send. Protected mode works alike, so that removing the password
// does not part the members.
const (
	// maxOnProbation stays within the sockets that the listeners spare.
	maxOnProbation = 16
	// probationTime is how long a connection may take to show that it is a member's.
	probationTime = 2 * time.Second
)

// Full reports whether the server has as many clients as maxclients allows.
func (e *Engine) Full() bool { return len(e.sessions)-len(e.probation) >= e.Config.MaxClients }

// beginProbation makes room by refusing the oldest, so that silent clients cannot keep a member out.
func (s *Session) beginProbation() {
	e := s.engine
	if len(e.probation) == maxOnProbation {
		e.probation[0].turnAway()
	}
	s.onProbation, e.probation = true, append(e.probation, s)
}

func (s *Session) endProbation() {
	if e := s.engine; s.onProbation {
		s.onProbation = false
		e.probation = slices.DeleteFunc(e.probation, func(other *Session) bool { return other == s })
	}
}

// checkProbation makes a client like any other of the session, if there is room by now.
func (s *Session) checkProbation(command *Command) error {
	s.unwelcome = s.unwelcome && !s.engine.Users.IsMember(s.SignIn)
	switch {
	case s.unwelcome && command.Name != "auth":
		return s.refuse()
	case command.Name == "auth" || command.Name == "millrace.peer" || command.Name == settings.Command:
	case !s.engine.Full():
		s.endProbation()
	default:
		return s.refuse()
	}
	return nil
}

// refuse has the connection closed, and returns the reason to send first.
func (s *Session) refuse() error {
	s.engine.Stats.RefusedConnections++
	s.Quit()
	if s.unwelcome {
		return errProtectedMode
	}
	return ErrTooManyClients
}

// reviewProbation settles the sessions whose time is up.
func (e *Engine) reviewProbation() {
	for len(e.probation) > 0 && e.time.elapsed-e.probation[0].connectedAt >= probationTime {
		if e.Full() || e.probation[0].unwelcome {
			e.probation[0].turnAway()
		} else {
			e.probation[0].endProbation()
		}
	}
}

func (s *Session) turnAway() {
	if !s.quitting {
		s.Fail(s.refuse())
	}
	s.Close()
	s.Quit()
	s.conn.Wake()
}
