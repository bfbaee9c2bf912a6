package forward

import (
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/replica"
)

// Routes reports whether a server in this state needs a Relay for each client.
func Routes(status replica.Status) bool { return status.Role == replica.Follower || status.HandingOver }

// A destination is where a request is to run.
type destination uint8

const (
	here destination = iota
	atLeader
	undecided // ask again when the status or the binding changes
)

// place decides where a request of the session's client is to run.
func place(e *engine.Engine, s *engine.Session, args [][]byte, binding engine.Binding) destination {
	status := e.Status()
	command, err := s.Resolve(args)
	switch {
	case s.IsSentinel():
		return here
	case s.Proxy() != nil && status.Role != replica.Leader:
		s.Proxy().SendBack()
		return undecided
	case status.Role == replica.Follower:
		e.Users.FindAdopted(&s.SignIn)
		return placeOnFollower(s, command, err == nil, binding)
	case binding != engine.NotForwarded, status.HandingOver && err == nil && !command.Has(engine.AnyServer|engine.ThisServer):
		return undecided
	}
	return here
}

func placeOnFollower(s *engine.Session, command *engine.Command, valid bool, binding engine.Binding) destination {
	switch {
	case binding == engine.Modal:
		return atLeader
	case valid && (command.Has(engine.ThisServer) || binding != engine.Bound && s.ReadsLocally(command)):
		return here
	case binding != engine.NotForwarded:
		return atLeader
	case !valid || command.Has(engine.AnyServer) || !s.Authenticated():
		return here
	case s.InTransaction(): // It began here, so it must fail here, and not run there in part.
		return here
	}
	return atLeader
}
