package cluster

import (
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// The first server to be upgraded leads, so the released ones have to apply its log.
func TestRollingUpgrade(t *testing.T) {
	cluster := servers.StartReleasedCluster(t, password)
	cluster.Connect(cluster.Leader()).Ask(t, "XGROUP CREATE s lagging $ MKSTREAM", "XGROUP CREATE s g $", "XGROUP CONFIG s g DEADLETTER dead")
	added := 0
	work := func() {
		added += 2
		id := strconv.Itoa(added)
		replies := cluster.Connect(cluster.Leader()).Ask(t, "XADD s "+strconv.Itoa(added-1)+" n v", "XREADGROUP GROUP g w STREAMS s >",
			"XADD s DELREF MAXLEN 1 "+id+" n v", "XREADGROUP GROUP g w STREAMS s >", "XNACK s g FATAL IDS 1 "+id, "XREDRIVE dead",
			"XREADGROUP GROUP g w STREAMS s >", "XACK s g "+id)
		if !strings.HasSuffix(replies, "1\n1\n"+`[["s", [["`+id+`-0", ["n", "v"]]]]]`+"\n1") {
			t.Fatal(replies)
		}
		awaitOnEach(t, cluster, `[["`+id+`-0", ["n", "v"]]]`, "READONLY", "XRANGE s - +")
	}
	for i, member := range cluster.Members {
		work()
		member.Stop()
		member.Upgrade()
		signIn(t, member.Addr()).await("CONFIG SET notify-keyspace-events Ex", "+OK") // whichever version leads
		if first := cluster.Members[0]; cluster.Leader() != first {
			must.Succeed(t, wire.Poll(func() (bool, error) {
				cluster.Connect(cluster.Leader()).Ask(t, "FAILOVER TO 127.0.0.1 "+strconv.Itoa(first.Port))
				return cluster.Leader() == first, nil
			}))
		}
		for _, p := range cluster.Members {
			if listed := cluster.Connect(p).Must(t, "CLIENT", "LIST").Text; !strings.Contains(listed, "cmd=client|list") {
				t.Errorf("CLIENT LIST through %s:\n%s", p.Addr(), listed)
			}
		}
		if i == 0 {
			replies := cluster.Connect(member).Ask(t, "XADD t 1 n v", "XADD t 2 n v", "XDEL t 2", "XSETID t 2 MAXDELETEDID 1", "XSETID t 1")
			replies += cluster.Connect(member).Ask(t, "XGROUP CREATE t g 0", "XGROUP CONFIG t g ORDERBY n")
			if strings.Count(replies, "needs data format 2") != 2 {
				t.Errorf("beside released servers, the leader answered:\n%s", replies)
			}
			cluster.Connect(member).Must(t, "PFADD", "seen", "a", "b", "c")
			awaitOnEach(t, cluster, "27", "READONLY", "STRLEN seen")
		}
	}
	awaitOnEach(t, cluster, "millrace_data_format:2", "INFO persistence")
	work()
	awaitOnEach(t, cluster, "xE", "CONFIG GET notify-keyspace-events")
	cluster.Connect(cluster.Followers()[0]).Must(t, "CONFIG", "SET", "requirepass", "rotated")
	cluster.Password = "rotated"
	cluster.Leader().Kill()
	conn := cluster.Connect(cluster.Leader())
	conn.Must(t, "XSETID", "t", "1")
	if got := wire.Field(conn.Must(t, "XGROUP", "CONFIG", "s", "lagging"), "trimmed-unread").Text; got != strconv.Itoa(added-1) {
		t.Errorf("%s entries were trimmed unread, want %d", got, added-1)
	}
}

func awaitOnEach(t *testing.T, cluster *servers.Cluster, want string, commands ...string) {
	t.Helper()
	for _, member := range cluster.Members {
		conn := cluster.Connect(member)
		must.Succeed(t, wire.Poll(func() (bool, error) { return strings.Contains(conn.Ask(t, commands...), want), nil }))
	}
}

func TestAReleasedServerCannotJoinNewerData(t *testing.T) {
	primary := servers.Millrace(t)
	replica := servers.Released(t, "--replicaof", "127.0.0.1", strconv.Itoa(primary.Port))
	must.Succeed(t, wire.Poll(func() (bool, error) { return strings.Contains(replica.Log(), "needs a newer Millrace"), nil }))
}
