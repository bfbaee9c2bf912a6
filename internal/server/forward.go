package server

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/peer"
)

const (
	// leaderWait is how long a request waits for a leader before it is refused.
	leaderWait = 3 * time.Second
	// redialPause is the time between attempts to reach the leader.
	redialPause = 50 * time.Millisecond
	// farewellWait is how long a former leader has to answer what it was sent.
	farewellWait = 500 * time.Millisecond
)

// The values of refuse: what becomes of requests that no leader has seen.
const (
	placeAnew = false
	refuseAll = true
)

var errNoDescriptor = errors.New("forwarding it takes a second file descriptor, and none is left: raise the limit on open files")

// A tunnel is one client's way to the leader. It exists from the first request
// that needs one, and lasts as long as that leader does.
type tunnel struct {
	leader   string
	stopDial context.CancelFunc
	socket   *conn       // once it is open; it has a link, but no client
	ended    bool        // the leader has been told that the client has hung up
	deadline *time.Timer // for reaching a leader, or for a former one's last answers
}

// forwardTo returns the leader's address, or "" unless this server follows one.
func (l *loop) forwardTo() string {
	if standing := l.engine.Standing(); standing.Role == replica.Follower {
		return standing.Leader
	}
	return ""
}

// reconsiderRoutes follows a change of the standing.
func (l *loop) reconsiderRoutes(previous replica.Status) {
	if previous.Role != replica.Follower || previous.Leader != "" {
		l.leaderSeenAt = l.Elapsed()
	}
	for c := range l.conns {
		c.client.Reconsider()
		c.activate()
	}
}

// forward moves the client's requests towards the leader.
func (c *conn) forward() {
	if c.tunnel == nil {
		if !c.loop.hasRoomForSocket() {
			c.ran(errNoDescriptor)
			return
		}
		c.tunnel = &tunnel{stopDial: func() {}}
		c.loop.sockets.tunnels.Add(1)
	}
	u, leader := c.tunnel, c.loop.forwardTo()
	switch {
	case u.socket == nil:
		c.seekLeader(leader)
	case u.leader == leader:
		u.clearDeadline()
		c.sendRequests()
	case c.client.NeedsItsLeader():
		c.setDeadline(farewellWait, placeAnew)
		c.sendRequests()
	default:
		c.endTunnel(placeAnew)
	}
}

func (c *conn) seekLeader(leader string) {
	l, u := c.loop, c.tunnel
	switch {
	case l.engine.Standing().Role != replica.Follower:
		c.endTunnel(placeAnew)
	case leader == "" && l.Elapsed()-l.leaderSeenAt > leaderWait: // no election takes that long
		c.endTunnel(refuseAll)
	default:
		c.setDeadline(leaderWait, refuseAll)
		if leader != u.leader {
			u.stopDial()
			if u.leader = leader; leader != "" {
				c.dialLeader()
			}
		}
	}
}

func (c *conn) dialLeader() {
	l, u := c.loop, c.tunnel
	ctx, cancel := context.WithCancel(context.Background())
	u.stopDial = cancel
	dialer, address, introduction := l.dialer(), u.leader, c.client.Session().Introduction()
	l.background.Go(func() {
		socket, err := introduce(ctx, dialer, address, introduction)
		l.post(func() {
			defer cancel()
			switch {
			case ctx.Err() == nil:
				c.openTunnel(socket, err)
			case err == nil:
				_ = socket.Close() // no request was sent
			case !errors.Is(err, context.Canceled):
				l.log.Debug("cannot forward to the leader", "leader", address, "reason", err)
			}
		})
	})
}

// introduce tries until ctx ends, and then returns the last failure.
func introduce(ctx context.Context, dialer peer.Dialer, address string, introduction []string) (net.Conn, error) {
	for {
		socket, err := dialer.Dial(ctx, address)
		if err == nil {
			if err = peer.Request(ctx, socket, introduction...); err == nil {
				return socket, nil
			}
			_ = socket.Close() // no request was sent
		}
		if errors.Is(err, command.ErrUserGone) {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(redialPause):
		}
	}
}

func (c *conn) openTunnel(socket net.Conn, err error) {
	l, end := c.loop, &conn{loop: c.loop, serves: c, reading: true}
	if err == nil {
		keepAlive(socket, l.config.TCPKeepAlive)
		end.link, err = l.poller.adopt(socket, end)
	}
	if err != nil {
		c.ran(err)
		return
	}
	c.client.Session().ConfirmSignIn()
	c.tunnel.socket = end
	c.tunnel.clearDeadline()
	c.activate()
}

func (c *conn) sendRequests() {
	u := c.tunnel
	requests := c.client.Requests()
	if len(requests) > 0 && !u.ended {
		// A failure also shows in reading, after the replies that did arrive.
		n, _ := u.socket.link.write(requests)
		c.client.RequestsSent(n)
	}
	if !u.ended && c.client.RequestsOver() {
		u.ended = true
		u.socket.link.endOutput()
	}
}

// watchTunnel follows sending to the client, which makes room for more replies.
func (c *conn) watchTunnel() error {
	u := c.tunnel
	if u == nil || u.socket == nil {
		return nil
	}
	return u.socket.watch(c.client.WantsReplies(), len(c.client.Requests()) > 0 && !u.ended)
}

// serveTunnels handles the events of tunnels, and returns the others.
func (l *loop) serveTunnels(events []event, buf []byte) []event {
	return slices.DeleteFunc(events, func(e event) bool {
		c := e.conn.serves
		if c == nil || e.conn.closed {
			return c != nil
		}
		// A failed socket is read to its end, whoever lags: it would report for ever.
		if e.readable && e.conn.reading || e.failed {
			c.receiveReplies(buf)
		}
		c.activate()
		return true
	})
}

func (c *conn) receiveReplies(buf []byte) {
	n, err := c.tunnel.socket.link.read(buf)
	over := err != nil
	if n > 0 {
		if over, err = c.client.ReceiveReplies(buf[:n]); err != nil {
			c.ran(err)
			return
		}
	}
	if over {
		c.endTunnel(placeAnew)
	}
}

// setDeadline ends the tunnel after a time, unless it has a deadline already.
func (c *conn) setDeadline(after time.Duration, refuse bool) {
	u := c.tunnel
	if u.deadline != nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(after, func() {
		c.loop.post(func() {
			if u.deadline == timer {
				c.endTunnel(refuse)
				c.activate()
			}
		})
	})
	u.deadline = timer
}

func (u *tunnel) clearDeadline() {
	if u.deadline != nil {
		u.deadline.Stop()
		u.deadline = nil
	}
}

// endTunnel leaves it to the client what becomes of its unanswered requests.
func (c *conn) endTunnel(refuse bool) {
	u := c.tunnel
	u.stopDial()
	u.clearDeadline()
	if u.socket != nil {
		u.socket.closed = true
		u.socket.link.close()
	}
	c.tunnel = nil
	c.loop.sockets.tunnels.Add(-1)
	c.client.EndRelay(refuse)
}
