package membership

import (
	"context"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/internal/system/clock"
)

// roomInterval is the pause between a leader's inquiries while its disk is low.
const roomInterval = 2 * time.Second

// seekRoom has a leader that must refuse new data ask which voters need not.
func (g *Manager) seekRoom(now time.Duration) {
	f, node := g.links, g.state.Node()
	if !node.Serving() || !g.state.DiskLow() || now < f.seekRoomAt {
		return
	}
	f.seekRoomAt = clock.Never
	members, hello, dialer := node.Members().Members, g.hello(peer.ToProbe), g.loop.Dialer()
	answers := make([]peer.Answer, len(members))
	g.spawn(func() {
		ctx, cancel := context.WithTimeout(f.ctx, probeTimeout)
		defer cancel()
		var asking sync.WaitGroup
		for i, member := range members {
			if !member.Learner && member.ID != hello.ID {
				asking.Go(func() { answers[i], _ = dialer.Ask(ctx, member.Address, hello) }) // silence is no room
			}
		}
		asking.Wait()
	}, func() {
		if f.seekRoomAt = g.loop.Elapsed() + roomInterval; g.links == f && !g.midScript() && node.Serving() && g.state.DiskLow() {
			g.moveToRoom(members, answers)
		}
	})
}

// moveToRoom hands over only if a majority has room. Every member stores what the
// new leader accepts, so otherwise the group would stop where it now only refuses.
func (g *Manager) moveToRoom(members []consensus.Member, answers []peer.Answer) {
	var successor consensus.Member
	voters, roomy := 0, 0
	for i, member := range members {
		if !member.Learner {
			voters++
		}
		if answers[i].HasRoom && answers[i].ID == member.ID {
			if roomy++; g.hasCaughtUp(member.ID) {
				successor = member
			}
		}
	}
	if 2*roomy > voters && successor.ID != 0 {
		g.log.Warn("disk space is low: handing over to a server that has room", "to", successor.Address)
		g.handOverUnasked(successor.ID)
	}
}
