package server

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace/internal/tool/bench"
	"github.com/millrace/millrace/internal/tool/remote"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestATakenPortStopsAStartAndASplit(t *testing.T) {
	t.Parallel()
	first := servers.ReserveRange(t)
	port, taken := strconv.Itoa(first), strconv.Itoa(first+2)
	squatter, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: first + 2})
	same(t, err, nil)
	defer squatter.Close()
	mentions(t, servers.Run(t, 1, "--port", port, "--dir", t.TempDir(), "--shards", "3"), "shard 2", taken, "in use")

	node := servers.Node(t, first, "--shards", "2")
	servers.AwaitSettled(t, node)
	conn, key := wire.Connect(t, node.Addr()), bench.Tag(8191)
	conn.Must(t, "SET", key, "kept")
	mentions(t, servers.Run(t, 1, "cluster", "split", "0", "--port", port), "the split was given up", "shard 2", taken, "in use")
	say(t, conn, "GET "+key, `"kept"`)

	same(t, squatter.Close(), nil)
	servers.Run(t, 0, "cluster", "split", "0", "--port", port)
	say(t, conn, "GET "+key, "-MOVED 8191 127.0.0.1:"+taken)
	say(t, wire.Connect(t, "127.0.0.1:"+taken), "GET "+key, `"kept"`)
}

func TestAClusterFormsSplitsAndMovesOverTLSWithAPassword(t *testing.T) {
	t.Parallel()
	authority := issue(t, "authority", nil)
	own := issue(t, "server", authority)
	files := newTLSFiles(t, own, authority)
	ports := []int{servers.ReserveRange(t), servers.ReserveRange(t), servers.ReserveRange(t)}
	address := func(i int) string { return fmt.Sprint("127.0.0.1:", ports[i]) }
	start := func(i int, flags ...string) *servers.Process {
		return servers.Node(t, ports[i], slices.Concat(files.flags(), flags,
			[]string{"--port", "0", "--tls-port", strconv.Itoa(ports[i]), "--requirepass", "secret", "--masterauth", "secret"})...)
	}
	manage := func(args ...string) {
		servers.Run(t, 0, slices.Concat(args,
			[]string{"--port", strconv.Itoa(ports[1]), "-a", "secret", "--cacert", files.ca, "--cert", files.cert, "--key", files.key})...)
	}
	founding := []string{"--shards", "2", "--peers", address(0) + "," + address(1)}
	leaver := start(0, founding...)
	start(1, founding...)

	newClient := func(seed int, password string) *redis.ClusterClient {
		c := redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: []string{address(seed)}, Password: password, TLSConfig: clientTLS(own, authority), ReadTimeout: wire.Patience,
		})
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	countEverywhere := func(c *redis.ClusterClient, want int64) {
		t.Helper()
		for _, slot := range []int{0, 8191, 16383} {
			same(t, must(t, c.Incr(t.Context(), bench.Tag(slot))), want)
		}
	}
	client := newClient(1, "secret")
	eventually(t, func() bool { return client.Exists(t.Context(), "key").Err() == nil })
	countEverywhere(client, 1)
	manage("cluster", "split", "0")
	backup := t.TempDir()
	manage("backup", backup)
	countEverywhere(client, 2)
	manage("restore", backup, "--keys", "*", "--replace")
	countEverywhere(client, 2)

	start(2)
	manage("cluster", "add", address(2))
	manage("cluster", "remove", address(0))
	leaver.Kill()
	client = newClient(2, "secret")
	countEverywhere(client, 3)
	mentions(t, fmt.Sprint(must(t, client.Do(t.Context(), "CLUSTER", "SLOTS"))), fmt.Sprint("127.0.0.1 ", ports[1]), fmt.Sprint("127.0.0.1 ", ports[2]))
	for shard := range 3 {
		stranger := remote.Server{Address: fmt.Sprint("127.0.0.1:", ports[2]+shard), TLS: clientTLS(own, authority)}
		_, err := stranger.Do(t.Context(), "DBSIZE")
		mentions(t, fmt.Sprint(err), "NOAUTH")
	}
}

func TestEachPortOfAShardedNodeDescribesTheCluster(t *testing.T) {
	t.Parallel()
	// With one copy of one shard, one node's port is the control shard's.
	links := 0
	for _, node := range servers.StartSharded(t, 2, 1, "--shard-copies", "1", "--cluster-replica-no-failover", "yes") {
		conn := wire.Connect(t, node.Addr())
		for name, want := range map[string]string{
			"cluster-enabled": "yes", "CLUSTER-ENABLED": "yes", "cluster-require-full-coverage": "no", "cluster-replica-no-failover": "no",
			"cluster-port": strconv.Itoa(node.Port), "tls-cluster": "no", "databases": "1",
		} {
			say(t, conn, "CONFIG GET "+name, fmt.Sprintf("[%q, %q]", name, want))
		}
		info := conn.Must(t, "INFO").Text
		mentions(t, info, "redis_mode:cluster", "cluster_enabled:1")
		links += strings.Count(info, "cluster_connections:1\r")
	}
	same(t, links, 1)
}

func TestAShardedNodeStartsFromTheFileThatItHasRewritten(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "millrace.conf")
	same(t, os.WriteFile(file, nil, 0o600), nil)
	node := servers.Millrace(t, file, "--shards", "1")
	servers.AwaitSettled(t, node)
	say(t, wire.Connect(t, node.Addr()), "CONFIG REWRITE", "+OK")
	node.Stop()
	node.Start()
}

func TestEveryWorkloadRunsOnEveryShard(t *testing.T) {
	t.Parallel()
	node := servers.StartSharded(t, 1, 2)[0]
	session, err := bench.NewSession(bench.Target{Server: remote.Server{Address: node.Addr()}}, "")
	same(t, err, nil)
	shards, err := session.Spread(t.Context())
	same(t, err, nil)
	same(t, len(shards), 2)
	for _, w := range bench.Workloads() {
		result, err := shards.Run(t.Context(), w.With(bench.Params{Clients: 2, Items: 25, Count: 10, Duration: 2 * time.Millisecond}))
		if err != nil || result.Operations == 0 {
			t.Errorf("%s: %d operations, %v", w.Name, result.Operations, err)
		}
	}
	for _, s := range shards {
		size, err := s.Do(t.Context(), "DBSIZE")
		same(t, err, nil)
		same(t, size.Text, "0")
	}
}
