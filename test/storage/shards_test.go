package storage

import (
	"fmt"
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

const spreadKeys = 40

// onEach returns a command line for each of the keys that spread makes.
func onEach(format string) (lines []string) {
	for n := range spreadKeys {
		lines = append(lines, fmt.Sprintf(format, n))
	}
	return lines
}

// spread gives every shard keys, and the cluster a user and a library. It returns what describe then gives.
func spread(t *testing.T, node *servers.Process) string {
	t.Helper()
	conn := wire.Connect(t, node.Addr())
	conn.Must(t, "FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('one', function() return 1 end)")
	conn.Must(t, "ACL", "SETUSER", "archivist", "on", ">secret", "+millrace.backup", "+millrace.shards|map")
	node.Routed(onEach("XADD s%d 1 n %[1]d")...)
	return describe(node)
}

func describe(node *servers.Process) string {
	return node.Routed(append(onEach("XRANGE s%d - +"), "FCALL one 1 k")...)
}

func expectSame(t *testing.T, node *servers.Process, want string) {
	t.Helper()
	if got := describe(node); got != want || strings.Count(got, `"1-0"`) != spreadKeys {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}

func startOn(t *testing.T, dir string) *servers.Process {
	t.Helper()
	node := servers.Node(t, servers.ReserveRange(t), "--dir", dir)
	servers.AwaitSettled(t, node)
	return node
}

func TestABackupHasTheShardsOfAllNodes(t *testing.T) {
	t.Parallel()
	nodes := servers.StartSharded(t, 3, 4, "--shard-copies", "1")
	want, dirs := spread(t, nodes[0]), []string{t.TempDir(), t.TempDir(), t.TempDir()}
	for i, node := range nodes {
		millrace(t, 0, "backed up", "backup", "-p", strconv.Itoa(node.Port), "--user", "archivist", "-a", "secret", dirs[i])
		millrace(t, 0, "is sound: 40 keys in 4 shards", "check", dirs[i])
	}

	exported := t.TempDir()
	millrace(t, 0, "exported 40 keys", "export", filepath.Join(exported, "dump.rdb"), "--dir", dirs[0])
	expectSame(t, servers.Redis(t, "--dir", exported), want)

	for _, dir := range dirs[:2] {
		restored := startOn(t, dir)
		expectSame(t, restored, want)
		expect(t, wire.Connect(t, restored.Addr()), "AUTH archivist secret", "+OK")
	}

	must.Succeed(t, os.RemoveAll(filepath.Join(dirs[2], "millrace-data", "shards", "1")))
	millrace(t, 1, "damage: no shard here has the slots 4096-8191", "check", dirs[2])

	nodes[2].Stop()
	millrace(t, 0, "one node of several", "check", nodes[2].Dir)
	millrace(t, 0, "lost: no shard here has the slots", "check", nodes[2].Dir, "--salvage-to", t.TempDir())
	failed := t.TempDir()
	millrace(t, 1, "no shard here has the slots", "export", filepath.Join(failed, "dump.rdb"), "--dir", nodes[2].Dir)
	millrace(t, 1, "shard", "backup", "-p", strconv.Itoa(nodes[0].Port), "--timeout", "1s", failed)
	if left, _ := os.ReadDir(failed); len(left) > 0 {
		t.Errorf("the failures left %v", left)
	}
}

func TestABackupDuringSplitsLacksNoSlot(t *testing.T) {
	t.Parallel()
	node := servers.StartSharded(t, 3, 2)[0]
	want, port := spread(t, node), strconv.Itoa(node.Port)
	for _, shard := range []string{"1", "0"} {
		split, dir := exec.CommandContext(t.Context(), servers.Build(t), "cluster", "split", shard, "-p", port), t.TempDir()
		must.Succeed(t, split.Start())
		millrace(t, 0, "backed up", "backup", "-p", port, dir)
		must.Succeed(t, split.Wait())
		expectSame(t, startOn(t, dir), want)
	}
}

// A node that is killed so soon has its splits only in its logs.
func TestTheToolsSeeTheSplitsOfAKilledNode(t *testing.T) {
	t.Parallel()
	node := servers.Node(t, servers.ReserveRange(t))
	want, port := spread(t, node), strconv.Itoa(node.Port)
	millrace(t, 0, "done", "cluster", "split", "0", "--yes", "-p", port)
	millrace(t, 0, "done", "cluster", "split", "1", "-p", port)
	node.Kill()

	rescued := t.TempDir()
	millrace(t, 0, "is sound: 40 keys in 3 shards", "check", node.Dir)
	millrace(t, 0, "nothing was lost\nsalvaged 40 keys", "check", node.Dir, "--salvage-to", rescued)
	expectSame(t, startOn(t, rescued), want)
	millrace(t, 0, "exported 40 keys", "export", filepath.Join(t.TempDir(), "dump.rdb"), "--dir", node.Dir)

	must.Succeed(t, os.RemoveAll(filepath.Join(node.Dir, "millrace-data", "shards", "2", "store")))
	millrace(t, 1, "damage: shard 2: ", "check", node.Dir)
	millrace(t, 0, "lost: no shard here has the slots 12288-16383", "check", node.Dir, "--salvage-to", t.TempDir())
}

func TestOneShardDoesNotPassForAllTheData(t *testing.T) {
	t.Parallel()
	node := servers.Node(t, servers.ReserveRange(t), "--shards", "2")
	servers.AwaitSettled(t, node)
	conn, file := wire.Connect(t, node.Addr()), filepath.Join(node.Dir, "dump.rdb")
	expect(t, conn, "SAVE", "+OK")
	expect(t, conn, "MILLRACE.BACKUP", "-ERR this server has shards")
	expect(t, conn, "MILLRACE.BACKUP 2", "-ERR this connection cannot reach a member of shard 2")

	must.Succeed(t, os.WriteFile(file, []byte("precious"), 0o600))
	expect(t, conn, "SAVE", "-ERR cannot save: this server has shards")
	output, err := exec.CommandContext(t.Context(), servers.Tool(t, "redis/bin/redis-cli"), "-p", strconv.Itoa(node.Port+1), "--rdb", file).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "millrace backup") {
		t.Errorf("redis-cli --rdb: %v, %s", err, output)
	}
	if content := must.Get(os.ReadFile(file)); string(content) != "precious" {
		t.Errorf("the file now reads %q", content)
	}
}
