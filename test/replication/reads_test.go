package replication

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/sim"
)

// A readers is a cluster, and a client of a follower that answers its reads.
type readers struct {
	*testing.T
	world            *sim.World
	leader, follower *sim.Machine
	client           *sim.Client
}

func withReaders(t *testing.T, members int, test func(readers)) {
	t.Run(fmt.Sprint(members, " members"), func(t *testing.T) {
		simulate(t, func(t *testing.T, w *sim.World) {
			group := w.StartCluster(members)
			r := readers{T: t, world: w, leader: w.Leader(group...)}
			r.follower = others(group, r.leader)[0]
			r.leader.Must("SET", "k", "old")
			r.connect()
			test(r)
		})
	})
}

func (r *readers) connect() {
	r.client = dial(r.world, r.follower)
	r.awaitSharing()
}

func (r *readers) awaitSharing() {
	r.world.Await("the follower to answer a read", func() bool {
		before := commandCalls(r.follower, "exists")
		ask(r.client, "EXISTS k")
		return commandCalls(r.follower, "exists") > before
	})
}

func commandCalls(m *sim.Machine, name string) int {
	found := regexp.MustCompile(`cmdstat_` + name + `:calls=(\d+)`).FindStringSubmatch(m.Must("INFO", "commandstats").Text)
	if found == nil {
		return 0
	}
	return must.Get(strconv.Atoi(found[1]))
}

// wantRun checks a reply, and which member has run the command.
func (r *readers) wantRun(on *sim.Machine, line, reply string) {
	r.Helper()
	name := strings.ToLower(strings.Fields(line)[0])
	before := commandCalls(on, name)
	expect(r.T, r.client, line, reply)
	if commandCalls(on, name) != before+1 {
		r.Errorf("%s did not run on %s", line, on.Address)
	}
}

func (r *readers) wantPipeline(replies string, lines ...string) {
	r.Helper()
	var requests []byte
	for _, line := range lines {
		requests = resp.AppendCommand(requests, strings.Fields(line)...)
	}
	must.Get(r.client.Write(requests))
	var got []string
	for range lines {
		got = append(got, must.Get(r.client.Receive()).Text)
	}
	if strings.Join(got, " ") != replies {
		r.Errorf("%q got %q, want %s", lines, got, replies)
	}
}

func TestAFollowerReadsEveryConfirmedWrite(t *testing.T) {
	t.Parallel()
	for _, members := range []int{3, 5} {
		withReaders(t, members, func(r readers) {
			for i := range 20 {
				r.leader.Must("SET", "k", strconv.Itoa(i))
				r.wantRun(r.follower, "GET k", strconv.Itoa(i))
			}
			r.wantPipeline("19 OK a OK b", "GET k", "SET k a", "GET k", "SET k b", "GET k")
			r.awaitSharing()
			r.wantPipeline("b OK OK c", "GET k", "SET k c", "CONFIG RESETSTAT", "GET k")

			r.awaitSharing()
			r.follower.StallDisk(2 * time.Second)
			r.leader.Must("SET", "k", "new")
			expect(r.T, r.client, "GET k", "new")
		})
	}
}

// Among five, the leader and the follower still hear each other, and cannot know whether the others have moved on.
func TestAFollowerInAMinorityAnswersNoRead(t *testing.T) {
	t.Parallel()
	for _, members := range []int{3, 5} {
		withReaders(t, members, func(r readers) {
			majority, minority := others(r.world.Machines, r.follower), []*sim.Machine{r.follower}
			if members == 5 {
				majority, minority = others(majority, r.leader), append(minority, r.leader)
			}
			for _, a := range minority {
				for _, b := range majority {
					r.world.Network.Cut(a.Address, b.Address, true)
					r.world.Network.Cut(b.Address, a.Address, true)
				}
			}
			ran := commandCalls(r.follower, "get")
			must.Succeed(r.T, r.client.Send("GET", "k"))
			if reply, err := r.client.Receive(); err == nil && reply.Err() == nil || commandCalls(r.follower, "get") != ran {
				r.Errorf("among %d, a minority answered %+v", members, reply)
			}
		})
	}
}

func TestAFollowersClockExpiresNothing(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		withReaders(t, 3, func(r readers) {
			must.Succeed(r.T, r.follower.Stop())
			r.world.TimeOfDay = func() time.Time { return time.Now().Add(skew) }
			r.follower.Start()
			r.connect()
			r.leader.Must("SET", "brief", "v", "EX", "10")
			r.leader.Must("HSETEX", "h", "EX", "10", "FIELDS", "1", "f", "v")
			r.wantRun(r.follower, "GET brief", "v")
			r.wantRun(r.follower, "HGET h f", "v")
			r.wantRun(r.leader, "TTL brief", "10")

			r.leader.Must("CLIENT", "PAUSE", "60000", "WRITE") // The keys then look absent, but stay in every copy.
			time.Sleep(11 * time.Second)
			r.wantRun(r.leader, "EXISTS k brief", "1")
			r.awaitSharing()
			r.wantRun(r.leader, "HEXISTS h f", "0")
		})
	}
}

func TestTheLeaderSeesTheReadsThatItMust(t *testing.T) {
	t.Parallel()
	withReaders(t, 3, func(r readers) {
		monitor := expect(r.T, dial(r.world, r.leader), "MONITOR", "OK")
		r.wantRun(r.leader, "GET k", "old")
		must.Succeed(r.T, monitor.Close())

		r.awaitSharing()
		r.leader.Must("CONFIG", "SET", "notify-keyspace-events", "Em")
		r.wantRun(r.leader, "GET absent", "")
		r.leader.Must("CONFIG", "SET", "notify-keyspace-events", "")

		r.awaitSharing()
		r.leader.Must("CLIENT", "PAUSE", "1000") // That holds the leader's INFO too.
		ran := commandCalls(r.follower, "get")
		expect(r.T, r.client, "GET k", "old")
		if commandCalls(r.follower, "get") != ran {
			r.Error("the follower read during a pause")
		}

		r.awaitSharing()
		r.wantRun(r.follower, "XREAD STREAMS s 0", "")
		r.wantRun(r.leader, "XREAD BLOCK 10 STREAMS s 0", "")
		expect(r.T, r.client, "CLIENT TRACKING ON", "OK")
		r.wantRun(r.leader, "GET k", "old")
		expect(r.T, r.client, "CLIENT TRACKING OFF", "OK", "ACL SETUSER default resetkeys ~k", "OK")
		r.awaitSharing()
		expect(r.T, r.client, "GET secret", "NOPERM")
		if log := fmt.Sprint(r.leader.Must("ACL", "LOG")); !strings.Contains(log, "secret") {
			r.Errorf("the leader's ACL LOG is %s", log)
		}
	})
}

func TestAPauseEndsWithItsLeadership(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		old := w.Leader(group...)
		old.Must("CLIENT", "PAUSE", "600000")
		w.Isolate(old, true)
		leader := w.Leader(others(group, old)...)
		w.Heal()
		leader.Must("SET", "k", "new")
		w.AwaitSameData(group...)
		r := readers{T: t, world: w, leader: leader, follower: old}
		r.connect()
		r.wantRun(old, "GET k", "new")
	})
}

func TestAFollowersReadResetsTheIdleTime(t *testing.T) {
	t.Parallel()
	withReaders(t, 3, func(r readers) {
		for range 2 {
			time.Sleep(10 * time.Second)
			r.wantRun(r.follower, "TYPE k", "string")
			if idle := ask(r.client, "OBJECT IDLETIME k"); len(idle) < 2 {
				r.Errorf("after TYPE the idle time is %s", idle)
			}
			r.wantRun(r.follower, "GET k", "old")
			if idle := ask(r.client, "OBJECT IDLETIME k"); idle != "0" && idle != "1" {
				r.Errorf("after GET the idle time is %s", idle)
			}
		}
	})
}

func TestAClientThatOnlyReadsOutlivesItsSessionAtTheLeader(t *testing.T) {
	t.Parallel()
	withReaders(t, 3, func(r readers) {
		r.leader.Must("CONFIG", "SET", "timeout", "1")
		for range 10 {
			time.Sleep(400 * time.Millisecond)
			expect(r.T, r.client, "GET k", "old")
		}
		expect(r.T, r.client, "INCR n", "1")
		time.Sleep(4 * time.Second)
		expect(r.T, r.client, "PING", "closed")
	})
}
