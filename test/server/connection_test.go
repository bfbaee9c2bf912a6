package server

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// awaitDropped waits until the server has closed conn, and has logged the reason.
func awaitDropped(t *testing.T, server *servers.Process, observer, conn *wire.Conn, reason string) {
	t.Helper()
	same(t, wire.Poll(func() (bool, error) {
		info, err := observer.Describe(conn)
		return info == nil && strings.Contains(server.Log(), reason), err
	}), nil)
}

// The last piece is larger than the socket's buffers, so it outlasts its source.
func TestHalfClosedClientGetsAllOfALongReply(t *testing.T) {
	t.Parallel()
	const size = 16 * mebibyte
	conn := wire.Connect(t, servers.InProcess(t))
	conn.Must(t, "XADD", "s", "1-1", "f", strings.Repeat("x", size))
	conn.Say(t, "XRANGE s - +\r\n")
	same(t, conn.Conn.(*net.TCPConn).CloseWrite(), nil)
	reply, err := conn.Receive()
	same(t, err, nil)
	same(t, len(reply.Elements[0].Elements[1].Elements[1].Text), size)
	expect(t, conn, "closed")
}

func TestIdleTimeCountsFromTheReply(t *testing.T) {
	t.Parallel()
	addr := servers.InProcess(t)
	worker, other := wire.Connect(t, addr), wire.Connect(t, addr)
	idle := func() int64 {
		info, err := other.Describe(worker)
		same(t, err, nil)
		return wire.Int(info["idle"])
	}
	worker.Say(t, "BLPOP jobs 0\r\n")
	_, err := other.AwaitBlocked(worker)
	same(t, err, nil)
	same(t, wire.Poll(func() (bool, error) { return idle() >= 1, nil }), nil)
	pushed := time.Now()
	say(t, other, "RPUSH jobs one", "1")
	expect(t, worker, `["jobs", "one"]`)
	if seconds := idle(); seconds > int64(time.Since(pushed).Seconds()) {
		t.Fatalf("a client that just got its reply is idle for %d s, so timeout would close it", seconds)
	}
}

func TestStrangerCannotPileUpInput(t *testing.T) {
	t.Parallel()
	server := servers.Millrace(t, "--requirepass", "secret")
	stranger, other := wire.Connect(t, server.Addr()), wire.Connect(t, server.Addr())
	other.Must(t, "AUTH", "secret")
	stranger.Say(t, strings.Repeat("PING\r\n", 4*mebibyte))
	awaitDropped(t, server, other, stranger, "has not signed in")
}

func TestOutputLimits(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 16*mebibyte)
	for limit, request := range map[string]string{
		"normal 8mb 0 0": "GET large", "normal 0 1mb 0": "GET large", "pubsub 0 1mb 0": "SUBSCRIBE news",
	} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			server := servers.Millrace(t, "--client-output-buffer-limit", limit)
			slow, other := wire.Connect(t, server.Addr()), wire.Connect(t, server.Addr())
			other.Must(t, "SET", "large", large)
			slow.Say(t, request+"\r\n")
			if request != "GET large" {
				slow.Readable(wire.Patience)
				other.Must(t, "PUBLISH", "news", large) // and no later message makes the server look again
			}
			awaitDropped(t, server, other, slow, "client-output-buffer-limit")
		})
	}
}

// Such a client's view keeps deleted entries on disk.
func TestTimeoutClosesAClientThatAbandonsALongReply(t *testing.T) {
	t.Parallel()
	addr := servers.InProcess(t)
	slow, other := wire.Connect(t, addr), wire.Connect(t, addr)
	other.Must(t, "EVAL", "for i = 1, 32 do redis.call('XADD', 's', '*', 'f', string.rep('x', 2^20)) end", "0")
	slow.Say(t, "XRANGE s - +\r\n")
	slow.Readable(wire.Patience)
	other.Must(t, "HELLO", "3")
	other.Must(t, "SUBSCRIBE", "news") // which exempts it from the timeout
	other.Must(t, "CONFIG", "SET", "timeout", "1")
	same(t, wire.Poll(func() (bool, error) {
		info, err := other.Describe(slow)
		return info == nil, err
	}), nil)
}
