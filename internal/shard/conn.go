package shard

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/network/client"
	"github.com/millrace/millrace/internal/network/forward"
	"github.com/millrace/millrace/internal/network/poll"
)

// drainTimeout is how long a client may go on sending after a protocol error.
const drainTimeout = 30 * time.Second

// A conn moves bytes between a link and a client.
type conn struct {
	clients *clients
	link    poll.Link
	client  *client.Client
	relay   *forward.Relay // nil until the shard first routes requests
	info    engine.ConnInfo

	active, runnable bool // listed as such in clients
	woken            bool // given output by others, since it last sent
	killed, closed   bool
	stays            bool // it does not move to a successor

	detach func(take func() (net.Conn, error)) // if set, gets the socket in place of its being closed

	starved   bool // listed as such in clients
	starvedAt time.Duration

	drainUntil time.Duration // when to close, if its session has ended already; otherwise 0
}

// Wake implements engine.Conn.
func (c *conn) Wake() {
	c.woken = true
	c.Continue()
}

// Continue implements engine.Conn.
func (c *conn) Continue() {
	c.Activate()
	c.scheduleIfRunnable()
}

// Kill implements engine.Conn.
func (c *conn) Kill() {
	c.killed = true
	c.Activate()
}

// Info implements engine.Conn.
func (c *conn) Info() engine.ConnInfo {
	info := c.info
	info.Forwarded = c.relay != nil && c.relay.Open()
	if c.client != nil {
		c.client.Describe(&info)
	}
	return info
}

// Activate implements forward.Conn.
func (c *conn) Activate() {
	if !c.active && !c.closed {
		c.active = true
		c.clients.active = append(c.clients.active, c)
	}
}

func (c *conn) scheduleIfRunnable() {
	if !c.runnable && c.client.Runnable() {
		c.runnable = true
		c.clients.runnable = append(c.clients.runnable, c)
	}
}

func (c *conn) receive(buf []byte) {
	if c.closed || c.client.Session().Busy() || !c.link.Reading() {
		return
	}
	if !c.client.MayReceive() {
		c.Activate() // It is then listed as starved.
		return
	}
	if c.clients.shortOfMemory() {
		buf = buf[:leanReadBytes]
	}
	switch n, err := c.link.Read(buf); {
	case n > 0:
		c.ran(c.client.Receive(buf[:n]))
	case errors.Is(err, io.EOF):
		c.endInput()
	case err != nil:
		c.close()
	}
}

func (c *conn) resume() {
	c.runnable = false
	if !c.closed && !c.client.Session().Busy() {
		c.ran(c.client.Resume())
	}
}

func (c *conn) ran(err error) {
	if err != nil {
		c.Drop(err)
	}
	c.Activate()
}

// Drop implements forward.Conn.
func (c *conn) Drop(reason error) {
	c.clients.engine.Log.Warn("closing a client", "client", c.info.Addr, "reason", reason)
	c.close()
}

// AdoptTunnel implements forward.Conn.
func (c *conn) AdoptTunnel(socket net.Conn) (poll.Link, error) {
	return c.clients.adopt(socket, endpoint{c, true})
}

// route has the client's requests go through its relay, if the engine's status calls for that.
func (c *conn) route() {
	if e := c.clients.engine; forward.Routes(e.Status()) && !e.Sharded() {
		if c.relay == nil {
			c.relay = c.clients.forwarder.NewRelay(c, c.client)
		}
		c.client.SetRouter(c.relay)
	}
}

// endForwarding is for a server that has become a node of a sharded cluster.
func (c *conn) endForwarding() {
	if proxy := c.client.Session().Proxy(); proxy != nil && !c.client.Session().Waiting() {
		proxy.SendBack()
	} else if proxy != nil {
		c.Kill()
	}
	if c.relay != nil {
		c.relay.Close()
		c.client.SetRouter(nil)
		c.client.Reconsider()
		c.relay = nil
	}
	c.Activate()
}

func (c *conn) dependence() engine.Dependence { return c.client.Session().Dependence(c.woken) }

// needs returns what the latest output must wait for.
func (c *conn) needs() (progress client.Progress) {
	switch c.dependence() {
	case engine.OnLeadership:
		progress.Confirmed = c.clients.ticket
	case engine.OnCommit:
		progress.Committed = c.clients.ticket
	case engine.Independent:
	}
	return progress
}

// forgetIfBlocked is for a client that has hung up. It is handed nothing that the rest of the turn adds.
func (c *conn) forgetIfBlocked() {
	if !c.closed && c.client.Session().Blocked() {
		c.endInput()
	}
}

func (c *conn) endInput() {
	c.client.EndInput()
	c.Activate()
}

// send writes what is released, and reports whether more is still held.
func (c *conn) send() (held bool) {
	needs := c.needs()
	c.woken = false
	if c.killed || c.closed {
		c.close()
		return false
	}
	if c.relay != nil {
		c.relay.Send()
		if c.closed {
			return false
		}
	}
	held = c.client.Hold(needs, c.clients.progress)
	c.client.Session().Settled()
	stalled, err := c.flush()
	if err == nil {
		err = c.link.Watch(c.settleMemory(stalled), stalled)
	}
	if err == nil && c.relay != nil {
		err = c.relay.Watch()
	}
	if err != nil {
		c.close()
		return false
	}
	if c.client.Finished() && c.link.Flushed() {
		c.finish()
		return false
	}
	if c.clients.successor != nil {
		c.moveOn()
	}
	if !c.closed {
		c.producePiece()
		c.scheduleIfRunnable()
	}
	return held
}

// finish ends a connection whose replies are all sent. Closing a socket with unread
// input resets it, and a client in the middle of a large write would see only that.
// So after a protocol error, input is dropped until the client hangs up.
func (c *conn) finish() {
	switch {
	case !c.client.MayBeWriting():
		c.close()
	case c.drainUntil == 0:
		c.drainUntil = c.clients.engine.Elapsed() + drainTimeout
		c.endSession()
		c.link.EndOutput()
	}
}

func (c *conn) flush() (stalled bool, err error) {
	for out := c.client.Output(); len(out) > 0; out = c.client.Output() {
		n, err := c.link.Write(out)
		c.client.Sent(n)
		if err != nil || n < len(out) {
			return true, err
		}
	}
	return false, nil
}

// producePiece continues a long reply in the background.
func (c *conn) producePiece() {
	source, out := c.client.TakeSource()
	if source == nil {
		return
	}
	piece := &client.Piece{Out: out}
	c.clients.inbox.Background(func() { piece.More, piece.Err = source.Next(&piece.Out) }, func() {
		if c.closed {
			source.Close()
			return
		}
		if piece.Err != nil {
			c.clients.engine.Log.Error("cannot finish a reply", "client", c.info.Addr, "error", piece.Err)
		}
		c.client.AddPiece(*piece)
		c.Activate()
	})
}

func (c *conn) sweep() {
	quiet := c.client.Sweep()
	if quiet && c.relay != nil {
		c.relay.Sweep()
	}
	forwarded := c.relay != nil && c.relay.InUse()
	switch s := c.client.Session(); {
	case s.TimedOut() && s.Proxy() != nil && !s.Quitting() && len(s.Sections) == 0:
		s.Proxy().SendBack() // Its client may be busy reading on its follower, and about to write.
	case s.TimedOut() && !forwarded || c.drainUntil != 0 && c.clients.engine.Elapsed() >= c.drainUntil:
		c.close()
	case forwarded && c.relay.Stalled():
		c.Activate()
	}
}

func (c *conn) endSession() {
	if c.relay != nil {
		c.relay.Close()
	}
	c.client.Close()
}

func (c *conn) close() {
	if !c.closed {
		c.closed = true
		c.endSession()
		if c.detach != nil {
			c.detach(c.link.Detach())
		} else {
			c.link.Close()
		}
		delete(c.clients.all, c)
		c.clients.sockets.Release()
	}
}
