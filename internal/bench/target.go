package bench

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/millrace/millrace/internal/resp"
)

// DefaultTimeout is the Timeout of a Target that sets none.
const DefaultTimeout = 30 * time.Second

// A Target says how to reach a server.
type Target struct {
	Address  string // host:port
	User     string
	Password string
	RESP3    bool
	Wrapping Wrapping
	ReadOnly bool          // send READONLY, so that a follower answers reads itself
	WaitAOF  int           // replicas that must have synced each batch of writes
	TLS      *tls.Config   // nil for plain TCP
	Timeout  time.Duration // the longest wait for a connection, a reply or progress
}

// A connection serves one command at a time, until a driver takes its socket.
type connection struct {
	socket  net.Conn
	in      *bufio.Reader
	timeout time.Duration
}

// Dial returns a connection that is authenticated and ready for commands.
func (t Target) Dial(ctx context.Context) (net.Conn, error) {
	c, err := t.dial(ctx, nil)
	if err != nil {
		return nil, err
	}
	return c.socket, nil
}

// dial connects, authenticates, chooses the protocol, and sends the greeting if there is one.
func (t Target) dial(ctx context.Context, greeting []string) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if t.TLS != nil {
		dial = (&tls.Dialer{Config: t.TLS}).DialContext
	}
	socket, err := dial(ctx, "tcp", t.Address)
	if err != nil {
		return nil, err
	}
	c := &connection{socket: socket, in: bufio.NewReader(socket), timeout: t.Timeout}
	commands := [][]string{t.handshake()}
	if t.ReadOnly {
		commands = append(commands, []string{"READONLY"})
	}
	for _, command := range append(commands, greeting) {
		if len(command) == 0 {
			continue
		}
		if _, err := c.do(command...); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (t Target) handshake() []string {
	var command []string
	if t.RESP3 {
		command = []string{"HELLO", "3"}
	}
	if t.User != "" || t.Password != "" {
		command = append(command, "AUTH", cmp.Or(t.User, "default"), t.Password)
	}
	if command == nil {
		return []string{"PING"} // a server that wants a password says so more clearly to this than to a load
	}
	return command
}

// do sends a command and waits for its reply. An error reply is an error.
func (c *connection) do(args ...string) (resp.Reply, error) {
	reply, err := c.exchange(resp.AppendCommand(nil, args...))
	if err = cmp.Or(err, reply.Err()); err != nil {
		return resp.Reply{}, fmt.Errorf("%s: %w", args[0], err)
	}
	return reply, c.socket.SetDeadline(time.Time{})
}

func (c *connection) exchange(request []byte) (resp.Reply, error) {
	if err := c.socket.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return resp.Reply{}, err
	}
	if _, err := c.socket.Write(request); err != nil {
		return resp.Reply{}, err
	}
	return resp.ReadReply(c.in)
}

// close may be called more than once.
func (c *connection) close() { _ = c.socket.Close() }
