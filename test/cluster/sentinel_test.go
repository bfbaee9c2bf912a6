package cluster

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func TestSentinelsKnowEachOtherAndFailOver(t *testing.T) {
	t.Parallel()
	cluster := servers.StartCluster(t, password)
	var sentinels []talker
	var all []string
	for _, address := range cluster.Sentinels {
		c := signIn(t, address).say("SENTINEL MYID", "re`[0-9a-f]{40}`")
		sentinels, all = append(sentinels, c), append(all, c.Must(t, "SENTINEL", "MYID").Text+" "+address+" sentinel")
	}
	for i, c := range sentinels {
		c.await("SENTINEL CKQUORUM mymaster", "+OK 3 usable Sentinels. Quorum and failover authorization can be reached")
		var listed []string
		for _, other := range c.Must(t, "SENTINEL", "SENTINELS", "mymaster").Elements {
			field := func(name string) string { return wire.Field(other, name).Text }
			listed = append(listed, field("runid")+" "+net.JoinHostPort(field("ip"), field("port"))+" "+field("flags"))
		}
		if want := slices.Concat(all[:i], all[i+1:]); !slices.Equal(slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s lists %q, want %q", cluster.Sentinels[i], listed, want)
		}
		c.say("INFO sentinel", contains(fmt.Sprintf("master0:name=mymaster,status=ok,address=%s,slaves=2,sentinels=3", cluster.Leader().Addr())))
	}
	signIn(t, cluster.Leader().Addr()).say("INFO sentinel", `""`).say("ACL SETUSER app on >pw +@connection", "+OK")
	awaitOnEach(t, cluster, "millrace_data_format:2", "INFO persistence")

	app := dial(t, cluster.Sentinels[indexOf(cluster, cluster.Leader())]).say("AUTH app pw", "+OK").say("SENTINEL SENTINELS mymaster", "[?, ?]")
	app.refuses("SENTINEL FAILOVER mymaster", "NOPERM")
	sentinels[0].refuses("SENTINEL FAILOVER other", "ERR No such master")
	for _, viaLeader := range []bool{true, false} {
		old, via := cluster.Leader(), cluster.Followers()[0]
		if viaLeader {
			via = old
		}
		sentinels[indexOf(cluster, via)].say("SENTINEL FAILOVER mymaster", "+OK")
		if cluster.Leader() == old {
			t.Errorf("%s still leads", old.Addr())
		}
	}

	last := sentinels[indexOf(cluster, cluster.Leader())]
	for _, p := range cluster.Followers() {
		p.Kill()
	}
	last.await("INFO sentinel", contains("status=odown"))
	last.refuses("SENTINEL CKQUORUM mymaster", "NOQUORUM 1 usable Sentinels.")
	for _, other := range last.Must(t, "SENTINEL", "SENTINELS", "mymaster").Elements {
		if flags := wire.Field(other, "flags").Text; flags != "s_down,sentinel,disconnected" {
			t.Errorf("a dead member's flags are %s", flags)
		}
	}
}
