package server

import (
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/peer"
)

var errOversized = errors.New("a write of the primary does not fit a log entry")

// groupLoop is the loop as its group sees it.
type groupLoop struct {
	*loop
}

func (l groupLoop) Post(task func())    { l.post(task) }
func (l groupLoop) Wake()               { l.wake() }
func (l groupLoop) Dialer() peer.Dialer { return l.dialer() }

// dialer returns a Dialer with the credentials that are set now.
func (l *loop) dialer() peer.Dialer {
	r := &l.config.Replication
	return peer.Dialer{Network: l.network, TLS: l.peerTLS, User: r.MasterUser, Password: r.MasterAuth}
}

func (l *loop) step() error {
	idle := l.group.Idle()
	if !idle && slices.ContainsFunc(l.active, func(c *conn) bool { return c.dependent() && c.client.HasNewOutput() }) {
		l.state.RequireLeadership()
	}
	if l.follower.Following() && l.state.Oversized() {
		l.follower.Halt(errOversized) // what follows in the primary's stream would build on what is refused
	}
	ready, err := l.group.Step()
	l.lastIndex, l.released = ready.Ticket, ready.Released
	if ready.Keyspace != nil {
		l.engine.SetKeyspace(ready.Keyspace)
	}
	if ready.Status != l.engine.Standing() {
		l.standingChanged(ready.Status)
	}
	if err := l.engine.FollowUsers(); err != nil {
		l.log.Error("cannot bring the users into line with the group", "error", err)
	}
	l.engine.EndCopyWaits()
	return err
}

// dependent reports whether the latest output must wait for the group.
func (c *conn) dependent() bool { return c.client.Session().Dependent(c.woken) }

// quiesce ends all reading of a store that is about to be replaced.
func (l *loop) quiesce() {
	for c := range l.conns {
		if len(c.client.Session().Sections) > 0 {
			c.Kill()
		}
	}
	l.dumper.Interrupt()
	l.jobs.Wait()
}

// Shutdown implements command.Host. A leader first hands over, so that its group
// need not wait for an election.
func (l *loop) Shutdown() {
	if l.engine.Busy() || !l.group.CanHandOver() {
		l.stopping = true
		return
	}
	l.group.Transfer("", func(err error) {
		if l.stopping = true; err != nil {
			l.log.Warn("stopping without a successor", "reason", err)
		}
	})
}

// AcceptPeer implements command.Host.
func (l *loop) AcceptPeer(from command.Conn) {
	if c, ok := from.(*conn); ok {
		c.toPeer = true
	}
}

// standingChanged runs on the loop whenever the server's place in its group changes.
func (l *loop) standingChanged(next replica.Status) {
	previous := l.engine.Standing()
	l.engine.SetStanding(next)
	l.reconsiderRoutes(previous)
}
