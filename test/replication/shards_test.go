package replication

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/redis/hashslot"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/topology"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/sim"
)

// follow sends a command to an address, and from there wherever MOVED says.
func follow(w *sim.World, address string, args ...string) (reply resp.Reply, err error) {
	for range 5 {
		c, err := w.Dial(address)
		if err != nil {
			return reply, err
		}
		reply, err = c.Do(args...)
		_ = c.Close()
		address = redirection(reply)
		if err != nil {
			return reply, err
		} else if address == "" {
			break
		}
	}
	return reply, reply.Err()
}

func mustFollow(t *testing.T, w *sim.World, address string, args ...string) resp.Reply {
	t.Helper()
	reply, err := follow(w, address, args...)
	if err != nil {
		t.Fatalf("%q from %s: %v", args, address, err)
	}
	return reply
}

func wantFollowed(t *testing.T, w *sim.World, address, text string, args ...string) {
	t.Helper()
	if got := flatten(mustFollow(t, w, address, args...)); got != text {
		t.Errorf("%q from %s: got %q, want %q", args, address, got, text)
	}
}

// flatten joins all the texts in a reply.
func flatten(reply resp.Reply) string {
	parts := []string{reply.Text}
	for _, element := range reply.Elements {
		parts = append(parts, flatten(element))
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

func leaderOf(m *topology.Map, key string) string {
	return m.Owner(hashslot.OfString(key)).Members[0].Address
}

// setKeys writes keys in all parts of the slots, and returns a function that checks them.
func setKeys(t *testing.T, w *sim.World, at *sim.Machine) (check func(*sim.Machine)) {
	const keys = 40
	for i := range keys {
		mustFollow(t, w, at.Address, "SET", fmt.Sprint("key", i), strconv.Itoa(i))
	}
	return func(at *sim.Machine) {
		t.Helper()
		for i := range keys {
			wantFollowed(t, w, at.Address, strconv.Itoa(i), "GET", fmt.Sprint("key", i))
		}
	}
}

func TestShardsAndLeadersSpreadOverTheNodes(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		nodes := w.StartSharded(4, 8)
		spread := func() bool {
			m, leaders, copies := nodes[0].Map(), map[uint64]int{}, map[uint64]int{}
			for _, s := range m.Shards {
				leaders[s.Members[0].Node]++
				for _, member := range s.Members {
					copies[member.Node]++
				}
			}
			return !slices.ContainsFunc(m.Nodes, func(n topology.Node) bool { return leaders[n.ID] < 1 || leaders[n.ID] > 3 || copies[n.ID] != 6 })
		}
		w.Await("an even spread", spread)
		check := setKeys(t, w, nodes[0])
		nodes[1].Crash(faultfs.Killed)
		time.Sleep(10 * time.Millisecond)
		check(nodes[2])
		nodes[1].Start()
		w.AwaitSettled(nodes...)
		w.Await("the leaders to come back", spread)
	})
}

func TestASleepingShardOutlivesASilentLeader(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		nodes := w.StartSharded(3, 3)
		check := setKeys(t, w, nodes[0])
		time.Sleep(3 * time.Second)
		before, sent := w.AwaitSettled(nodes...), w.Network.WritesTo(topology.Shift(nodes[0].Address, 0, 1))
		time.Sleep(10 * time.Second)
		if more := w.Network.WritesTo(topology.Shift(nodes[0].Address, 0, 1)) - sent; more > 0 || sent == 0 {
			t.Errorf("an idle shard's links carried %d writes, after %d", more, sent)
		}
		check(nodes[1])
		if after := nodes[0].Map(); after.Shards[1].Term != before.Shards[1].Term {
			t.Errorf("waking took an election: %+v", after.Shards[1])
		}
		time.Sleep(3 * time.Second)
		nodes[0].Pause()
		time.Sleep(4 * time.Second)
		check(nodes[1])
	})
}

func TestACommandIsHeldOnAConnectionThatHasAskedForTheMap(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		nodes := w.StartSharded(3, 1)
		leader := slices.IndexFunc(nodes, func(m *sim.Machine) bool { return m.Address == leaderOf(nodes[0].Map(), "a") })
		c := must.Get(w.Dial(nodes[(leader+1)%3].Address))
		must.Get(c.Do("CLUSTER", "SHARDS"))
		nodes[leader].Crash(faultfs.Killed)
		time.Sleep(10 * time.Millisecond)
		if reply, err := c.Do("SET", "a", "1"); reply.Text != "OK" && redirection(reply) == "" {
			t.Errorf("in an election, the command got %q, %v", reply.Text, err)
		}
	})
}

func TestAShardThatHasLostItsMajorityFailsAlone(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		nodes := w.StartSharded(4, 4)
		nodes[0].Crash(faultfs.Killed)
		nodes[1].Crash(faultfs.Killed) // The control shard loses its majority too.
		time.Sleep(3 * time.Second)
		m, served := nodes[2].Map(), 0
		for _, tag := range shardTags {
			began := time.Now()
			_, err := follow(w, nodes[2].Address, "SET", tag, "v")
			if m.Owner(hashslot.OfString(tag)).State == topology.Up {
				must.Succeed(t, err)
				served++
			} else if wantError(t, err, "CLUSTERDOWN"); time.Since(began) > time.Second {
				t.Errorf("the refusal took %v", time.Since(began))
			}
		}
		if info := nodes[2].Must("CLUSTER", "INFO").Text; served != 2 || !strings.Contains(info, "cluster_state:ok") {
			t.Errorf("%d shards serve, and the cluster says:\n%s", served, info)
		}
		_, err := nodes[2].Do("ACL", "SETUSER", "late")
		wantError(t, err, "NOLEADER")
		want(t, nodes[2], "e0e1f9fabfc9d4800c877a703b823ac0578ff8db", "SCRIPT", "LOAD", "return 1")
	})
}

func TestWhatTheClusterSharesReachesEveryMember(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		nodes := w.StartSharded(4, 4)
		var addresses []string
		var subscribers []*sim.Client
		for _, m := range nodes {
			addresses = append(addresses, m.Address) // One of these has only the control shard.
		}
		for _, s := range nodes[0].Map().Shards[1:] {
			for _, member := range s.Members {
				addresses = append(addresses, member.Address)
			}
		}
		for i, address := range addresses {
			c := must.Get(w.Dial(address))
			must.Get(c.Do("SUBSCRIBE", "news"))
			subscribers = append(subscribers, c)
			n := strconv.Itoa(i + 1)
			sha := mustFollow(t, w, address, "SCRIPT", "LOAD", "return "+n).Text
			mustFollow(t, w, address, "ACL", "SETUSER", "user"+n, "on", ">secret")
			mustFollow(t, w, address, "CONFIG", "SET", "slowlog-max-len", n)
			mustFollow(t, w, address, "FUNCTION", "LOAD", "REPLACE", "#!lua name=l\nredis.register_function{function_name='f', callback=function() return "+n+" end, flags={'no-writes'}}")
			wantFollowed(t, w, address, "slowlog-max-len "+n, "CONFIG", "GET", "slowlog-max-len")
			time.Sleep(50 * time.Millisecond)
			other := addresses[(i+5)%len(addresses)]
			wantFollowed(t, w, other, n, "EVALSHA", sha, "0")
			wantFollowed(t, w, other, n, "FCALL", "f", "0")
			wantFollowed(t, w, other, "OK", "AUTH", "user"+n, "secret")
			wantFollowed(t, w, other, "slowlog-max-len "+n, "CONFIG", "GET", "slowlog-max-len")
		}
		for _, from := range addresses {
			wantFollowed(t, w, from, "1", "PUBLISH", "news", from)
			for _, c := range subscribers {
				if got := flatten(must.Get(c.Receive())); got != "message news "+from {
					t.Fatalf("%s got %q from %s", c.RemoteAddr(), got, from)
				}
			}
		}
	})
}

func TestASplitSendsOnTheClientsOfItsSlots(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		nodes := w.StartSharded(3, 1)
		parent := leaderOf(nodes[0].Map(), "a")
		send := func(args ...string) *sim.Client {
			c := must.Get(w.Dial(parent))
			must.Succeed(t, c.Send(args...))
			return c
		}
		leaves, stays, listens := send("BLPOP", "a", "0"), send("BLPOP", "b", "0"), send("SSUBSCRIBE", "a")
		must.Get(listens.Receive())
		nodes[1].Must("MILLRACE.SHARDS", "SPLIT", "0")
		if got := must.Get(leaves.Receive()).Text; !strings.HasPrefix(got, "MOVED 15495 ") || !strings.HasSuffix(got, "2") {
			t.Errorf("the blocked client got %q", got)
		}
		if got := flatten(must.Get(listens.Receive())); got != "sunsubscribe a 0" {
			t.Errorf("the subscriber got %q", got)
		}
		mustFollow(t, w, parent, "RPUSH", "b", "job")
		// Spreading the leaders may have moved the other slots too.
		if got := flatten(must.Get(stays.Receive())); got != "b job" && !strings.HasPrefix(got, "MOVED 3300 ") {
			t.Errorf("the other blocked client got %q", got)
		}
	})
}

func TestAMemberLearnsOfASplitFromASnapshot(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		nodes := w.StartSharded(3, 1, "--checkpoint-size", "1kb")
		check := setKeys(t, w, nodes[0])
		nodes[2].Crash(faultfs.Dropped)
		time.Sleep(3 * time.Second)
		for shard, shards := range []int{2, 3} { // The second split is that of a shard which the node has never had.
			nodes[0].Must("MILLRACE.SHARDS", "SPLIT", strconv.Itoa(shard))
			w.Await("the split", func() bool { return len(nodes[0].Map().Shards) == shards && nodes[0].Map().Task == "" })
		}
		for range 100 {
			for _, tag := range shardTags {
				mustFollow(t, w, nodes[0].Address, "SET", tag, strings.Repeat("x", 500))
			}
		}
		from := w.LogLen()
		nodes[2].Start()
		w.AwaitSettled(nodes...)
		w.AwaitSameShards(nodes...)
		if log := w.LogSince(from); strings.Contains(log, "has split") || strings.Contains(log, "fetching a copy") {
			t.Errorf("the node did not get its shards as one of their founders:\n%s", log)
		}
		nodes[0].Crash(faultfs.Killed)
		time.Sleep(10 * time.Millisecond)
		check(nodes[2])
	})
}

func TestAWipedNodeGetsItsShardsBack(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		nodes := w.StartSharded(3, 3)
		check := setKeys(t, w, nodes[0])
		nodes[1].Wipe()
		nodes[1].Start()
		w.Await("three copies of each shard", func() bool {
			m := nodes[1].Map()
			return len(m.Shards) == 3 && !slices.ContainsFunc(w.AwaitSettled(nodes...).Shards, func(s topology.Shard) bool { return len(s.Members) < 3 })
		})
		nodes[0].Crash(faultfs.Killed)
		time.Sleep(10 * time.Millisecond)
		check(nodes[1])
	})
}

func TestANodesOwnPortKeepsItsClientsAsShardZeroComesAndGoes(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		first, second := w.Add("--shards", "1", "--shard-copies", "1"), w.Add()
		w.Heal()
		w.AwaitSettled(first)
		check := setKeys(t, w, first)
		first.Must("MILLRACE.SHARDS", "ADD", second.Address)
		w.AwaitSettled(first, second)
		var clients []*sim.Client
		for _, m := range w.Machines {
			clients = append(clients, must.Get(w.Dial(m.Address)))
			must.Get(clients[len(clients)-1].Do("CLIENT", "SETNAME", "patient"))
		}
		second.Must("MILLRACE.SHARDS", "REMOVE", first.Address)
		w.Await("the first node to go", func() bool { return len(second.Map().Nodes) == 1 })
		time.Sleep(2 * time.Second)
		for _, c := range clients {
			if name := must.Get(c.Do("CLIENT", "GETNAME")).Text; name != "patient" {
				t.Errorf("the client of %s is called %q", c.RemoteAddr(), name)
			}
		}
		if got := must.Get(clients[1].Do("GET", "key7")).Text; got != "7" {
			t.Errorf("the second node's client got %q", got)
		}
		first.VisitShards(func(replica.Replicator, *keyspace.Keyspace) { t.Error("the first node still has a shard") })
		check(second)
	})
}

func TestAReplicatedSetBecomesAClusterWithItsQueues(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		leader := w.Leader(group...)
		run := func(commands ...string) {
			for _, command := range commands {
				mustFollow(t, w, leader.Address, strings.Fields(command)...)
			}
		}
		for _, key := range []string{"a", "b"} { // Each goes to another shard, and its dead letters would go to the other.
			dead := map[string]string{"a": "orders", "b": "dead"}[key]
			run("XGROUP CREATE "+key+" g 0 MKSTREAM", "XGROUP CONFIG "+key+" g ACKWAIT 1h MAXDELIVER 5 ORDERBY k DEADLETTER "+dead,
				"XADD "+key+" 1-1 k poison", "XADD "+key+" 2-1 k x", "XADD "+key+" 3-1 k x", "XSCHEDULE "+key+" IN 30s k late",
				"XREADGROUP GROUP g w STREAMS "+key+" >", "XNACK "+key+" g FATAL IDS 1 1-1")
		}
		run("ACL SETUSER app on >secret", "MOVE a 1")
		follower := others(group, leader)[0]
		_, err := follower.Do("MILLRACE.SHARDS", "CONVERT")
		wantError(t, err, "database 1 holds keys")
		c := must.Get(w.Dial(leader.Address))
		must.Get(c.Do("SELECT", "1"))
		must.Get(c.Do("MOVE", "a", "0"))

		follower.Must("MILLRACE.SHARDS", "CONVERT")
		w.AwaitSettled(group...)
		if _, err := c.Do("PING"); err == nil {
			t.Error("a client that had selected another database is still served")
		}
		w.CrashAll(faultfs.Dropped)
		w.Heal()
		w.AwaitSettled(group...)
		time.Sleep(30 * time.Second)
		at := follower.Address
		for key, dead := range map[string]string{"a": "{a}orders", "b": "{b}dead"} {
			wantFollowed(t, w, at, "1 2-1 2-1 w 1", "XPENDING", key, "g")
			wantFollowed(t, w, at, "4", "XLEN", key)
			wantFollowed(t, w, at, "1", "XREDRIVE", dead)
			wantFollowed(t, w, at, "1", "XACK", key, "g", "2-1")
			if got := flatten(mustFollow(t, w, at, "XREADGROUP", "GROUP", "g", "w", "STREAMS", key, ">")); !strings.HasPrefix(got, key+" 1-1 k poison 3-1 k x") {
				t.Errorf("the next entries are %q", got)
			}
			_, err = follow(w, at, "XGROUP", "CONFIG", key, "g", "DEADLETTER", "elsewhere")
			wantError(t, err, "CROSSSLOT")
		}
		wantFollowed(t, w, at, "OK", "AUTH", "app", "secret")
		w.AwaitSameShards(group...)
	})
}

func TestStartRefusalsOfShards(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		ours, theirs := w.StartSharded(2, 2), w.StartSharded(2, 2)
		flags := ours[0].Flags
		must.Succeed(t, ours[0].Stop())
		ours[0].Flags = slices.Concat(flags, []string{"--shards", "3"})
		wantError(t, ours[0].TryStart(), "shards is 3, but the cluster has 2")
		ours[0].Flags = slices.Concat(flags, []string{"--peers", ours[0].Address + "," + theirs[0].Address})
		wantError(t, ours[0].TryStart(), "belongs to another cluster")

		lone := w.Add()
		lone.Start()
		lone.Must("SET", "k", "v")
		must.Succeed(t, lone.Stop())
		lone.Flags = append(lone.Flags, "--shards", "2")
		wantError(t, lone.TryStart(), "millrace cluster split")
	})
}
