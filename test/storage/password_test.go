package storage

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func backUp(t *testing.T, p *servers.Process, flags ...string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	millrace(t, 0, "backed up", append([]string{"backup", "-p", strconv.Itoa(p.Port), dir}, flags...)...)
	return dir
}

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	copied := t.TempDir()
	must.Succeed(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func aclFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "users.acl")
	must.Succeed(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// expectAtStart starts a server on dir, checks pairs of a command and its reply on a new connection each, and kills it.
func expectAtStart(t *testing.T, dir string, flags []string, pairs ...string) {
	t.Helper()
	p := servers.Millrace(t, append([]string{"--dir", dir}, flags...)...)
	for i := 0; i < len(pairs); i += 2 {
		expect(t, wire.Connect(t, p.Addr()), pairs[i], pairs[i+1])
	}
	p.Kill()
}

func TestABackupKeepsItsPassword(t *testing.T) {
	t.Parallel()
	original := servers.Millrace(t, "--requirepass", "first")
	conn := wire.Connect(t, original.Addr())
	conn.Ask(t, "AUTH first", "SET k v", "CONFIG SET requirepass second", "ACL SETUSER worker on >work")
	backup := backUp(t, original, "-a", "second")

	dir := copyOf(t, backup)
	millrace(t, 0, "exported 1 keys", "export", filepath.Join(t.TempDir(), "dump.rdb"), "--dir", dir) // This opens the folder too.
	for range 2 {
		expectAtStart(t, dir, nil, "GET k", "-NOAUTH", "AUTH first", "-WRONGPASS", "AUTH second", "+OK", "AUTH worker work", "+OK")
	}
	expectAtStart(t, dir, []string{"--user", "default", "on", "nopass", "~*", "&*", "+@all"}, "GET k", `"v"`)

	dir = copyOf(t, backup)
	expectAtStart(t, dir, []string{"--requirepass", "own"}, "AUTH second", "-WRONGPASS", "AUTH own", "+OK")
	expectAtStart(t, dir, nil, "GET k", `"v"`) // That password was its own, so it goes with the directive.

	original.Stop()
	restored := copyOf(t, original.Dir)
	must.Succeed(t, durable.ServeAsOf(vfs.Default, filepath.Join(restored, durable.FolderName), 1))
	expectAtStart(t, restored, []string{"--requirepass", ""}, "GET k", "-NOAUTH", "AUTH second", "+OK")
	expectAtStart(t, original.Dir, nil, "GET k", `"v"`)
}

func TestABackupKeepsTheUsersOfAnACLFile(t *testing.T) {
	t.Parallel()
	original := servers.Millrace(t, "--aclfile", aclFile(t, "user default off\nuser admin on >old ~* +@all\nuser former on >gone\n"))
	backup := backUp(t, original, "--user", "admin", "-a", "old")

	dir := copyOf(t, backup)
	for range 2 {
		expectAtStart(t, dir, nil, "GET k", "-NOAUTH", "AUTH admin old", "+OK", "AUTH former gone", "+OK")
	}
	for range 2 {
		expectAtStart(t, backup, []string{"--aclfile", aclFile(t, "user admin on >new ~* +@all\n")},
			"GET k", "-NOAUTH", "AUTH admin old", "-WRONGPASS", "AUTH admin new", "+OK", "AUTH former gone", "-WRONGPASS")
	}
}

func TestTheBackupOfAMemberKeepsItsClustersPassword(t *testing.T) {
	t.Parallel()
	cluster := servers.StartCluster(t, "first")
	leader := cluster.Leader()
	cluster.Connect(leader).Must(t, "CONFIG", "SET", "requirepass", "second")
	backup := backUp(t, leader, "-a", "second")

	// It cannot lead while it waits for its peers.
	ports := servers.ReservePorts(t, 2)
	own, absent := "127.0.0.1:"+strconv.Itoa(ports[0]), "127.0.0.1:"+strconv.Itoa(ports[1])
	waiting := servers.Node(t, ports[0], "--dir", copyOf(t, backup), "--peers", own+","+absent)
	expect(t, wire.Connect(t, waiting.Addr()), "PING", "-NOAUTH")
	expect(t, wire.Connect(t, waiting.Addr()), "AUTH second", "+OK")

	for range 2 {
		expectAtStart(t, backup, nil, "GET k", "-NOAUTH", "AUTH second", "+OK")
	}
}

func TestEveryShardOfABackupKeepsItsPassword(t *testing.T) {
	t.Parallel()
	original := servers.StartSharded(t, 1, 2)[0]
	wire.Connect(t, original.Addr()).Must(t, "CONFIG", "SET", "requirepass", "secret")
	restored := servers.Node(t, servers.ReserveRange(t), "--dir", backUp(t, original, "-a", "secret"))
	for range 2 {
		for shard := range 2 {
			conn := wire.Connect(t, "127.0.0.1:"+strconv.Itoa(restored.Port+shard))
			expect(t, conn, "DBSIZE", "-NOAUTH")
			expect(t, conn, "AUTH secret", "+OK")
		}
		restored.Kill()
		restored.Start()
	}
}
