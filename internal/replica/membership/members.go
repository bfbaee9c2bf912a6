package membership

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/replica/peer"
)

var errNotLeader = errors.New("this server is not the leader")

// change proposes a membership that differs in one member, if it is its turn.
// Whoever wants the change asks again until it sees it.
func (g *Manager) change(next consensus.Membership, id uint64) {
	if node := g.state.Node(); node.CanChange() {
		next.Cluster = g.state.Identity().Cluster
		node.ChangeMembers(next, id)
		g.loop.Wake()
	}
}

// admit takes the next step towards making a member of an empty server. Everyone
// starts without a vote, so that a newcomer never holds up a commit.
func (g *Manager) admit(hello peer.Hello) error {
	node := g.state.Node()
	members := node.Members()
	if _, found := members.Find(hello.ID); found {
		return nil
	}
	if !node.Serving() || g.search != nil {
		return errNotLeader
	}
	if g.config.AppendFsync != config.FsyncAlways {
		return config.ErrLazySync
	}
	if err := g.becomeCluster(newClusterID()); g.fail(err) {
		return err
	}
	self, _ := members.Find(node.ID())
	self.Address = cmp.Or(g.address(), hello.Dialed)
	members = members.With(self)
	for _, old := range members.Members {
		if old.Address != hello.Address {
			continue
		}
		if g.reachable(old.ID) {
			return fmt.Errorf("a member that is running has the address %s", old.Address)
		}
		// Its data is gone, and with that its right to vote.
		g.change(members.Without(old.ID), old.ID)
		return nil
	}
	g.change(members.With(consensus.Member{ID: hello.ID, Address: hello.Address, Learner: true, Replica: hello.Replica}), hello.ID)
	return nil
}

// tendMembers promotes the newcomers that have caught up, and follows the
// leader's own move to a new address.
func (g *Manager) tendMembers() {
	f, node := g.links, g.state.Node()
	for _, member := range node.Members().Members {
		if !node.CanChange() {
			break
		}
		next := member
		if member.Learner && !member.Replica && g.hasCaughtUp(member.ID) {
			g.log.Info("a new member has caught up, and gets a vote", "member", member.Address)
			next.Learner = false
		}
		if member.ID == node.ID() && !node.Alone() {
			next.Address = g.address()
		} else {
			next.Address = cmp.Or(f.mesh.Address(member.ID), member.Address)
		}
		if next != member {
			g.change(node.Members().With(next), member.ID)
		}
	}
	f.committedAtTick = node.Committed()
}

// hasCaughtUp allows for the entries that are always in flight under load.
func (g *Manager) hasCaughtUp(id uint64) bool {
	return g.reachable(id) && g.matchOf(id) >= max(g.links.committedAtTick, 1)
}

// lookUp finds a member by its address or its decimal ID.
func (g *Manager) lookUp(name string) (consensus.Member, error) {
	members := g.state.Node().Members().Members
	address, _ := config.ParseAddress(name) // an ID is none
	i := slices.IndexFunc(members, func(m consensus.Member) bool {
		return address != "" && m.Address == address || strconv.FormatUint(m.ID, 10) == name
	})
	if i < 0 {
		return consensus.Member{}, fmt.Errorf("%q is not a member", name)
	}
	return members[i], nil
}

// checkMajority refuses a membership that could commit nothing at present.
func (g *Manager) checkMajority(next consensus.Membership) error {
	voters, present := 0, 0
	for _, member := range next.Members {
		if !member.Learner {
			if voters++; g.reachable(member.ID) {
				present++
			}
		}
	}
	if 2*present <= voters {
		return fmt.Errorf("that would leave %d voters, of which %d can be reached: no majority", voters, present)
	}
	return nil
}

// successor returns the reachable voter that is furthest ahead, or 0.
func (g *Manager) successor() (best uint64) {
	node := g.state.Node()
	for _, member := range node.Members().Members {
		if member.ID != node.ID() && !member.Learner && g.reachable(member.ID) && (best == 0 || g.matchOf(member.ID) > g.matchOf(best)) {
			best = member.ID
		}
	}
	return best
}
