package migration

import (
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// bitnami is what that chart sets by default.
const bitnami = "appendonly yes\nsave \"\"\nrename-command FLUSHDB \"\"\nrename-command FLUSHALL \"\"\n"

func TestRenamedCommandsAreReplayedUnderBothNames(t *testing.T) {
	conf := folderWith(t, "redis.conf", bitnami+"rename-command RPUSH enqueue\n") + "/redis.conf"
	dir := folderWith(t, "appendonly.aof", logOf([]string{"SET", "gone", "v"}, []string{"FLUSHALL"}, []string{"RPUSH", "q", "a"},
		[]string{"enqueue", "q", "b"}, []string{"EVAL", "redis.call('RPUSH', 'q', 'c')", "0"}))
	server := servers.Millrace(t, conf, "--dir", dir)
	expect(t, ask(t, server, "FLUSHDB", "DBSIZE", "LRANGE q 0 -1"), "-ERR unknown command 'FLUSHDB'", "\n1\n"+`["a", "b", "c"]`)
	expect(t, ask(t, server, "CONFIG SET timeout 5", "CONFIG REWRITE"), "+OK\n+OK")
	expect(t, string(read(t, conf)), `rename-command FLUSHALL ""`)
}

func TestAPrimarysCommandRunsEvenIfItIsDisabledHere(t *testing.T) {
	redis := servers.Redis(t, "--repl-diskless-sync-delay", "0")
	ask(t, redis, "SET k v")
	server := servers.Millrace(t, "--rename-command", "FLUSHALL", "", "--replicaof", "127.0.0.1", strconv.Itoa(redis.Port))
	await(t, server, "GET k", `"v"`)
	ask(t, redis, "FLUSHALL")
	await(t, server, "GET k", "nil")
}

func TestABadRenameStopsTheStart(t *testing.T) {
	for want, lines := range map[string]string{
		`no command "flushal"`: `rename-command FLUSHAL ""`,
		"renamed already":      "rename-command GET hunter2\nrename-command GET other",
		`of "set" is taken`:    "rename-command GET hunter2\nrename-command SET hunter2",
	} {
		output := servers.Run(t, 1, folderWith(t, "redis.conf", lines)+"/redis.conf", "--port", "0", "--ephemeral")
		if !strings.Contains(output, want) || strings.Contains(output, "hunter2") {
			t.Errorf("%s: got %s, want %s", lines, output, want)
		}
	}
}

func TestAClusterWorksWithRenamedCommands(t *testing.T) {
	cluster := servers.StartCluster(t, "secret", "--rename-command", "CONFIG", "setup", "--rename-command", "FLUSHALL", "", "--rename-command", "SET", "put")
	follower := cluster.Connect(cluster.Followers()[0])
	expect(t, follower.Ask(t, "put k v", "FLUSHALL", "GET k", "setup SET timeout 500"), "+OK\n-ERR unknown command 'FLUSHALL'", `"v"`+"\n+OK")
	// What members use to pass settings on is no way round the new name.
	expect(t, cluster.Connect(cluster.Leader()).Ask(t, `MILLRACE.CONFIGURE "" "" timeout 7`, "setup GET timeout"), "-NOPERM", `"500"`)
}

func TestShardsWorkWithRenamedCommands(t *testing.T) {
	for _, node := range servers.StartSharded(t, 3, 3, "--rename-command", "CONFIG", "setup") {
		c := wire.Connect(t, node.Addr())
		expect(t, c.Ask(t, "setup SET timeout 500", `MILLRACE.CONFIGURE "" "" timeout 7`, "setup GET timeout"), "+OK\n-NOPERM", `"500"`)
	}
}
