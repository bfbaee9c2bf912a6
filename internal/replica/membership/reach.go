package membership

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/internal/system/clock"
)

// A leader whose links work may still take no new connections, because of a firewall
// or a lack of descriptors. Raft sees nothing wrong, but no new client is served.
// So each follower keeps opening connections to the leader, and asks for its place
// when they fail. The leader gives way only if no member connects to it, and a follower
// asks only if some member does connect to it. A fault that all share thus moves nothing.
const (
	knockInterval = time.Second
	// maxFailedKnocks is how many in a row must fail before a follower asks.
	maxFailedKnocks = 3
	// shutTicks without a member's connection make a server count as shut. Ticks stand
	// still while the loop does, so a long command does not count.
	shutTicks = int(3 * knockInterval / consensus.TickInterval)
)

// reach is what a member knows of who takes new connections.
type reach struct {
	knockAt         time.Duration
	failedKnocks    int // at the present leader
	ticksSinceKnock int // since a member last connected to this one
}

func (r *reach) shut() bool { return r.ticksSinceKnock > shutTicks }

func (m *Manager) otherVoters() []consensus.Member {
	node := m.state.Node()
	return slices.DeleteFunc(slices.Clone(node.Members().Members), func(member consensus.Member) bool {
		return member.Learner || member.ID == node.ID()
	})
}

// probeMembers calls done in a later Step, unless the membership has ended by then.
// A member that does not answer has the zero Answer.
func (m *Manager) probeMembers(members []consensus.Member, done func([]peer.Answer)) {
	var addresses []string
	for _, member := range members {
		addresses = append(addresses, member.Address)
	}
	l, hello, dialer := m.links, m.hello(peer.ToProbe), m.loop.Dialer()
	var answers []peer.Answer
	m.spawn(func() { answers, _ = probe(l.ctx, dialer, addresses, hello) }, func() {
		if m.links == l {
			done(answers)
		}
	})
}

// knock is called at each tick. At a sign of trouble it tries every voter, so that
// each learns whether it could take the leader's place.
func (m *Manager) knock(now time.Duration) {
	l, node := m.links, m.state.Node()
	l.ticksSinceKnock++
	leader := node.Leader()
	if self, found := node.Members().Find(node.ID()); now < l.knockAt || leader == 0 || !found || self.Learner {
		return
	}
	l.knockAt = clock.Never
	targets := m.otherVoters()
	if inTrouble := l.failedKnocks > 0 || leader == node.ID() && l.shut(); !inTrouble {
		targets = slices.DeleteFunc(targets, func(member consensus.Member) bool { return member.ID != leader })
	}
	m.probeMembers(targets, func(answers []peer.Answer) {
		l.knockAt = m.loop.Elapsed() + knockInterval
		answered := slices.ContainsFunc(answers, func(answer peer.Answer) bool { return answer.ID == leader })
		if answered || leader != node.Leader() || leader == node.ID() {
			l.failedKnocks = 0
			return
		}
		l.failedKnocks++
		if l.failedKnocks >= maxFailedKnocks && !l.shut() {
			node.AskToLead()
			m.loop.Wake()
		}
	})
}

// considerGivingWay answers a follower's AskToLead.
func (m *Manager) considerGivingWay(request *raftpb.Message) {
	node := m.state.Node()
	asker, found := node.Members().Find(request.GetFrom())
	mayLead := found && !asker.Learner && m.hasCaughtUp(asker.ID)
	if mayLead && m.links.shut() && request.GetTerm() == node.Term() && node.Serving() && !node.HandingOver() && !m.midScript() {
		m.log.Warn("no member can open a connection to this server: handing over", "to", asker.Address)
		m.handOverUnasked(asker.ID)
	}
}

// declineLeadership is for a member that was elected while it rebuilds, because its log
// was the longest. Writes would otherwise wait for it to load all its data.
func (m *Manager) declineLeadership() {
	if node := m.state.Node(); node.Stale() && node.Leader() == node.ID() {
		if to := successor(m.View()); to != 0 && m.matchOf(to) > 0 {
			node.Decline(to)
			m.loop.Wake()
		}
	}
}

// ConfirmLeadership calls done, on the loop, once a majority has accepted this leader anew.
func (m *Manager) ConfirmLeadership(done func(error)) {
	m.beginAsLeader(done, func() (func() (bool, error), error) {
		m.state.RequireLeadership()
		node := m.state.Node()
		term, ticket := node.Term(), uint64(0)
		return func() (bool, error) {
			if !node.Serving() || node.Term() != term {
				return false, errNotLeader
			}
			if ticket == 0 {
				ticket = node.Ticket()
			}
			return node.Released() >= ticket, nil
		}, nil
	})
}
