package command

import (
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
)

// A locality says which server answers a command that a follower receives.
type locality uint8

const (
	leaderOnly locality = iota
	// anyServer commands concern the connection alone. They need no leader, but
	// go there once the connection has a session there, which they may change.
	anyServer
	// thisServer commands are about the server that the client chose.
	thisServer
)

// localityOf takes a subcommand's from its parent, unless it is named itself.
func localityOf(c *Command) locality {
	switch c.FullName {
	case "shutdown", "config", "info", "role", "slowlog", "save", "bgsave", "bgrewriteaof", "lastsave", "quit",
		"replicaof", "slaveof", "millrace.backup", "millrace.peer", ForwardCommand, "millrace.group|view", "millrace.group|detach":
		return thisServer
	case "sync", "psync", "replconf": // an RDB file is not RESP, so a relay would take its bytes for marks
		return thisServer
	case "ping", "echo", "time", "select", "hello", "auth", "reset", "command", "cluster", "asking", "readonly", "readwrite",
		"client|setname", "client|getname", "client|setinfo", "client|reply", "client|no-touch", "client|no-evict", "acl|whoami":
		return anyServer
	}
	if c.parent != nil {
		return c.parent.locality
	}
	return leaderOnly
}

// A Binding says how far a connection depends on its session at the leader.
type Binding uint8

// The bindings, from the weakest.
const (
	// NotForwarded has no session there.
	NotForwarded Binding = iota
	// Free has one that its profile describes in full, so another leader can make it anew.
	Free
	// Bound has watches, subscriptions or tracking there, which end with that session.
	Bound
	// Modal is also in a mode, such as MULTI, that gives every command another meaning.
	Modal
)

func (s *Session) binding() Binding {
	switch {
	case s.transaction.open || s.speaksOnlyPubSub() || s.replies >= replySkipNext:
		return Modal
	case s.subscribed || s.monitoring || s.tracking.on || len(s.transaction.watched) > 0:
		return Bound
	}
	return Free
}

// A Place is where a request is to run.
type Place uint8

// The places.
const (
	Here Place = iota
	AtLeader
	// Undecided is to be asked again when the standing or the binding changes.
	Undecided
)

// Routed reports whether a request may have any Place but Here.
func (s *Session) Routed() bool {
	return s.engine.standing.Role == replica.Follower || s.engine.standing.HandingOver
}

// Place decides where a request of the session's client is to run.
func (s *Session) Place(args [][]byte, binding Binding) Place {
	standing := &s.engine.standing
	command, err := s.table.resolve(args, s.lastCommand)
	s.lastCommand, s.activeAt = command, s.engine.elapsed
	switch {
	case s.sentinel:
		return Here
	case s.forwarded != nil && standing.Role != replica.Leader:
		s.sendBack()
		return Undecided
	case standing.Role == replica.Follower:
		return s.placeOnFollower(command, err == nil, binding)
	case binding != NotForwarded, standing.HandingOver && err == nil && command.locality == leaderOnly:
		return Undecided
	}
	return Here
}

func (s *Session) placeOnFollower(command *Command, valid bool, binding Binding) Place {
	s.findAdoptedUser()
	switch {
	case binding == Modal:
		return AtLeader
	case valid && (command.locality == thisServer || binding != Bound && s.readsLocally(command)):
		return Here
	case binding != NotForwarded:
		return AtLeader
	case !valid || command.locality == anyServer || !s.Authenticated():
		return Here
	case s.transaction.open: // it began here, so it must fail here, not run there in part
		return Here
	}
	return AtLeader
}

// readsLocally leaves scripts to the leader, which is where SCRIPT LOAD goes.
func (s *Session) readsLocally(command *Command) bool {
	return s.readOnly && command.has(ReadOnly) && command.Group != "scripting" && !s.engine.standing.Unreadable
}

const (
	errNoLeader = resp.Error("NOLEADER this server cannot reach a leader of its group, so the command did not run")
	errReplica  = resp.Error("READONLY You can't write against a read only replica.")
	errLoading  = resp.Error("LOADING Millrace is copying the data from its primary")
)

// checkNotLeading refuses what a follower or a replica cannot run itself.
func (s *Session) checkNotLeading(command *Command) error {
	standing := &s.engine.standing
	switch {
	case s.sentinel:
	case standing.Role == replica.Follower:
		needsLeader := s.usesData(command) || command.locality == leaderOnly && command.Group != "transactions"
		if needsLeader && !s.readsLocally(command) {
			return errNoLeader
		}
	case s.effectiveFlags(command)&Write != 0 || changesUsers(command):
		return errReplica
	case standing.Unreadable && s.usesData(command) && !command.has(PubSub):
		return errLoading
	}
	return nil
}

// readOnly is READONLY or READWRITE. A server without peers refuses both, as Redis does.
func readOnly(on bool) func(*Call) error {
	return func(c *Call) error {
		if e := c.engine; e.standing.Role == replica.Leader && len(e.host.View().Members) <= 1 {
			return refuseCluster(c)
		}
		c.session.readOnly = on
		c.Out.OK()
		return nil
	}
}
