// Package storage checks the data folder as an operator meets it: backups,
// check and salvage, low disk space, and folders that earlier versions wrote.
package storage

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func TestMain(m *testing.M) { servers.Main(m) }

// expect checks how the reply to a command line begins.
func expect(t *testing.T, conn *wire.Conn, line, want string) {
	t.Helper()
	if got := conn.Ask(t, line); !strings.HasPrefix(got, want) {
		t.Fatalf("%s: got %.200s, want %s", line, got, want)
	}
}

// millrace runs the program to its end, and checks its exit status and output.
func millrace(t *testing.T, wantStatus int, wantText string, args ...string) {
	t.Helper()
	if output := servers.Run(t, wantStatus, args...); !strings.Contains(output, wantText) {
		t.Fatalf("millrace %v: want %q in:\n%s", args, wantText, output)
	}
}
