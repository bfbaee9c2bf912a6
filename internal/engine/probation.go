package engine

import (
	"slices"
	"time"
)

// Members use the clients' port, and a member at maxclients must still take them:
// otherwise no follower could fetch a snapshot from a full leader. So it admits a
// connection beyond the limit on probation, and refuses it at the first command
// that no member would send.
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
	switch {
	case command.Name == "auth" || command.Name == "millrace.peer":
	case !s.engine.Full():
		s.endProbation()
	default:
		s.engine.Stats.RefusedConnections++
		s.Quit()
		return ErrTooManyClients
	}
	return nil
}

// reviewProbation settles the sessions whose time is up.
func (e *Engine) reviewProbation() {
	for len(e.probation) > 0 && e.time.elapsed-e.probation[0].connectedAt >= probationTime {
		if e.Full() {
			e.probation[0].turnAway()
		} else {
			e.probation[0].endProbation()
		}
	}
}

func (s *Session) turnAway() {
	if !s.quitting {
		s.engine.Stats.RefusedConnections++
		s.Fail(ErrTooManyClients)
	}
	s.Close()
	s.Quit()
	s.conn.Wake()
}
