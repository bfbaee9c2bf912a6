// Package wire is a bare client for tests, and a notation for commands and replies.
// It hides nothing: no handshake, no retry, and every reply keeps its wire type.
package wire

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/testkit/must"
)

// Patience bounds every wait. It is long because only a failing test reaches it.
const Patience = 60 * time.Second

// A Conn is one connection to a server.
type Conn struct {
	net.Conn
	in *bufio.Reader
}

// Dial connects to a TCP address.
func Dial(addr string) (*Conn, error) {
	conn, err := net.DialTimeout("tcp", addr, Patience)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn, in: bufio.NewReader(conn)}, nil
}

// Connect dials for the length of a test.
func Connect(t testing.TB, addr string) *Conn {
	t.Helper()
	conn, err := Dial(addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Send writes a command.
func (c *Conn) Send(args ...string) error { return c.SendRaw(resp.AppendCommand(nil, args...)) }

// SendRaw writes bytes as they are.
func (c *Conn) SendRaw(data []byte) error {
	if err := c.SetWriteDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	_, err := c.Write(data)
	return err
}

// Receive reads the next reply. An error reply is a reply, not an error.
func (c *Conn) Receive() (resp.Reply, error) {
	if err := c.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return resp.Reply{}, err
	}
	return resp.ReadReply(c.in)
}

// Do sends a command and reads the next reply.
func (c *Conn) Do(args ...string) (resp.Reply, error) {
	if err := c.Send(args...); err != nil {
		return resp.Reply{}, err
	}
	return c.Receive()
}

// Must is Do for a command that has to succeed.
func (c *Conn) Must(t testing.TB, args ...string) resp.Reply {
	t.Helper()
	reply, err := c.Do(args...)
	if err = errors.Join(err, reply.Err()); err != nil {
		t.Fatalf("%.200s: %v", Join(args), err)
	}
	return reply
}

// Ask runs command lines, and returns their replies in the notation of the scenarios, one to a line.
func (c *Conn) Ask(t testing.TB, lines ...string) string {
	t.Helper()
	var replies []string
	for _, line := range lines {
		args, err := Split(line)
		must.Succeed(t, err)
		reply, err := c.Do(args...)
		must.Succeed(t, err)
		replies = append(replies, Format(reply))
	}
	return strings.Join(replies, "\n")
}

// Say sends raw text. It tolerates a server that has hung up, which the next read will show.
func (c *Conn) Say(t testing.TB, text string) {
	t.Helper()
	if err := c.SendRaw([]byte(text)); !IsClosed(err) {
		must.Succeed(t, err)
	}
}

// Next reads the next reply, or Closed, and returns it with want as a pattern.
func (c *Conn) Next(t testing.TB, want string) (resp.Reply, Pattern) {
	t.Helper()
	pattern, err := Parse(want)
	must.Succeed(t, err)
	reply, err := c.Receive()
	if IsClosed(err) {
		return Closed, pattern
	} else if err != nil {
		t.Fatalf("waiting for %s: %v", want, err)
	}
	return reply, pattern
}

// Readable reports whether a reply, or the end of the connection, arrives within the given time.
func (c *Conn) Readable(within time.Duration) bool {
	if err := c.SetReadDeadline(time.Now().Add(within)); err != nil {
		return true
	}
	_, err := c.in.Peek(1)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// IsClosed reports whether err means that the server closed the connection.
func IsClosed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// A ClientInfo is one line of CLIENT LIST, by field name.
type ClientInfo map[string]string

// Blocked reports whether the client waits in a blocking command.
func (info ClientInfo) Blocked() bool { return strings.Contains(info["flags"], "b") }

// Describe asks the server what it knows of another connection. The result is nil if it knows nothing.
func (c *Conn) Describe(other *Conn) (ClientInfo, error) {
	reply, err := c.Do("CLIENT", "LIST")
	if err = errors.Join(err, reply.Err()); err != nil {
		return nil, fmt.Errorf("CLIENT LIST: %w", err)
	}
	var info ClientInfo
	for line := range strings.Lines(strings.TrimPrefix(reply.Text, "txt:")) {
		if strings.Contains(line, " addr="+other.LocalAddr().String()+" ") {
			info = ClientInfo{}
			for field := range strings.FieldsSeq(line) {
				name, value, _ := strings.Cut(field, "=")
				info[name] = value
			}
		}
	}
	return info, nil
}

// AwaitBlocked waits until the other connection either blocks or has a reply to read, and says which.
func (c *Conn) AwaitBlocked(other *Conn) (blocked bool, err error) {
	err = Poll(func() (bool, error) {
		if other.Readable(time.Millisecond) {
			return true, nil
		}
		info, err := c.Describe(other)
		blocked = info.Blocked()
		return blocked, err
	})
	return blocked, err
}

// Poll calls done until it reports true or fails, for a state that no event announces.
func Poll(done func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < Patience; time.Sleep(time.Since(start) / 10) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return fmt.Errorf("still waiting after %v", Patience)
}

// Field returns the value under a name in a map, or in the flat array that stands for one in RESP2.
func Field(reply resp.Reply, name string) *resp.Reply {
	for i := 0; i+1 < len(reply.Elements); i += 2 {
		if reply.Elements[i].Text == name {
			return &reply.Elements[i+1]
		}
	}
	return &resp.Reply{Kind: '_', Null: true}
}
