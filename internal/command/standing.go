package command

import (
	"github.com/millrace/millrace/internal/keyspace"
)

// A Role is what a server does in its group.
type Role uint8

// The roles. A lone server is the leader of a group of one.
const (
	// Leader serves: its first entry has committed, and its data is complete.
	Leader Role = iota
	// Follower votes, or will once it has joined and caught up. That includes a
	// candidate, and a leader that is not yet ready.
	Follower
	// Replica keeps a copy, and never votes.
	Replica
)

// String returns the name that INFO, the metrics and the console show.
func (r Role) String() string { return [...]string{"leader", "follower", "replica"}[r] }

// A Standing is a server's place in its group. The zero value is a lone server's.
type Standing struct {
	Role Role
	// Leader is the address of the leader, which may be this server. It is empty
	// while none is known, and on a lone server that advertises none.
	Leader string
	Term   uint64
	// HandingOver is set on a leader that is passing leadership on. Commands that
	// use the data wait meanwhile.
	HandingOver bool
	// Unreadable is set while the keyspace is no state that the group committed:
	// before the first snapshot, and until a deposed leader has rebuilt it.
	Unreadable bool
}

// A GroupStatus is all that a server knows of its group.
type GroupStatus struct {
	Standing
	GroupID   string // empty for a server that has always been alone, or has yet to join
	ID        uint64
	Address   string // as advertised
	Committed uint64
	Applied   uint64 // the last entry that the keyspace reflects
	// Syncing is set while a snapshot is on its way here.
	Syncing bool
	Members []Member // this server included, once it has joined
}

// A Member is one server of a group.
type Member struct {
	ID      uint64
	Address string
	Voter   bool
	// Replica marks a member that stays a non-voter. Any other non-voter is
	// promoted once it has caught up.
	Replica   bool
	Leader    bool
	Match     uint64 // the last entry that it has synced; only the leader knows
	Reachable bool
}

// A Replicator is the part of a Host that keeps the data on several servers.
//
// Each operation calls done once, later, on the engine's goroutine. A member is
// named by its address or its decimal ID. All but the last two need the leader.
type Replicator interface {
	Group() GroupStatus
	// WriteIndex returns the log entry that holds, or will hold, the writes so far.
	WriteIndex() uint64
	// CopiesOf counts the other members that have synced an entry. It is cheap, and
	// the leader takes a turn whenever it grows.
	CopiesOf(index uint64) int

	// Transfer hands leadership to a voter, or with "" to the one furthest ahead.
	Transfer(member string, done func(error))
	// AddMember has the empty server at address join. It is done once that is a
	// member; unless it is a replica, it becomes a voter when it has caught up.
	AddMember(address string, replica bool, done func(error))
	RemoveMember(member string, done func(error))
	// PromoteMember makes a voter of a replica that has caught up.
	PromoteMember(member string, done func(error))
	// JoinAsReplica makes this server, which must be empty and alone, a replica of
	// the group at address. It is done once it has begun to try, which it does for ever.
	JoinAsReplica(address string, done func(error))
	// Detach makes this a lone server, with all that is in its log.
	Detach(done func(error))
}

// Standing returns the server's place in its group.
func (e *Engine) Standing() Standing { return e.standing }

// SetStanding tells the engine of a change. A leader that steps down closes the
// connections with replies under way: what those wait for may never commit.
func (e *Engine) SetStanding(next Standing) {
	previous := e.standing
	e.standing, e.leading = next, next.Role == Leader && !next.HandingOver && e.upstream == nil
	newTerm := next.Role != previous.Role || next.Term != previous.Term
	if newTerm && previous.Role == Leader || previous.Role == Replica && next.Role == Follower {
		e.releaseSessions()
		e.scripting.run.killed = e.scripting.run.active()
	}
	if newTerm && next.Role == Leader {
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
	case e.standing.Role != Leader:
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
