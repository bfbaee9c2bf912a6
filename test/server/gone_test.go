//go:build linux

package server

import (
	"syscall"
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// While the server is stopped, the pop, the disconnection and the push gather into one turn.
func TestClientThatLeftBeforeItBlockedIsHandedNothing(t *testing.T) {
	t.Parallel()
	server := servers.Millrace(t)
	worker, producer := wire.Connect(t, server.Addr()), wire.Connect(t, server.Addr())
	say(t, producer, "PING", "+PONG")
	say(t, worker, "PING", "+PONG")
	server.Signal(syscall.SIGSTOP)
	worker.Say(t, "BLPOP jobs 0\r\n")
	same(t, worker.Close(), nil)
	producer.Say(t, "RPUSH jobs one\r\n")
	server.Signal(syscall.SIGCONT)
	expect(t, producer, "1")
	say(t, producer, "LLEN jobs", "1")
}
