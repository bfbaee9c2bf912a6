package migration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// serverWithExtras has a stream with everything that Redis's streams lack.
func serverWithExtras(t *testing.T) (*servers.Process, *wire.Conn) {
	server := servers.Millrace(t)
	conn := wire.Connect(t, server.Addr())
	replies := conn.Ask(t, "XGROUP CREATE s g $ MKSTREAM", "XGROUP CREATE s plain $", "XADD s 1-0 n gone", "XADD s 2-0 n kept",
		"XGROUP CONFIG s g ACKWAIT 600000 BACKOFF 1.5 900000 MAXDELIVER 3 DEADLETTER dead MAXPENDING 7 CONSUMERTTL 800000",
		"XREADGROUP GROUP g w STREAMS s >", "XNACK s g FATAL IDS 1 1-0", "XTRIM s MAXLEN 1", "XREDRIVE dead",
		"XCFGSET s MAXLEN 100 MAXBYTES 100000 DELREF", "XSCHEDULE s AT 4102444800002 n withdrawn", "XUNSCHEDULE s 4102444800002-1",
		"XSCHEDULE s AT 4102444800001 n last", "XSCHEDULE s AT 4102444800000 n first", "SET other key")
	if strings.Contains(replies, "ERR") {
		t.Fatal(replies)
	}
	return server, conn
}

// useExtras also shows that tokens, and what is due, have been kept.
func useExtras(t *testing.T, conn *wire.Conn) string {
	return conn.Ask(t, "XGROUP CONFIG s g", "XGROUP CONFIG s plain", "XCFGGET s", "XSCHEDULED s", "XRANGE s - +",
		"XUNSCHEDULE s 4102444800001-2", "XSCHEDULE s AT 4102444800000 n next", "XREADGROUP GROUP g w STREAMS s >")
}

func restarted(t *testing.T, server *servers.Process) *wire.Conn {
	server.Kill()
	server.Start()
	return wire.Connect(t, server.Addr())
}

func imported(t *testing.T, file string) *wire.Conn {
	dir := t.TempDir()
	servers.Run(t, 0, "import", file, "--dir", dir)
	return wire.Connect(t, servers.Millrace(t, "--dir", dir).Addr())
}

func exported(t *testing.T, server *servers.Process, scheduled string) string {
	file := filepath.Join(t.TempDir(), "dump.rdb")
	servers.Run(t, 0, "export", file, "--dir", server.Dir, "--scheduled", scheduled)
	return file
}

func TestExtrasMoveFromMillraceToMillrace(t *testing.T) {
	for way, move := range map[string]func(*testing.T, *servers.Process, *wire.Conn) *wire.Conn{
		"DUMP": func(t *testing.T, _ *servers.Process, from *wire.Conn) *wire.Conn {
			to := servers.Millrace(t)
			wire.Connect(t, to.Addr()).Must(t, "RESTORE", "s", "0", from.Must(t, "DUMP", "s").Text)
			return restarted(t, to)
		},
		"redis-cli --rdb": func(t *testing.T, from *servers.Process, _ *wire.Conn) *wire.Conn {
			file := filepath.Join(t.TempDir(), "dump.rdb")
			must.Succeed(t, exec.Command(servers.Tool(t, "redis/bin/redis-cli"), "-p", strconv.Itoa(from.Port), "--rdb", file).Run())
			return imported(t, file)
		},
		"export": func(t *testing.T, from *servers.Process, _ *wire.Conn) *wire.Conn {
			from.Stop()
			defer from.Start()
			return imported(t, exported(t, from, "keep"))
		},
	} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			server, conn := serverWithExtras(t)
			got, want := useExtras(t, move(t, server, conn)), useExtras(t, restarted(t, server))
			expect(t, want, `"redriven", 1`, `"4102444800000-3"`, `["1-0", ["n", "gone"]]`)
			if got != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}

func TestRedisLoadsWhatHasExtras(t *testing.T) {
	server, conn := serverWithExtras(t)
	payload := conn.Must(t, "DUMP", "s").Text
	server.Stop()
	for scheduled, want := range map[string]string{"keep": "kept", "omit": "kept", "add": "kept gone first last"} {
		redis := wire.Connect(t, servers.Redis(t, "--dir", filepath.Dir(exported(t, server, scheduled))).Addr())
		var values []string
		for _, entry := range redis.Must(t, "XRANGE", "s", "-", "+").Elements {
			values = append(values, entry.Elements[1].Elements[1].Text)
		}
		if got := strings.Join(values, " "); got != want {
			t.Errorf("with --scheduled %s, Redis has %q, want %q", scheduled, got, want)
		}
		redis.Must(t, "RESTORE", "restored", "0", payload)
		expect(t, redis.Ask(t, "GET other", "XRANGE restored - +"), `"key"`, `[["2-0", ["n", "kept"]]]`)
	}
}

func TestExportStopsAtScheduledEntries(t *testing.T) {
	server, _ := serverWithExtras(t)
	server.Stop()
	file := filepath.Join(t.TempDir(), "dump.rdb")
	expect(t, servers.Run(t, 1, "export", file, "--dir", server.Dir), `"s" has 3 scheduled or redriven entries`, "--scheduled")
	if _, err := os.Stat(file); err == nil {
		t.Error("the export has left a file")
	}
	expect(t, servers.Run(t, 1, "export", file, "--dir", server.Dir, "--scheduled", "later"), "add, omit or keep")
	expect(t, imported(t, exported(t, server, "omit")).Ask(t, "XSCHEDULED s", "XLEN s"), "[0, []]\n1")
	expect(t, imported(t, exported(t, server, "add")).Ask(t, "XSCHEDULED s", "XLEN s"), "[0, []]\n4")
	server.Start()
	expect(t, wire.Connect(t, server.Addr()).Ask(t, "XSCHEDULED s COUNT 0", "XLEN s"), "[2, []]\n1")
}

func TestRestoreNeedsTheRightToWriteDeadLetters(t *testing.T) {
	_, conn := serverWithExtras(t)
	payload := conn.Must(t, "DUMP", "s").Text
	expect(t, conn.Ask(t, "ACL SETUSER mover on nopass +@all ~copy", "AUTH mover any"), "+OK\n+OK")
	expect(t, conn.Ask(t, "RESTORE copy 0 "+strconv.Quote(payload), "EXISTS copy"), "NOPERM", "\n0")
}

// Redis has no entries that wait behind a group's cursor, so it must get them as unread ones.
func TestRedisDeliversTheEntriesThatWaitedForTheirKey(t *testing.T) {
	server := servers.Millrace(t)
	conn := wire.Connect(t, server.Addr())
	conn.Ask(t, "XGROUP CREATE s g $ MKSTREAM", "XGROUP CONFIG s g ORDERBY k", "XADD s 1 k a", "XADD s 2 k b", "XADD s 3 k a", "XADD s 4 k b")
	expect(t, conn.Ask(t, "XREADGROUP GROUP g w STREAMS s >"), `[["s", [["1-0", ["k", "a"]], ["2-0", ["k", "b"]]]]]`)
	server.Stop()
	redis := wire.Connect(t, servers.Redis(t, "--dir", filepath.Dir(exported(t, server, "keep"))).Addr())
	expect(t, redis.Ask(t, "XREADGROUP GROUP g w STREAMS s >", "XACK s g 1 2 3 4"), `[["s", [["3-0", ["k", "a"]], ["4-0", ["k", "b"]]]]]`, "4")
}
