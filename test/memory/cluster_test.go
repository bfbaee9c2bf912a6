//go:build unix

package memory_test

import (
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// A leader that is deposed with a write uncommitted has to load its data again.
func TestDeposedLeaderRebuilds(t *testing.T) {
	c := newCapped(t, 512)
	cluster := servers.ProgramCluster(t, c.program, c.flags()...)
	c.Process = cluster.Leader()
	const batch = 2000
	conn, data, keys := c.connect(), strings.Repeat("x", 1000), 0
	for ; c.info("used_memory_dataset") < c.info("maxmemory")/100*85 && keys < c.bytes/len(data); keys += batch {
		expect(t, pipeline(t, conn, batch, func(i int) []string { return []string{"HSET", strconv.Itoa(keys + i), "data", data} }), "^$")
	}
	followers := cluster.Followers()
	for _, follower := range followers {
		follower.Signal(syscall.SIGSTOP)
	}
	if reply, err := conn.Do("HSET", "0", "state", "uncommitted"); err == nil && reply.Err() == nil {
		t.Fatalf("without a majority, a write got %s", wire.Format(reply))
	}
	for _, follower := range followers {
		follower.Signal(syscall.SIGCONT)
	}
	c.awaitLog("rebuilding the data")
	cluster.Leader()
	c.await("the old leader to serve", func() bool { return c.connect().Ask(t, "DBSIZE") == strconv.Itoa(keys) })
	c.check()
}

func TestLargeEntriesInACluster(t *testing.T) {
	c := newCapped(t, 512)
	cluster := servers.ProgramCluster(t, c.program, c.flags()...)
	c.Process = cluster.Leader()
	conn, value := c.connect(), c.largeValue()
	for range 6 {
		conn.Must(t, "XADD", "s", "*", "f", value)
	}
	expect(t, conn.Ask(t, "WAITAOF 1 2 0"), "2")
	for _, c.Process = range append(cluster.Followers(), c.Process) {
		c.check()
	}
}
