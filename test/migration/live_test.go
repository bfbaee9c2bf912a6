package migration

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// A couple is a real Redis with a password, and a Millrace that follows it.
type couple struct {
	*testing.T
	redis, millrace *servers.Process
	dir             string // Redis's
}

func newCouple(t *testing.T, flags ...string) couple {
	t.Parallel()
	c := couple{T: t, dir: t.TempDir()}
	c.redis = servers.Redis(t, append([]string{"--dir", c.dir, "--requirepass", "secret", "--repl-diskless-sync-delay", "0"}, flags...)...)
	c.millrace = servers.Millrace(t, "--masterauth", "secret")
	c.onRedis("XADD s 1-1 f v")
	expect(t, c.follow(), "+OK")
	c.await("XLEN s", "1")
	return c
}

func (c couple) onRedis(lines ...string) string {
	return wire.Connect(c, c.redis.Addr()).Ask(c.T, append([]string{"AUTH secret"}, lines...)...)
}

func (c couple) onMillrace(lines ...string) string {
	return wire.Connect(c, c.millrace.Addr()).Ask(c.T, lines...)
}

func (c couple) follow() string {
	host, port, _ := net.SplitHostPort(c.redis.Addr())
	return c.onMillrace("REPLICAOF " + host + " " + port)
}

func (c couple) await(line, want string) {
	c.Helper()
	conn, got := wire.Connect(c, c.millrace.Addr()), ""
	if wire.Poll(func() (bool, error) { got = conn.Ask(c.T, line); return strings.Contains(got, want), nil }) != nil {
		c.Fatalf("%s gives %s, want %s\n%s", line, got, want, c.millrace.Log())
	}
}

func TestCutOver(t *testing.T) {
	c := newCouple(t)
	expect(t, c.onMillrace("SET k v", "EVAL `return redis.call('DEL', 's')` 0", "ROLE"), "-READONLY You can't write", `"slave"`)
	expect(t, c.onRedis("SELECT 2", "INCR n", "WAIT 1 30000"), "1\n1")
	c.millrace.Kill()
	c.onRedis("SELECT 2", "INCR n")
	c.millrace.Start()
	c.onRedis("CLIENT KILL TYPE replica")
	expect(t, c.onRedis("SELECT 2", "INCR n", "WAIT 1 30000", "INFO stats"), "3\n1", `sync_full:1\r`)
	expect(t, c.onMillrace("REPLICAOF NO ONE", "SELECT 2", "INCR n", "XLEN s"), "+OK\n+OK\n4\n0")
	c.millrace.Kill()
	c.millrace.Start()
	expect(t, c.onMillrace("XADD s 2-1 f v"), `"2-1"`)
	expect(t, c.follow(), "data of its own")
}

func TestWhatWaitCountsSurvivesAKill(t *testing.T) {
	c := newCouple(t)
	for n := 1; n <= 10; n++ {
		expect(t, c.onRedis("INCR n", "WAIT 1 30000"), strconv.Itoa(n)+"\n1")
		c.millrace.Kill()
		c.millrace.Start()
		expect(t, c.onMillrace("GET n"), strconv.Quote(strconv.Itoa(n)))
	}
}

func TestAFullResyncReplacesTheData(t *testing.T) {
	c := newCouple(t, "--repl-backlog-size", "16384", "--repl-diskless-sync", "no")
	c.onMillrace("ACL SETUSER kept on")
	c.millrace.Stop()
	c.onRedis("DEL s")
	for i := range 4 {
		c.onRedis("SETRANGE big 0 "+strings.Repeat("x", 50_000), "SET after "+strconv.Itoa(i))
	}
	c.millrace.Start()
	c.await("GET after", `"3"`)
	expect(t, c.onRedis("SET last 1", "WAIT 1 30000", "INFO stats"), "+OK\n1", `sync_full:2\r`)
	c.millrace.Kill()
	c.millrace.Start()
	expect(t, c.onMillrace("EXISTS s", "DBSIZE", "ACL USERS"), "0\n3\n", "kept")
}

func TestAPrimaryThatLostItsDataIsNotFollowed(t *testing.T) {
	c := newCouple(t)
	c.redis.Kill()
	must.Succeed(t, os.RemoveAll(filepath.Join(c.dir, "dump.rdb")))
	c.redis.Start()
	c.await("INFO replication", "REPLICAOF NO ONE takes over")
	expect(t, c.onMillrace("XLEN s", "DEL s", "REPLICAOF NO ONE", "XLEN s"), "1\n-READONLY", "+OK\n1")
}

func TestAPrimaryThatRestartsFromAnOlderFileIsNotFollowed(t *testing.T) {
	c := newCouple(t)
	// SAVE is refused until Redis has noticed that the first snapshot's process has ended.
	must.Succeed(t, wire.Poll(func() (bool, error) { return !strings.Contains(c.onRedis("SAVE"), "-ERR"), nil }))
	expect(t, c.onRedis("XADD s 2-1 f v", "WAIT 1 30000"), "\"2-1\"\n1")
	c.redis.Kill()
	c.redis.Start()
	c.await("INFO replication", "takes over")
	expect(t, c.onMillrace("INFO replication"), "may have lost writes")
	expect(t, c.onMillrace("XLEN s"), "2")
}

func TestAPrimaryThatRestartsCleanlyIsFollowed(t *testing.T) {
	c := newCouple(t)
	expect(t, c.onRedis("SET k v", "WAIT 1 30000"), "+OK\n1")
	c.millrace.Stop()
	c.onRedis("SET k w")
	c.redis.Stop()
	c.redis.Start()
	c.millrace.Start()
	c.await("GET k", `"w"`)
}

func TestAnUnsupportedCommandStopsBeforeItsTransaction(t *testing.T) {
	c := newCouple(t)
	c.onRedis("MULTI", "INCR n", "ARSET a 0 x", "EXEC")
	c.await("INFO replication", "ARSET")
	expect(t, c.onMillrace("GET n", "CONFIG SET skip-unsupported yes"), "nil\n+OK")
	c.follow()
	c.await("GET n", `"1"`)
	expect(t, c.millrace.Log(), "skipped")
}

func TestAnEmptySnapshotReplacesNothing(t *testing.T) {
	c := newCouple(t, "--repl-backlog-size", "16384")
	c.millrace.Stop()
	for range 4 {
		c.onRedis("SET big "+strings.Repeat("x", 50_000), "FLUSHALL")
	}
	c.millrace.Start()
	c.await("INFO replication", "come back empty")
	expect(t, c.onMillrace("XLEN s"), "1")
}
