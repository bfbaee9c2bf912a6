// Package server checks what an operator and a Go client rely on: starting and stopping,
// limits, and that nothing confirmed is lost when the process is killed.
package server

import (
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func TestMain(m *testing.M) { servers.Main(m) }

func must[T any](t *testing.T, result interface{ Result() (T, error) }) T {
	t.Helper()
	value, err := result.Result()
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// expect checks the next reply against a pattern in the notation of the scenarios.
func expect(t *testing.T, conn *wire.Conn, want string) {
	t.Helper()
	pattern, err := wire.Parse(want)
	if err != nil {
		t.Fatal(err)
	}
	reply, err := conn.Receive()
	if wire.IsClosed(err) {
		reply, err = wire.Closed, nil
	}
	if err != nil || !pattern.Matches(reply, 2) {
		t.Fatalf("got %.300s (%v), want %s", wire.Format(reply), err, want)
	}
}

// say sends a command line, and checks the reply.
func say(t *testing.T, conn *wire.Conn, line, want string) {
	t.Helper()
	write(t, conn, line+"\r\n")
	expect(t, conn, want)
}

// write tolerates a server that has already hung up, which the next read will show.
func write(t *testing.T, conn *wire.Conn, data string) {
	t.Helper()
	if err := conn.SendRaw([]byte(data)); err != nil && !wire.IsClosed(err) {
		t.Fatal(err)
	}
}
