package client_test

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/network/client"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/system/memory"
	"github.com/millrace/millrace/internal/testkit/must"
)

// An idleHost is a shard whose clock stands still, and that has room for everything.
type idleHost struct{ command.Host }

func (idleHost) Now() time.Time         { return time.Unix(1e9, 0) }
func (idleHost) Elapsed() time.Duration { return 0 }
func (idleHost) DiskLow() bool          { return false }
func (idleHost) Behind() bool           { return false }

type idleConn struct{}

func (idleConn) Wake()                 {}
func (idleConn) Continue()             {}
func (idleConn) Kill()                 {}
func (idleConn) Info() engine.ConnInfo { return engine.ConnInfo{Local: true} }

func connect(t *testing.T) *client.Client {
	cfg, host := config.Default(), idleHost{}
	e := command.NewEngine(command.NewShared(cfg, memory.NewBudget(0), slog.New(slog.DiscardHandler), host.Now()), keyspace.New(nil, keyspace.Options{}), host)
	must.Succeed(t, e.Users.Open(e))
	return client.New(must.Get(e.Connect(idleConn{})), cfg)
}

// take returns what may be sent, and counts it as sent.
func take(c *client.Client) string {
	output := string(c.Output())
	c.Sent(len(output))
	return output
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func TestRepliesLeaveInOrderAsTheirEntriesCommit(t *testing.T) {
	c := connect(t)
	for i, request := range []string{"ECHO a\r\n", "ECHO b\r\n"} {
		must.Succeed(t, c.Receive([]byte(request)))
		expect(t, "held", c.Hold(client.Progress{Committed: uint64(5 + i)}, client.Progress{Committed: 4}), true)
	}
	must.Succeed(t, c.Receive([]byte("PING\r\n")))
	c.Hold(client.Progress{}, client.Progress{Committed: 4}) // This reply waits for no entry, but follows the others.
	expect(t, "before any commit", take(c), "")
	c.Hold(client.Progress{}, client.Progress{Committed: 5})
	expect(t, "after the first", take(c), "$1\r\na\r\n")
	expect(t, "held after both", c.Hold(client.Progress{}, client.Progress{Committed: 6}), false)
	expect(t, "after both", take(c), "$1\r\nb\r\n+PONG\r\n")
}

func TestRequestsMayArriveInAnyPieces(t *testing.T) {
	const requests = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$2\r\nv1\r\nGET k\r\n"
	for cut := range len(requests) {
		c := connect(t)
		must.Succeed(t, errors.Join(c.Receive([]byte(requests[:cut])), c.Receive([]byte(requests[cut:]))))
		c.Hold(client.Progress{}, client.Progress{})
		expect(t, "the replies", take(c), "+OK\r\n$2\r\nv1\r\n")
	}
}

func TestAClientThatDoesNotReadIsPaused(t *testing.T) {
	c := connect(t)
	must.Succeed(t, c.Receive([]byte("SETRANGE k 600000 x\r\n"+strings.Repeat("GET k\r\n", 3))))
	c.Hold(client.Progress{}, client.Progress{})
	expect(t, "runnable with a backlog", c.Runnable(), false)
	expect(t, "values before the pause", strings.Count(take(c), "x\r\n"), 2)
	expect(t, "runnable once it has read", c.Runnable(), true)
	must.Succeed(t, c.Resume())
	c.Hold(client.Progress{}, client.Progress{})
	expect(t, "values after it", strings.Count(take(c), "x\r\n"), 1)
}

func TestAProtocolErrorFollowsTheRepliesAndEndsTheClient(t *testing.T) {
	c := connect(t)
	must.Succeed(t, c.Receive([]byte("PING\r\n*x\r\nPING\r\n")))
	c.Hold(client.Progress{}, client.Progress{})
	expect(t, "finished with unsent replies", c.Finished(), false)
	expect(t, "the replies", take(c), "+PONG\r\n-ERR Protocol error: invalid multibulk length\r\n")
	expect(t, "finished", c.Finished(), true)
}

func TestAnHTTPRequestIsDropped(t *testing.T) {
	expect(t, "dropped", errors.Is(connect(t).Receive([]byte("POST / HTTP/1.1\r\n")), client.ErrHTTP), true)
}

// A oneAtATime router takes a request only when it has no other.
type oneAtATime struct{ taken bytes.Buffer }

func (r *oneAtATime) Unanswered() bool { return r.taken.Len() > 0 }
func (r *oneAtATime) Stalled() bool    { return false }

func (r *oneAtATime) Route(_ [][]byte, request []byte, _ int64) bool {
	free := !r.Unanswered()
	if free {
		r.taken.Write(request)
	}
	return free
}

func TestRequestsThatARouterGivesBackRunFirst(t *testing.T) {
	c, router := connect(t), &oneAtATime{}
	c.SetRouter(router)
	must.Succeed(t, c.Receive([]byte("ECHO a\r\nECHO b\r\n")))
	c.EndInput()
	expect(t, "routed", router.taken.String(), "ECHO a\r\n")
	expect(t, "runnable or finished meanwhile", c.Runnable() || c.Finished(), false)

	c.SetRouter(nil)
	c.Unread(router.taken)
	c.Reconsider()
	must.Succeed(t, c.Resume())
	c.Hold(client.Progress{}, client.Progress{})
	expect(t, "the replies", take(c), "$1\r\na\r\n$1\r\nb\r\n")
	expect(t, "finished", c.Finished(), true)
}
