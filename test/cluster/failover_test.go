package cluster

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func TestHandoverFailsNoCommandOnAnyServer(t *testing.T) {
	t.Parallel()
	cluster := servers.StartCluster(t, password)
	stop := make(chan struct{})
	var writers sync.WaitGroup
	defer writers.Wait()
	defer close(stop)
	for _, p := range cluster.Members {
		c := signIn(t, p.Addr()).say("SELECT 2", "+OK")
		writers.Go(func() {
			for n := 1; ; n++ {
				if reply, err := incrementInTransaction(c.Conn, p.Addr()); err != nil || wire.Format(reply) != fmt.Sprintf("[%d]", n) {
					t.Errorf("increment %d through %s: %s (%v)", n, p.Addr(), wire.Format(reply), err)
					return
				}
				select {
				case <-stop:
					return
				default:
				}
			}
		})
	}
	for i := range 4 {
		next, via := cluster.Followers()[0], cluster.Leader()
		if i%2 == 1 {
			via = cluster.Followers()[1]
		}
		signIn(t, via.Addr()).say(fmt.Sprintf("FAILOVER TO 127.0.0.1 %d", next.Port), "+OK")
		if cluster.Leader() != next {
			t.Fatalf("%s leads, not %s", cluster.Leader().Addr(), next.Addr())
		}
	}
}

// incrementInTransaction sends the whole transaction at once, as client libraries do.
func incrementInTransaction(c *wire.Conn, key string) (reply resp.Reply, err error) {
	err = c.SendRaw([]byte("MULTI\r\nINCR " + key + "\r\nEXEC\r\n"))
	for i := 0; i < 3 && err == nil; i++ {
		reply, err = c.Receive()
	}
	return reply, err
}

func TestLosingTheLeaderAndThenTheMajority(t *testing.T) {
	t.Parallel()
	cluster := servers.StartCluster(t, password)
	old, follower := cluster.Leader(), cluster.Followers()[0]
	idle := signIn(t, follower.Addr()).say("INCR n", "1").say("SELECT 5", "+OK").say("SET kept v", "+OK")
	watching := signIn(t, follower.Addr()).say("WATCH n", "+OK")
	blocked := signIn(t, follower.Addr()).send("BLPOP never 0")
	signIn(t, old.Addr()).await("INFO clients", contains("blocked_clients:1"))
	sentinel := dial(t, cluster.Sentinels[indexOf(cluster, follower)])
	sentinel.refuses("SENTINEL MASTERS", "NOAUTH")
	sentinel.say("AUTH "+password, "+OK").refuses("GET n", "ERR unknown command")
	sentinel.say("SENTINEL GET-MASTER-ADDR-BY-NAME mymaster", fmt.Sprintf(`["127.0.0.1", "%d"]`, old.Port))
	sentinel.say("SENTINEL GET-MASTER-ADDR-BY-NAME other", "nil-array").say("SENTINEL REPLICAS mymaster", "[?, ?]")
	sentinel.say("PSUBSCRIBE *", `["psubscribe", "*", 1]`)
	idle.say("PUBLISH +switch-master forged", "0").refuses("SENTINEL MASTERS", "ERR unknown command")

	old.Kill()
	watching.expect("closed")
	blocked.expect("closed")
	fresh := signIn(t, follower.Addr()).send("INCR n") // during the election
	leader := cluster.Leader()
	fresh.expect("2")
	idle.say("GET kept", `"v"`)
	sentinel.expect(fmt.Sprintf(`["pmessage", "*", "+switch-master", "mymaster 127.0.0.1 %d 127.0.0.1 %d"]`, old.Port, leader.Port))

	last := cluster.Followers()[0]
	leader.Kill()
	c := signIn(t, last.Addr())
	c.await("INFO replication", contains("master_link_status:down"))
	const refusal = "-NOLEADER this server cannot reach a leader of its cluster, so the command did not run"
	c.send("INCR n", "MULTI", "INCR n", "EXEC", "PING").
		expect(refusal, "+OK", refusal, "-EXECABORT Transaction discarded because of previous errors.", "+PONG")
	signIn(t, cluster.Sentinels[indexOf(cluster, last)]).say("SENTINEL GET-MASTER-ADDR-BY-NAME mymaster", "nil-array")

	c.say("MILLRACE.GROUP DETACH", "+OK").say("INCR n", "3")
}

func indexOf(cluster *servers.Cluster, p *servers.Process) int {
	return slices.Index(cluster.Members, p)
}

func TestReplicaCopiesAndTakesOver(t *testing.T) {
	t.Parallel()
	primaryServer, replicaServer := servers.Millrace(t), servers.Millrace(t)
	primary, replica := dial(t, primaryServer.Addr()), dial(t, replicaServer.Addr())
	follow := fmt.Sprintf("REPLICAOF 127.0.0.1 %d", primaryServer.Port)
	primary.say("SET before 1", "+OK")
	replica.say("SET own 1", "+OK").refuses(follow, "ERR this server has data")
	replica.say("DEL own", "1").say(follow, "+OK").await("GET before", `"1"`)
	replica.say(follow, "+OK Already connected to specified master")

	primary.say("SET after 2", "+OK").say("WAIT 1 0", "1")
	replica.await("GET after", `"2"`)
	replica.refuses("SET after 3", "READONLY You can't write against a read only replica.")
	replica.refuses(`EVAL "return redis.call('DEL', 'after')" 0`, "READONLY")
	replica.refuses("ACL SETUSER someone", "READONLY")
	replica.refuses("WAIT 1 0", "ERR WAIT cannot be used with replica instances.")
	replica.say("ROLE", fmt.Sprintf(`["slave", "127.0.0.1", %d, "connected", 1..]`, primaryServer.Port))

	// What the primary changes reaches watchers and caches here.
	cache := dial(t, replicaServer.Addr()).say("HELLO 3", "?").say("CLIENT TRACKING ON", "+OK").say("GET before", `"1"`).say("WATCH before", "+OK")
	primary.say("DEL before", "1")
	cache.expect(`push["invalidate", ["before"]]`).send("MULTI", "EXEC").expect("+OK", "nil-array")

	primaryServer.Kill()
	replica.say("GET after", `"2"`).say("REPLICAOF NO ONE", "+OK").say("INCR after", "3").say("ROLE", `["master", ?, []]`)
}
