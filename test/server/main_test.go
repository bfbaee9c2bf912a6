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
	if reply, pattern := conn.Next(t, want); !pattern.Matches(reply, 2) {
		t.Fatalf("got %.300s, want %s", wire.Format(reply), want)
	}
}

// say sends a command line, and checks the reply.
func say(t *testing.T, conn *wire.Conn, line, want string) {
	t.Helper()
	conn.Say(t, line+"\r\n")
	expect(t, conn, want)
}
