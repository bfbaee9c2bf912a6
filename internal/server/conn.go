package server

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/network/client"
	"github.com/millrace/millrace/internal/redis/resp"
)

const (
	// refusalTimeout bounds the time spent on telling a client why it is refused.
	refusalTimeout = time.Second
	// drainTimeout is how long a client may go on sending after a protocol error.
	drainTimeout = 30 * time.Second
)

// A link is a socket that never blocks. It reports its readiness as events.
type link interface {
	// read and write return 0 and no error where they would block.
	read(buf []byte) (int, error)
	write(data []byte) (int, error)
	// watch chooses the events to report. A new link is watched for reading.
	watch(read, write bool) error
	// flushed reports whether the system has all that was written. If not, an event follows.
	flushed() bool
	// endOutput tells the other side that nothing follows what was written.
	endOutput()
	close()
	// detach is close that leaves the socket open. Another goroutine then calls
	// take for it, which may wait.
	detach() (take func() (net.Conn, error))
}

// A conn moves bytes between a link and a client, on the loop's goroutine.
type conn struct {
	loop   *loop
	link   link
	client *client.Client
	info   command.ConnInfo

	tunnel *tunnel // while its client's requests go to the leader
	serves *conn   // if it is the socket of that one's tunnel

	active, runnable bool // listed as such by the loop
	woken            bool // given output by others, since it last sent
	reading, writing bool // what the link is watched for
	killed, closed   bool
	toPeer           bool // its socket goes to the group instead of being closed

	drainUntil time.Duration // when to close, if its session has ended already; otherwise 0
}

func (l *loop) connect(socket net.Conn) {
	c := &conn{loop: l, info: describe(socket), reading: true}
	if l.config.TLS.AuthClientsUser == config.CertUserCommonName {
		c.info.CertUser = commonName(socket)
	}
	l.engine.Tick()
	session, err := l.engine.Connect(c)
	if err != nil {
		l.sockets.passing.Add(1)
		l.background.Go(func() {
			refuse(socket, err)
			l.sockets.passing.Add(-1)
		})
		return
	}
	if l.isSentinelPort(socket.LocalAddr()) {
		session.BecomeSentinel()
	}
	keepAlive(socket, l.config.TCPKeepAlive)
	c.client = client.New(session, l.config)
	if c.link, err = l.poller.adopt(socket, c); err != nil {
		l.log.Warn("cannot serve a connection", "client", c.info.Addr, "error", err)
		c.client.Close()
		return
	}
	l.conns[c] = struct{}{}
	if l.sockets.served.Store(int64(len(l.conns))); l.stopping {
		c.close()
	}
}

func describe(socket net.Conn) command.ConnInfo {
	local := socket.LocalAddr().String()
	if remote, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		return command.ConnInfo{Addr: remote.String(), LocalAddr: local, FD: -1, Local: remote.IP.IsLoopback()}
	}
	return command.ConnInfo{Addr: local + ":0", LocalAddr: local + ":0", FD: -1, Local: true, Unix: true}
}

// refuse tells a client why, as far as it cares to listen.
func refuse(socket net.Conn, reason error) {
	var out resp.Writer
	out.Error(reason.Error())
	_ = socket.SetDeadline(time.Now().Add(refusalTimeout))
	_, _ = socket.Write(out.Buf)
	_ = socket.Close()
}

// Wake implements command.Conn.
func (c *conn) Wake() {
	c.woken = true
	c.activate()
	c.scheduleIfRunnable()
}

// Kill implements command.Conn.
func (c *conn) Kill() {
	c.killed = true
	c.activate()
}

// Info implements command.Conn.
func (c *conn) Info() command.ConnInfo {
	info := c.info
	if c.client != nil {
		c.client.Describe(&info)
	}
	return info
}

func (c *conn) activate() {
	if !c.active && !c.closed {
		c.active = true
		c.loop.active = append(c.loop.active, c)
	}
}

func (c *conn) scheduleIfRunnable() {
	if !c.runnable && c.client.Runnable() {
		c.runnable = true
		c.loop.runnable = append(c.loop.runnable, c)
	}
}

func (c *conn) receive(buf []byte) {
	if c.closed || c.client.Session().Busy() || !c.reading {
		return
	}
	switch n, err := c.link.read(buf); {
	case n > 0:
		c.ran(c.client.Receive(buf[:n]))
	case errors.Is(err, io.EOF):
		c.endInput()
	case err != nil:
		c.close()
	}
}

func (c *conn) resume() {
	if c.runnable = false; !c.closed && !c.client.Session().Busy() {
		c.ran(c.client.Resume())
	}
}

func (c *conn) ran(err error) {
	if err != nil {
		c.loop.log.Warn("closing a client", "client", c.info.Addr, "reason", err)
		c.close()
	}
	c.activate()
}

func (c *conn) endInput() {
	c.client.EndInput()
	c.activate()
}

// send writes what is released, and reports whether more is still held.
func (c *conn) send() (held bool) {
	var ticket uint64
	if c.dependent() {
		ticket = c.loop.lastIndex
	}
	if c.woken = false; c.killed || c.closed {
		c.close()
		return false
	}
	if c.tunnel != nil || c.client.Forwarding() {
		if c.forward(); c.closed {
			return false
		}
	}
	held = c.client.Hold(ticket, c.loop.released)
	c.client.Session().Settled()
	stalled, err := c.flush()
	if err == nil {
		err = errors.Join(c.watch(c.client.WantsInput(stalled), stalled), c.watchTunnel())
	}
	if err != nil {
		c.close()
		return false
	}
	if c.client.Finished() && c.link.flushed() {
		c.finish()
		return false
	}
	c.producePiece()
	c.scheduleIfRunnable()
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
		c.drainUntil = c.loop.Elapsed() + drainTimeout
		c.endSession()
		c.link.endOutput()
	}
}

func (c *conn) flush() (stalled bool, err error) {
	for out := c.client.Output(); len(out) > 0; out = c.client.Output() {
		n, err := c.link.write(out)
		if c.client.Sent(n); err != nil || n < len(out) {
			return true, err
		}
	}
	return false, nil
}

func (c *conn) watch(read, write bool) error {
	if read == c.reading && write == c.writing {
		return nil
	}
	c.reading, c.writing = read, write
	return c.link.watch(read, write)
}

// producePiece continues a long reply in the background.
func (c *conn) producePiece() {
	source, out := c.client.TakeSource()
	if source == nil {
		return
	}
	piece := &client.Piece{Out: out}
	c.loop.Background(func() { piece.More, piece.Err = source.Next(&piece.Out) }, func() {
		if c.closed {
			source.Close()
			return
		}
		if piece.Err != nil {
			c.loop.log.Error("cannot finish a reply", "client", c.info.Addr, "error", piece.Err)
		}
		c.client.AddPiece(*piece)
		c.activate()
	})
}

func (c *conn) sweep() {
	c.client.Sweep()
	if c.client.TimedOut() || c.drainUntil != 0 && c.loop.Elapsed() >= c.drainUntil {
		c.close()
	} else if c.client.Stalled() {
		c.activate()
	}
}

func (c *conn) endSession() {
	if c.tunnel != nil {
		c.endTunnel(placeAnew)
	}
	c.client.Close()
}

func (c *conn) close() {
	if !c.closed {
		c.closed = true
		c.endSession()
		if c.toPeer {
			c.loop.group.Accept(c.link.detach())
		} else {
			c.link.close()
		}
		delete(c.loop.conns, c)
		c.loop.sockets.served.Store(int64(len(c.loop.conns)))
	}
}
