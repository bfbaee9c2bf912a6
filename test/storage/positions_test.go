package storage

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// A checkpoint ends a run of entries, so the next repeats its long field name and
// fills the block sooner. A replay without that checkpoint gets other blocks.
func TestRecoveryDeletesTheEntryThatWasDeleted(t *testing.T) {
	writers := map[string]func(testing.TB, ...string) *servers.Process{"this version": servers.Millrace, "format 1": servers.Released}
	remaining := map[string]string{"6-0": "1-0 2-0 5-0 7-0", "5-0": "1-0 2-0 6-0 7-0", "7-0 5-0": "1-0 2-0 6-0"}
	for writer, start := range writers {
		for deleted, want := range remaining {
			t.Run(fmt.Sprintf("%s deletes %s", writer, deleted), func(t *testing.T) {
				t.Parallel()
				server := start(t)
				lowerLastIDAcrossBlocks(t, wire.Connect(t, server.Addr()), deleted)
				server.Kill()
				for range 2 { // the second start replays what the first one logged, too
					server.Upgrade()
					conn := wire.Connect(t, server.Addr())
					for _, key := range []string{"s", "copy"} {
						if got := entryIDs(t, conn, key); got != want {
							t.Errorf("%s holds %s, want %s", key, got, want)
						}
					}
					conn.Must(t, "XDEL", "s", conn.Must(t, "XADD", "s", "*", "n", "v").Text)
					server.Kill()
				}
			})
		}
	}
}

func lowerLastIDAcrossBlocks(t *testing.T, conn *wire.Conn, deleted string) {
	t.Helper()
	name := strings.Repeat("n", 25_000)
	conn.Must(t, "XADD", "s", "1-0", name, "v")
	must.Succeed(t, wire.Poll(func() (bool, error) {
		return strings.Contains(conn.Must(t, "INFO", "memory").Text, "millrace_unsaved_block_bytes:0\r"), nil
	}))
	replies := conn.Ask(t, "XADD s 2-0 "+name+" v", "XADD s 3-0 "+name+" v", "XDEL s 3-0", "XSETID s 3-0 MAXDELETEDID 1-0",
		"XSETID s 2-0", "XADD s 5-0 n v", "XADD s 6-0 n v", "XADD s 7-0 n v", "COPY s copy", "XDEL s "+deleted, "XDEL copy "+deleted)
	if strings.Contains(replies, "ERR") {
		t.Fatal(replies)
	}
}

func entryIDs(t *testing.T, conn *wire.Conn, key string) string {
	t.Helper()
	var ids []string
	for _, entry := range conn.Must(t, "XRANGE", key, "-", "+").Elements {
		ids = append(ids, entry.Elements[0].Text)
	}
	return strings.Join(ids, " ")
}
