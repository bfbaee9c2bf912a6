package server

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/node"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

const mebibyte = 1 << 20

func command(args ...string) string { return string(resp.AppendCommand(nil, args...)) }

func TestArgumentLimit(t *testing.T) {
	t.Parallel()
	addr := servers.InProcess(t, "--proto-max-bulk-len", "1mb")
	conn := wire.Connect(t, addr)
	conn.Must(t, "XADD", "s", "1", "f", strings.Repeat("x", mebibyte))
	// The length alone is refused: the bytes need not come.
	conn.Say(t, "*5\r\n$4\r\nXADD\r\n$1\r\ns\r\n$1\r\n2\r\n$1\r\nf\r\n$1048577\r\n")
	expect(t, conn, "-ERR Protocol error: invalid bulk length")
	expect(t, conn, "closed")
	say(t, wire.Connect(t, addr), "XLEN s", "1")
}

func TestDefaultLimits(t *testing.T) {
	t.Parallel()
	conn := wire.Connect(t, servers.InProcess(t))
	say(t, conn, "CONFIG GET proto-max-bulk-len max-command-size appendfsync",
		`any{"proto-max-bulk-len": "67108864", "max-command-size": "268435456", "appendfsync": "always"}`)
	say(t, conn, "*1\r\n$67108865", "-ERR Protocol error: invalid bulk length")
}

func TestCommandAndTransactionLimit(t *testing.T) {
	t.Parallel()
	addr := servers.InProcess(t, "--max-command-size", "2mb")
	large := strings.Repeat("x", mebibyte*3/4)

	conn := wire.Connect(t, addr)
	conn.Say(t, "MULTI\r\n"+strings.Repeat(command("XADD", "s", "*", "f", large), 3)+"EXEC\r\n")
	for _, want := range []string{"+OK", "+QUEUED", "+QUEUED", `re"^ERR .*max-command-size"`, `re"^EXECABORT"`} {
		expect(t, conn, want)
	}
	conn.Say(t, command("XADD", "s", "*", "a", large, "b", large, "c", large))
	expect(t, conn, `re"^ERR .*max-command-size"`)
	say(t, wire.Connect(t, addr), "EXISTS s", "0")
}

// Client libraries write a whole command before they read, and report a failed write in place of the reply.
func TestClientThatIsStillWritingGetsItsError(t *testing.T) {
	t.Parallel()
	addr := servers.InProcess(t, "--max-command-size", "2mb", "--proto-max-bulk-len", "1mb")
	push := func(count, size int) string {
		return command(append([]string{"RPUSH", "q"}, slices.Repeat([]string{strings.Repeat("x", size)}, count)...)...)
	}
	for _, test := range []struct{ request, want string }{
		{push(32, mebibyte), `re"^ERR .*max-command-size"`},
		{push(100_000, 300), `re"^ERR .*max-command-size"`},
		{push(1, 32*mebibyte), "-ERR Protocol error: invalid bulk length"},
	} {
		conn := wire.Connect(t, addr)
		same(t, conn.SendRaw([]byte("MULTI\r\nRPUSH q first\r\n"+test.request+"EXEC\r\n")), nil)
		for _, want := range []string{"+OK", "+QUEUED", test.want, "closed"} {
			expect(t, conn, want)
		}
	}
	other := wire.Connect(t, addr)
	say(t, other, "EXISTS q", "0")
	same(t, strings.Count(other.Must(t, "CLIENT", "LIST").Text, "\n"), 1)
}

// A hastyClock moves on by a second whenever its elapsed time is read.
type hastyClock struct{ seconds atomic.Int64 }

func (*hastyClock) Now() time.Time { return time.Now() }

func (c *hastyClock) Elapsed() time.Duration { return time.Duration(c.seconds.Add(1)) * time.Second }

func TestClientThatWritesForEverAfterItsErrorIsClosed(t *testing.T) {
	t.Parallel()
	settings := config.Default()
	settings.Port, settings.Ephemeral = 0, true
	server, err := node.Start(node.Options{Config: settings, Clock: &hastyClock{}})
	same(t, err, nil)
	defer server.Close()
	conn := wire.Connect(t, server.Addr().String())
	say(t, conn, "*x", "-ERR Protocol error: invalid multibulk length")
	same(t, wire.Poll(func() (bool, error) { return wire.IsClosed(conn.Send("PING")), nil }), nil)
}

func TestEndlessInlineCommand(t *testing.T) {
	t.Parallel()
	conn := wire.Connect(t, servers.InProcess(t))
	conn.Say(t, strings.Repeat("x", 64<<10+1))
	expect(t, conn, "-ERR Protocol error: too big inline request")
}

func TestClientLimit(t *testing.T) {
	t.Parallel()
	addr := servers.InProcess(t, "--maxclients", "2")
	first, second := wire.Connect(t, addr), wire.Connect(t, addr)
	say(t, first, "PING", "+PONG")
	say(t, second, "PING", "+PONG")
	third := wire.Connect(t, addr)
	expect(t, third, "-ERR max number of clients reached")
	expect(t, third, "closed")
	say(t, first, "CLIENT KILL ADDR "+second.LocalAddr().String(), "1")
	say(t, wire.Connect(t, addr), "PING", "+PONG")
}

func TestMillionCommandsBeforeAnyRead(t *testing.T) {
	t.Parallel()
	commands := 1_000_000
	if testing.Short() {
		commands /= 10
	}
	conn := wire.Connect(t, servers.Millrace(t).Addr())
	conn.Say(t, strings.Repeat(command("XADD", "s", "1-*", "f", "v"), commands))
	for i := range commands {
		if reply, err := conn.Receive(); err != nil || reply.Text != "1-"+strconv.Itoa(i) {
			t.Fatalf("reply %d is %s (%v)", i, wire.Format(reply), err)
		}
	}
}

// A client that reads nothing is paused, holds nobody up, and gets every reply once it does read.
func TestClientThatDoesNotRead(t *testing.T) {
	t.Parallel()
	const reads = 200
	addr := servers.InProcess(t)
	slow, other := wire.Connect(t, addr), wire.Connect(t, addr)
	other.Must(t, "SET", "large", strings.Repeat("x", mebibyte))
	slow.Say(t, strings.Repeat("GET large\r\n", reads)+"SET reached end\r\n")
	slow.Readable(wire.Patience)
	for range 10 {
		say(t, other, "EXISTS reached", "0")
	}
	for range reads {
		expect(t, slow, "?string")
	}
	expect(t, slow, "+OK")
}

func TestUnreadInputLimit(t *testing.T) {
	t.Parallel()
	server := servers.Millrace(t, "--client-query-buffer-limit", "2mb")
	slow, other := wire.Connect(t, server.Addr()), wire.Connect(t, server.Addr())
	other.Must(t, "SET", "large", strings.Repeat("x", mebibyte))
	slow.Say(t, strings.Repeat("GET large\r\n", mebibyte))
	same(t, wire.Poll(func() (bool, error) {
		info, err := other.Describe(slow)
		return info == nil && strings.Contains(server.Log(), "client-query-buffer-limit"), err
	}), nil)
}

// XREADGROUP without COUNT stops at the stated size, and the next call goes on.
func TestDeliveryLimit(t *testing.T) {
	t.Parallel()
	const entries = 30
	conn := wire.Connect(t, servers.InProcess(t, "--max-delivery-size", "1mb"))
	conn.Must(t, "XGROUP", "CREATE", "s", "g", "0", "MKSTREAM")
	for range entries {
		conn.Must(t, "XADD", "s", "1-*", "f", strings.Repeat("x", mebibyte/10))
	}
	for next := 0; next < entries; {
		batch := conn.Must(t, "XREADGROUP", "GROUP", "g", "ann", "STREAMS", "s", ">").Elements[0].Elements[1].Elements
		if len(batch) > 11 {
			t.Fatalf("one reply held %d entries", len(batch))
		}
		for _, entry := range batch {
			same(t, entry.Elements[0].Text, "1-"+strconv.Itoa(next))
			next++
		}
	}
}
