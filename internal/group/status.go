package group

import (
	"cmp"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/consensus"
)

// members returns the group as this server last knew it.
func (g *Group) members() consensus.Membership {
	if committed := g.state.Node().Members(); len(committed.Members) > 0 {
		return committed
	}
	return g.state.Identity().Membership
}

// address returns where the peers find this server, or "" if nobody has said.
func (g *Group) address() string {
	self, _ := g.members().Find(g.state.Node().ID())
	return cmp.Or(g.config.Replication.Advertise, self.Address)
}

// addressOf returns "" for a peer that is neither a known member nor linked.
func (g *Group) addressOf(id uint64) string {
	if member, found := g.members().Find(id); found {
		return member.Address
	}
	return g.fellowship.mesh.Address(id)
}

func (g *Group) reachable(id uint64) bool {
	return id == g.state.Node().ID() || g.fellowship != nil && g.fellowship.mesh.Reachable(id)
}

// Standing returns the server's place, as of the last Commit.
func (g *Group) Standing() command.Standing { return g.standing }

func (g *Group) findStanding() command.Standing {
	node := g.state.Node()
	s := command.Standing{Role: command.Follower, Term: node.Term(), Unreadable: !g.state.Readable() || g.search != nil}
	if node.Serving() && g.search == nil { // A server with data leads its own log while it searches.
		s.Role, s.Leader, s.HandingOver = command.Leader, g.address(), node.HandingOver()
		return s
	}
	self, isMember := g.members().Find(node.ID())
	if self.Replica || g.search != nil && g.search.replica {
		s.Role = command.Replica
	}
	if leader := node.Leader(); isMember && leader != 0 && leader != node.ID() {
		s.Leader = g.addressOf(leader)
	}
	return s
}

func (g *Group) noteStanding() {
	g.config.Replication.Grouped = !g.state.Node().Alone()
	previous := g.standing
	g.standing = g.findStanding()
	now := g.standing
	g.loop.Settle(now)
	if now.Role == previous.Role && now.Leader == previous.Leader || g.fellowship == nil {
		return
	}
	if previous.Role == command.Leader {
		g.fellowship.mesh.StepDown()
	}
	switch {
	case now.Role == command.Leader:
		g.log.Info("this server is the leader", "term", now.Term)
	case now.Leader != "":
		g.log.Info("following the leader", "leader", now.Leader, "term", now.Term)
	default:
		g.log.Info("there is no leader", "term", now.Term)
	}
}

// Group implements command.Replicator.
func (g *Group) Group() command.GroupStatus {
	node := g.state.Node()
	status := command.GroupStatus{
		Standing: g.standing, GroupID: g.state.Identity().Group, ID: node.ID(), Address: g.address(),
		Committed: node.Committed(), Applied: node.Reflected(), Syncing: g.fellowship != nil && g.fellowship.fetching,
	}
	for _, m := range g.members().Members {
		if m.ID == node.ID() {
			m.Address = status.Address
		}
		status.Members = append(status.Members, command.Member{
			ID: m.ID, Address: m.Address, Voter: !m.Learner, Replica: m.Replica,
			Leader: m.ID == node.Leader(), Match: g.matchOf(m.ID), Reachable: g.reachable(m.ID),
		})
	}
	return status
}

func (g *Group) matchOf(member uint64) (found uint64) {
	g.state.Node().Matches(func(id, match uint64) {
		if id == member {
			found = match
		}
	})
	return found
}

// WriteIndex returns the log entry that holds, or will hold, the writes so far.
func (g *Group) WriteIndex() uint64 {
	if g.state.Keyspace().HasEffects() {
		return g.state.Node().Reflected() + 1
	}
	return g.state.Node().Reflected()
}

// CopiesOf counts the other members that have synced an entry.
func (g *Group) CopiesOf(index uint64) (copies int) {
	node := g.state.Node()
	node.Matches(func(id, match uint64) {
		if id != node.ID() && match >= max(index, 1) {
			copies++
		}
	})
	return copies
}
