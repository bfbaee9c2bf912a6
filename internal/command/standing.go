package command

import (
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// Standing returns the server's place in its group.
func (e *Engine) Standing() replica.Status { return e.standing }

// SetStanding tells the engine of a change. A leader that steps down closes the
// connections with replies under way: what those wait for may never commit.
func (e *Engine) SetStanding(next replica.Status) {
	previous := e.standing
	e.standing, e.leading = next, next.Role == replica.Leader && !next.HandingOver && e.upstream == nil
	newTerm := next.Role != previous.Role || next.Term != previous.Term
	if newTerm && previous.Role == replica.Leader || previous.Role == replica.Replica && next.Role == replica.Follower {
		e.releaseSessions()
		e.scripting.run.killed = e.scripting.run.active()
	}
	if newTerm && next.Role == replica.Leader {
		e.beginLeading()
	}
	e.keyspace.SuspendExpiry(!e.leading)
	e.releaseHeldWaiters()
	e.noteLeader(next.Leader)
}

// Keyspace returns the data.
func (e *Engine) Keyspace() *keyspace.Keyspace { return e.keyspace }

func (e *Engine) beginLeading() {
	e.upkeep.listeningSince = e.host.Now().UnixMilli()
}

// SetKeyspace replaces the data, after a rebuild or a snapshot.
func (e *Engine) SetKeyspace(ks *keyspace.Keyspace) {
	e.keyspace, e.users.shared.current = ks, false
	e.listenTo(ks)
	e.touchedEverything()
	ks.SuspendExpiry(!e.leading)
	for key, f := range e.fetches {
		f.stale = true
		delete(e.fetches, key)
	}
}

// releaseSessions closes each connection that waits for something, or has state,
// which only this server's former role could honour. The others carry on.
func (e *Engine) releaseSessions() {
	for _, s := range e.sessions {
		waitsForData := s.Blocked() || s.wait.reason == waitingForBlocks
		unsettled := s.dependent || s.unsentBytes() > 0 || len(s.Sections) > 0 || waitsForData || s.binding() != Free
		switch s.usedData = false; {
		case s.sentinel:
		case s == e.atomic:
			s.quitting = true // its script still runs
			s.conn.Kill()
		case unsettled:
			s.kill()
		case s.forwarded != nil && s.wait.reason != waitingForHost:
			s.sendBack()
		}
	}
}

// usesData reports whether a command reads or changes what the group shares.
func (s *Session) usesData(command *Command) bool {
	return !s.sentinel && (s.effectiveFlags(command)&(Write|ReadOnly|MayWrite|PubSub) != 0 || len(command.Keys) > 0 || changesUsers(command))
}

// checkStanding refuses what the server's place in its group rules out.
func (e *Engine) checkStanding(s *Session, command *Command) error {
	switch {
	case e.standing.Role != replica.Leader:
		return s.checkNotLeading(command)
	case s.forwarded != nil:
		return checkForwarded(command)
	}
	return nil
}

// noteDataUse makes the session's next output wait for the group.
func (s *Session) noteDataUse() { s.usedData, s.dependent = true, true }

// Dependent reports whether the output since the last Settled may show the data,
// and so must be held. Other output, as of AUTH or INFO, needs no majority.
// woken says that some of it was not made by the session's own Execute.
func (s *Session) Dependent(woken bool) bool {
	return s.dependent || woken && (s.usedData || s.monitoring)
}

// Settled notes that all output so far has been held.
func (s *Session) Settled() { s.dependent = false }
