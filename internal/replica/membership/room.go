package membership

import (
	"time"

	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/internal/system/clock"
)

// roomInterval is the pause between a leader's inquiries while its disk is low.
const roomInterval = 2 * time.Second

// seekRoom has a leader whose disk is low ask the other voters whether they have room.
func (m *Manager) seekRoom(now time.Duration) {
	l, node := m.links, m.state.Node()
	if !node.Serving() || !m.state.DiskLow() || now < l.seekRoomAt {
		return
	}
	l.seekRoomAt = clock.Never
	voters := m.otherVoters()
	m.probeMembers(voters, func(answers []peer.Answer) { // A voter that does not answer counts as full.
		l.seekRoomAt = m.loop.Elapsed() + roomInterval
		if !m.midScript() && node.Serving() && m.state.DiskLow() {
			m.moveToRoom(voters, answers)
		}
	})
}

// moveToRoom hands over only if a majority has room. Every member stores what the
// new leader accepts, so otherwise the cluster would stop where it now only refuses.
func (m *Manager) moveToRoom(others []consensus.Member, answers []peer.Answer) {
	var successor consensus.Member
	voters, roomy := len(others)+1, 0
	for i, member := range others {
		if answers[i].HasRoom && answers[i].ID == member.ID {
			roomy++
			if m.hasCaughtUp(member.ID) {
				successor = member
			}
		}
	}
	if 2*roomy > voters && successor.ID != 0 {
		m.log.Warn("disk space is low: handing over to a server that has room", "to", successor.Address)
		m.handOverUnasked(successor.ID)
	}
}
