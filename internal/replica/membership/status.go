package membership

import (
	"cmp"

	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/consensus"
)

// members returns the group as this server last knew it.
func (g *Manager) members() consensus.Membership {
	if committed := g.state.Node().Members(); len(committed.Members) > 0 {
		return committed
	}
	return g.state.Identity().Membership
}

// address returns where the peers find this server, or "" if nobody has said.
func (g *Manager) address() string {
	self, _ := g.members().Find(g.state.Node().ID())
	return cmp.Or(g.config.Replication.Advertise, self.Address)
}

// addressOf returns "" for a peer that is neither a known member nor linked.
func (g *Manager) addressOf(id uint64) string {
	if member, found := g.members().Find(id); found {
		return member.Address
	}
	return g.links.mesh.Address(id)
}

func (g *Manager) reachable(id uint64) bool {
	return id == g.state.Node().ID() || g.links != nil && g.links.mesh.Reachable(id)
}

// Status returns the server's place, as of the last Commit.
func (g *Manager) Status() replica.Status { return g.status }

func (g *Manager) findStatus() replica.Status {
	node := g.state.Node()
	s := replica.Status{Role: replica.Follower, Term: node.Term(), HasPeers: !node.Alone(), Unreadable: !g.state.Readable() || g.search != nil}
	if node.Serving() && g.search == nil { // A server with data leads its own log while it searches.
		s.Role, s.Leader, s.HandingOver = replica.Leader, g.address(), node.HandingOver()
		return s
	}
	self, isMember := g.members().Find(node.ID())
	if self.Replica || g.search != nil && g.search.replica {
		s.Role = replica.Replica
	}
	if leader := node.Leader(); isMember && leader != 0 && leader != node.ID() {
		s.Leader = g.addressOf(leader)
	}
	return s
}

func (g *Manager) updateStatus() {
	previous := g.status
	g.status = g.findStatus()
	now := g.status
	if now.Role == previous.Role && now.Leader == previous.Leader || g.links == nil {
		return
	}
	if previous.Role == replica.Leader {
		g.links.mesh.StepDown()
	}
	switch {
	case now.Role == replica.Leader:
		g.log.Info("this server is the leader", "term", now.Term)
	case now.Leader != "":
		g.log.Info("following the leader", "leader", now.Leader, "term", now.Term)
	default:
		g.log.Info("there is no leader", "term", now.Term)
	}
}

// View implements command.Replicator.
func (g *Manager) View() replica.View {
	node := g.state.Node()
	status := replica.View{
		Status: g.status, ClusterID: g.state.Identity().Cluster, ID: node.ID(), Address: g.address(),
		Committed: node.Committed(), Applied: node.Applied(), Syncing: g.links != nil && g.links.fetching,
	}
	for _, m := range g.members().Members {
		if m.ID == node.ID() {
			m.Address = status.Address
		}
		status.Members = append(status.Members, replica.Member{
			ID: m.ID, Address: m.Address, Voter: !m.Learner, Replica: m.Replica,
			Leader: m.ID == node.Leader(), Match: g.matchOf(m.ID), Reachable: g.reachable(m.ID),
		})
	}
	return status
}

func (g *Manager) matchOf(member uint64) (found uint64) {
	g.state.Node().Matches(func(id, match uint64) {
		if id == member {
			found = match
		}
	})
	return found
}

// WriteIndex returns the log entry that holds, or will hold, the writes so far.
func (g *Manager) WriteIndex() uint64 {
	if g.state.Keyspace().HasEffects() {
		return g.state.Node().Applied() + 1
	}
	return g.state.Node().Applied()
}

// CopiesOf counts the other members that have synced an entry.
func (g *Manager) CopiesOf(index uint64) (copies int) {
	node := g.state.Node()
	node.Matches(func(id, match uint64) {
		if id != node.ID() && match >= max(index, 1) {
			copies++
		}
	})
	return copies
}
