package engine

import (
	"strings"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/state/codec"
)

// Errors for what a member cannot do in its role.
const (
	ErrNoLeader = resp.Error("NOLEADER this server cannot reach a leader of its cluster, so the command did not run")
	ErrReplica  = resp.Error("READONLY You can't write against a read only replica.")
	ErrLoading  = resp.Error("LOADING Millrace is copying the data from its primary")
)

// role is the engine's copy of what its shard has told it about replication.
type role struct {
	replica.Status
	followsRedis bool
	asOf         asOf
	readOnly     error // the answer to writes while the data is a Redis's or a past moment's, and otherwise nil
	leadingSince int64 // Unix ms
	inTouchUntil time.Duration
	usedKeys     codec.Writer // see TakeUsedKeys
	writable     bool         // see updateWritable
}

// updateWritable derives whether the server may change its data, for a client or
// of its own accord. It must follow every change to one of these facts.
func (e *Engine) updateWritable() {
	r := &e.role
	switch {
	case r.asOf.unixMs != 0:
		r.readOnly = errAsOf(r.asOf.unixMs)
	case r.followsRedis:
		r.readOnly = ErrReplica
	default:
		r.readOnly = nil
	}
	r.writable = r.Role == replica.Leader && !r.HandingOver && r.readOnly == nil && e.waits.pause.mode == notPaused
}

// MayWrite reports whether the data may change now. While a script is half done,
// only its own commands may change it.
func (e *Engine) MayWrite() bool {
	return e.role.writable && (e.atomic.session == nil || e.atomic.session == e.current)
}

// Status returns the member's place in its cluster.
func (e *Engine) Status() replica.Status { return e.role.Status }

// IsReplica reports whether the data is a read-only copy, of a Millrace or of a Redis.
func (e *Engine) IsReplica() bool {
	return e.role.Role == replica.Replica || e.role.followsRedis || e.Sharded() && e.role.Role != replica.Leader
}

// RefusesWrites returns why a script may not write, or nil.
func (e *Engine) RefusesWrites() error {
	if e.role.readOnly == nil && e.IsReplica() {
		return ErrReplica
	}
	return e.role.readOnly
}

// FeedsReplicas reports whether this server leads a cluster that has a replica.
func (e *Engine) FeedsReplicas() bool { return e.role.HasReplicas && e.role.Role == replica.Leader }

// LeadingSince returns the Unix ms of the server's start or election.
func (c *Call) LeadingSince() int64 { return c.Engine.role.leadingSince }

// SetStatus tells the engine of a change. A leader that steps down closes the
// connections with replies under way, since what those wait for may never commit.
func (e *Engine) SetStatus(next replica.Status) {
	previous := e.role.Status
	e.role.Status = next
	newTerm := next.Role != previous.Role || next.Term != previous.Term
	if newTerm && previous.Role == replica.Leader || previous.Role == replica.Replica && next.Role == replica.Follower {
		e.releaseSessions()
	}
	if next.Role == replica.Follower && next.Leader != "" && !e.Sharded() {
		e.Unpause() // CLIENT UNPAUSE goes to the leader from now on, so nobody could end a pause here.
	}
	e.roleChanged(newTerm && next.Role == replica.Leader)
	if newTerm && next.Role == replica.Leader { // Clients that stayed blocked through an election may have missed what came.
		for name := range e.waits.queues.byName {
			e.waits.queues.markReady(name)
		}
	}
	e.reroute()
}

// FollowsRedis reports what SetFollowsRedis last set.
func (e *Engine) FollowsRedis() bool { return e.role.followsRedis }

// SetFollowsRedis makes the data read-only for clients and timers, or ends that.
func (e *Engine) SetFollowsRedis(follows bool) {
	e.role.followsRedis = follows
	e.roleChanged(!follows)
}

func (e *Engine) roleChanged(beganLeading bool) {
	if beganLeading {
		e.role.leadingSince = e.host.Now().UnixMilli()
	}
	e.updateWritable()
	e.keyspace.SuspendExpiry(!e.MayWrite())
	e.waits.queues.releaseHeld()
}

// releaseSessions closes each connection that waits for something, or has state,
// which only this server's former role could honour. The others carry on.
func (e *Engine) releaseSessions() {
	for _, s := range e.sessions {
		waitsForData := s.Blocked() || s.wait.reason == waitingForStore
		unsettled := s.dependence != Independent || s.unsentBytes() > 0 || len(s.Sections) > 0 || waitsForData || s.Binding() != Free
		if e.Sharded() {
			unsettled = s.losesOutput()
		}
		s.usedData = s.usedData && e.Sharded()
		switch {
		case s.sentinel:
		case s == e.atomic.session: // Its script is still running, and has to notice.
			s.quitting, e.atomic.deposed = true, true
			s.conn.Kill()
		case unsettled:
			s.kill()
		case s.proxy != nil && s.wait.reason != waitingForHost:
			s.proxy.SendBack()
		}
	}
}

// usesData reports whether a command reads or changes what the cluster shares.
func (s *Session) usesData(command *Command) bool {
	return !s.sentinel && (s.effectiveFlags(command)&(Write|ReadOnly|MayWrite|PubSub) != 0 || len(command.Keys) > 0 || command.Has(ChangesUsers|ShowsLibraries))
}

// ReadsLocally reports whether a follower answers the command from its own copy, however old that is.
// It leaves scripts to the leader, which is where SCRIPT LOAD goes.
func (s *Session) ReadsLocally(command *Command) bool {
	return s.ReadOnly && command.Has(ReadOnly) && !strings.HasPrefix(command.Name, "eval") && !s.engine.role.Unreadable && s.MayReadCopy()
}

// checkRole refuses what the server's place in its cluster rules out.
func (s *Session) checkRole(command *Command, args [][]byte) error {
	switch r := &s.engine.role; {
	case r.readOnly != nil && s.effectiveFlags(command)&Write != 0:
		return r.readOnly
	case s.engine.Sharded() && !s.sentinel:
		return s.route(command, args)
	case r.Role == replica.Leader:
		// A follower's client means its own server. Only a transaction brings such a command here.
		if s.proxy != nil && command.Has(ThisServer) && command.Has(Admin) {
			return resp.Errorf("'%s' concerns one server, so a follower cannot run it in a transaction", command.FullName)
		}
	case s.sentinel:
	case r.Role == replica.Follower:
		needsLeader := s.usesData(command) || !command.Has(AnyServer|ThisServer) && command.Group != "transactions"
		shared := s.sharedReadMs != 0 && !r.Unreadable
		if needsLeader && !shared && !s.ReadsLocally(command) {
			return ErrNoLeader
		}
	case s.effectiveFlags(command)&Write != 0 || command.Has(ChangesUsers):
		return ErrReplica
	case r.Unreadable && s.usesData(command) && !command.Has(PubSub):
		return ErrLoading
	case !s.MayReadCopy() && s.usesData(command) && !command.Has(PubSub):
		return ErrOutOfTouch
	}
	return nil
}

// A Dependence is what output has to wait for. Each includes those before it.
type Dependence uint8

// The kinds of Dependence.
const (
	// Independent output, as of AUTH or INFO, shows no data.
	Independent Dependence = iota
	// OnLeadership shows what had committed, which is the latest only if this member still leads.
	OnLeadership
	// OnCommit may show what has yet to commit.
	OnCommit
)

// Dependence returns that of the output since the last Settled.
// woken says that some of it was not made by the session's own Execute.
func (s *Session) Dependence(woken bool) Dependence {
	if woken && (s.usedData || s.monitoring) {
		return OnCommit
	}
	return s.dependence
}

// NoteDataShown holds the reply of a command that shows the data, though its flags do not say so.
func (s *Session) NoteDataShown() { s.depend(OnCommit) }

func (s *Session) depend(on Dependence) { s.usedData, s.dependence = true, max(s.dependence, on) }

// Settled notes that all output so far has been held.
func (s *Session) Settled() { s.dependence = Independent }
