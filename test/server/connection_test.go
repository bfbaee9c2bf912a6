package server

import (
	"net"
	"strconv"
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
	write(t, conn, "XRANGE s - +\r\n")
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
	write(t, worker, "BLPOP jobs 0\r\n")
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
	write(t, stranger, strings.Repeat("PING\r\n", 4*mebibyte))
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
			if write(t, slow, request+"\r\n"); request != "GET large" {
				slow.Readable(wire.Patience)
				other.Must(t, "PUBLISH", "news", large) // and no later message makes the server look again
			}
			awaitDropped(t, server, other, slow, "client-output-buffer-limit")
		})
	}
}

// A write is never cut short, so it has to be refused beforehand.
func TestTransactionOfWritesStopsAtTheReplyLimit(t *testing.T) {
	t.Parallel()
	conn := wire.Connect(t, servers.InProcess(t, "--max-reply-size", "1kb"))
	conn.Must(t, "RPUSH", "l", strings.Repeat("x", 2000), "second")
	conn.Must(t, "XGROUP", "CREATE", "s", "g", "0", "MKSTREAM")
	for _, line := range []string{"MULTI", "LPOP l", "LPOP l", "XADD s 1-1 f v", "XREADGROUP GROUP g ann STREAMS s >", "INFO"} {
		say(t, conn, line, "?")
	}
	const refused = `-"ERR the reply would be larger than 'max-reply-size'. Ask for less at a time."`
	say(t, conn, "EXEC", `[?string, `+refused+`, "1-1", `+refused+`, `+refused+`]`)
	say(t, conn, "LRANGE l 0 -1", `["second"]`)
	say(t, conn, "XPENDING s g - + 1", "[]")
}

// Each stream's part is small enough to be built in memory, but all together are not.
func TestReadOfManyStreams(t *testing.T) {
	t.Parallel()
	const streams, entries = 60, 20
	conn := wire.Connect(t, servers.InProcess(t, "--block-size", "1kb", "--cache-size", "8kb", "--max-reply-size", "64kb"))
	var keys, fill string
	for i := range streams {
		key := "s" + strconv.Itoa(i)
		keys += key + " "
		fill += "XGROUP CREATE " + key + " g 0 MKSTREAM\r\n" + strings.Repeat(command("XADD", key, "1-*", "f", strings.Repeat("x", 200)), entries)
	}
	write(t, conn, fill)
	for range streams * (entries + 1) {
		expect(t, conn, "?")
	}
	read := func(start, id string) (n int) {
		conn.Must(t, "SAVE")
		for _, part := range conn.Must(t, strings.Fields(start+" STREAMS "+keys+strings.Repeat(id+" ", streams))...).Elements {
			n += len(part.Elements[1].Elements)
		}
		return n
	}
	same(t, read("XREAD", "0"), streams*entries)
	delivered := read("XREADGROUP GROUP g ann", ">")
	same(t, delivered < streams*entries/2, true)
	for delivered < streams*entries {
		delivered += read("XREADGROUP GROUP g ann", ">")
	}
	same(t, read("XREADGROUP GROUP g ann", "0"), streams*entries)

	say(t, conn, "MULTI", "+OK")
	say(t, conn, "XREADGROUP GROUP g ann STREAMS "+keys+strings.Repeat("0 ", streams), "+QUEUED")
	same(t, strings.Contains(wire.Format(conn.Must(t, "EXEC")), "max-reply-size"), true)
	say(t, conn, "XPENDING s0 g - + 1", `[["1-0", "ann", ?int, 2]]`)
}
