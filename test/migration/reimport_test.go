package migration

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

const notImported = "has not been imported"

// snapshotOf returns an RDB file in which the key k has a value, beside a key that has expired.
func snapshotOf(value string) string {
	const expired = "\xfc\x01\x00\x00\x00\x00\x00\x00\x00\x00\x04gone\x01v"
	return "REDIS0009" + expired + "\x00\x01k" + rdbString(value) + "\xff" + strings.Repeat("\x00", 8)
}

func put(t *testing.T, dir, name, content string) {
	t.Helper()
	must.Succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func ask(t *testing.T, server *servers.Process, lines ...string) string {
	t.Helper()
	return wire.Connect(t, server.Addr()).Ask(t, lines...)
}

func restart(server *servers.Process) {
	server.Kill()
	server.Start()
}

func expectNoWarning(t *testing.T, server *servers.Process) {
	t.Helper()
	if log := server.Log(); strings.Contains(log, notImported) || strings.Contains(log, "importing") {
		t.Fatalf("the files are not new, and yet:\n%s", log)
	}
}

func TestAFailedStartDoesNotCommitItsImport(t *testing.T) {
	for _, appendOnly := range []string{"no", "yes"} {
		t.Run("appendonly "+appendOnly, func(t *testing.T) {
			t.Parallel()
			redis := servers.Redis(t, "--appendonly", appendOnly)
			flags := []string{"--dir", redis.Dir, "--appendonly", appendOnly, "--requirepass", "secret"}
			ask(t, redis, "RPUSH jobs first", "SAVE")
			expect(t, servers.Run(t, 1, append([]string{"--port", strconv.Itoa(redis.Port)}, flags...)...), "in use")
			ask(t, redis, "RPUSH jobs second")
			redis.Stop()
			expect(t, ask(t, servers.Millrace(t, flags...), "AUTH secret", "LRANGE jobs 0 -1"), `["first", "second"]`)
		})
	}
}

func TestNewFilesAreImportedUntilTheFirstWrite(t *testing.T) {
	t.Parallel()
	server := servers.Millrace(t)
	for _, value := range []string{"first", "again"} {
		put(t, server.Dir, "dump.rdb", snapshotOf(value))
		restart(server)
		expect(t, ask(t, server, "MGET k gone", "DEL absent"), `["`+value+`", nil]`)
	}
	restart(server)
	expectNoWarning(t, server)

	ask(t, server, "SET own 1")
	restart(server)
	expectNoWarning(t, server)
	put(t, server.Dir, "dump.rdb", snapshotOf("later"))
	restart(server)
	expect(t, ask(t, server, "MGET k own"), `["again", "1"]`)
	expect(t, server.Log(), notImported, filepath.Join(server.Dir, "dump.rdb"))
}

func TestEveryKindOfWriteEndsImporting(t *testing.T) {
	for name, lines := range map[string][]string{
		"deletion":    {"FLUSHALL"},
		"script":      {"EVAL `redis.call('SET', 'own', 1)` 0"},
		"transaction": {"MULTI", "SET own 1", "EXEC"},
		"user":        {"ACL SETUSER own on"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := folderWith(t, "dump.rdb", snapshotOf("first"))
			server := servers.Millrace(t, "--dir", dir)
			ask(t, server, lines...)
			want := ask(t, server, "MGET k own", "ACL USERS")
			put(t, dir, "dump.rdb", snapshotOf("later"))
			restart(server)
			expect(t, ask(t, server, "MGET k own", "ACL USERS"), want)
			expect(t, server.Log(), notImported)
		})
	}
}

func TestReplicatedWritesEndImporting(t *testing.T) {
	t.Parallel()
	for _, primary := range []*servers.Process{servers.Redis(t, "--repl-diskless-sync-delay", "0"), servers.Millrace(t)} {
		ask(t, primary, "SET k copied")
		replica := servers.Millrace(t)
		ask(t, replica, "REPLICAOF 127.0.0.1 "+strconv.Itoa(primary.Port))
		await(t, replica, "GET k", `"copied"`)
		ask(t, replica, "REPLICAOF NO ONE")
		put(t, replica.Dir, "dump.rdb", snapshotOf("later"))
		restart(replica)
		expect(t, ask(t, replica, "GET k"), `"copied"`)
	}
}

func await(t *testing.T, server *servers.Process, line, want string) {
	t.Helper()
	conn, got := wire.Connect(t, server.Addr()), ""
	err := wire.Poll(func() (bool, error) {
		got = conn.Ask(t, line)
		return strings.Contains(got, want), nil
	})
	if err != nil {
		t.Fatalf("%s gives %s, want %s\n%s", line, got, want, server.Log())
	}
}

func awaitLog(t *testing.T, server *servers.Process, want string) {
	t.Helper()
	if wire.Poll(func() (bool, error) { return strings.Contains(server.Log(), want), nil }) != nil {
		t.Fatalf("want %q in:\n%s", want, server.Log())
	}
}

func TestAFailedReimportKeepsTheEarlierOne(t *testing.T) {
	t.Parallel()
	dir := folderWith(t, "dump.rdb", snapshotOf("first"))
	server := servers.Millrace(t, "--dir", dir)
	server.Stop()
	put(t, dir, "dump.rdb", snapshotOf("later")[:30])
	expect(t, servers.Run(t, 1, "--dir", dir, "--port", strconv.Itoa(servers.Millrace(t).Port)), "nothing was imported")
	must.Succeed(t, os.Remove(filepath.Join(dir, "dump.rdb")))
	server.Start()
	expect(t, ask(t, server, "GET k"), `"first"`)
}

func TestAWrongChoiceOfFileCanBeCorrected(t *testing.T) {
	t.Parallel()
	dir := folderWith(t, "dump.rdb", snapshotOf("stale"))
	put(t, dir, "appendonly.aof", logOf([]string{"SET", "k", "current"}))
	servers.Millrace(t, "--dir", dir, "--appendonly", "no").Stop()
	servers.Millrace(t, "--dir", dir, "--appendonly", "yes").Stop()
	server := servers.Millrace(t, "--dir", dir)
	expect(t, ask(t, server, "GET k"), `"current"`)
	expectNoWarning(t, server)
}

func TestTheImportCommandReplacesAnEmptyStart(t *testing.T) {
	t.Parallel()
	server := servers.Millrace(t)
	server.Stop()
	put(t, server.Dir, "dump.rdb", snapshotOf("unwanted"))
	servers.Run(t, 0, "import", folderWith(t, "dump.rdb", snapshotOf("chosen")), "--dir", server.Dir)
	server.Start()
	expect(t, ask(t, server, "GET k"), `"chosen"`)
	expectNoWarning(t, server)
}

func TestAFolderOfTheFirstReleaseIsNeverReplaced(t *testing.T) {
	t.Parallel()
	dir := folderWith(t, "dump.rdb", snapshotOf("imported long ago"))
	must.Succeed(t, os.Chtimes(filepath.Join(dir, "dump.rdb"), time.Time{}, time.Unix(1e9, 0)))
	must.Succeed(t, os.CopyFS(dir, os.DirFS("../storage/testdata/format-1")))
	server := servers.Millrace(t, "--dir", dir)
	expectNoWarning(t, server)
	want := ask(t, server, "GET k")
	put(t, dir, "dump.rdb", snapshotOf("later"))
	restart(server)
	expect(t, ask(t, server, "GET k"), want)
	expect(t, server.Log(), notImported)
}
