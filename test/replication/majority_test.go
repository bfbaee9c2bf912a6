package replication

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/sim"
)

// checkService reads before it writes, because a write would release a read that hangs.
func (r *trial) checkService(machines ...*sim.Machine) {
	r.t.Helper()
	for _, command := range [][]string{{"EXISTS", "probe"}, {"INCR", "probe"}} {
		for _, m := range machines {
			m.Must(command...)
		}
	}
}

// shrinkToOne removes all members but one while reads are in flight. The others are then wiped, and join again.
func (r *trial) shrinkToOne() {
	r.AwaitVoters(r.group...)
	last := r.any()
	if leader := r.leader(); leader != r.spare && r.Rand.IntN(4) > 0 {
		last = leader // Only a leader that stays can be left with a round in flight.
	}
	r.load.paused.Store(true)
	defer r.load.paused.Store(false)
	for _, m := range others(r.Machines, last) {
		r.Await("the removal of "+m.Address, func() bool {
			leader := r.leader()
			if !slices.ContainsFunc(leader.Status().Members, func(each replica.Member) bool { return each.Address == m.Address }) {
				return true
			}
			if reader, err := r.Dial(leader.Address); err == nil {
				_ = removeUnderARead(r.World, leader, m, reader) // It is tried until it has taken effect.
				_ = reader.Close()
			}
			return false
		})
		m.Wipe()
	}
	r.Leader(last)
	r.checkService(last)
}

// removeUnderARead lets the change reach m, but not the heartbeat of the read that follows it.
// If m is the last other voter, Raft never answers that round.
func removeUnderARead(w *sim.World, leader, m *sim.Machine, reader *sim.Client) error {
	removal := leader.Begin(func(group replica.Replicator, done func(error)) { group.RemoveMember(m.Address, done) })
	time.Sleep(500 * time.Microsecond)
	w.Network.Cut(leader.Address, m.Address, true)
	_ = reader.Send("EXISTS", "probe") // A leader that removes itself may have hung up.
	time.Sleep(20 * time.Millisecond)
	w.Network.Heal()
	return <-removal
}

func TestReadsResumeWhenOneMemberIsLeft(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(2)
		time.Sleep(time.Second)
		leader := w.Leader(group...)
		reader := expect(t, dial(w, leader), "SET probe v", "OK")
		must.Succeed(t, removeUnderARead(w, leader, others(group, leader)[0], reader))
		if reply, err := reader.Receive(); reply.Text != "1" {
			t.Errorf("the read got %+v and %v", reply, err)
		}
	})
}

// fill opens connections until the server is at maxclients.
func fill(t *testing.T, w *sim.World, m *sim.Machine) (clients []*sim.Client) {
	for {
		c := dial(w, m)
		if reply := ask(c, "PING"); reply != "PONG" {
			if reply != "ERR max number of clients reached" {
				t.Fatalf("a client too many got %q", reply)
			}
			return clients
		}
		clients = append(clients, c)
	}
}

// readiness returns the body of /readyz, for a machine from startWithHTTP.
func readiness(w *sim.World, m *sim.Machine) string {
	c := must.Get(w.Dial(m.Flags[slices.Index(m.Flags, "--http-addr")+1]))
	defer c.Close()
	must.Get(io.WriteString(c, "GET /readyz HTTP/1.0\r\n\r\n"))
	response := must.Get(http.ReadResponse(bufio.NewReader(c), nil))
	defer response.Body.Close()
	return fmt.Sprintf("%d %s", response.StatusCode, must.Get(io.ReadAll(response.Body)))
}

func startWithHTTP(w *sim.World, flags ...string) []*sim.Machine {
	group := w.AddPeers(3, flags...)
	for i, m := range group {
		m.Flags = append(m.Flags, "--http-addr", "127.0.0.1:"+strconv.Itoa(8001+i))
	}
	w.Heal()
	w.AwaitVoters(group...)
	return group
}

func wantReadiness(t *testing.T, w *sim.World, m *sim.Machine, status int, reason string) {
	t.Helper()
	if got := readiness(w, m); !strings.HasPrefix(got, strconv.Itoa(status)) || !strings.Contains(got, reason) {
		t.Errorf("/readyz of %s: got %q, want %d with %q", m.Address, got, status, reason)
	}
}

func TestAFullLeaderStillTakesItsPeers(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		const full = "ERR max number of clients reached"
		group := startWithHTTP(w, "--maxclients", "5")
		leader := w.Leader(group...)
		rest := others(group, leader)
		clients := fill(t, w, leader)
		var silent []*sim.Client
		for range 40 {
			silent = append(silent, dial(w, leader))
		}
		expect(t, dial(w, rest[0]), "GET k", full, "PING", "closed")
		wantReadiness(t, w, leader, http.StatusServiceUnavailable, full)
		wantReadiness(t, w, rest[0], http.StatusServiceUnavailable, full)

		rest[0].Wipe()
		rest[0].Start()
		w.AwaitVoters(group...)
		rest[1].Crash(faultfs.Killed)
		expect(t, clients[0], "SET k v", "OK")
		for _, c := range silent {
			if reply, err := c.Receive(); reply.Text != full {
				t.Errorf("a silent client got %+v and %v", reply, err)
			}
		}

		must.Succeed(t, clients[0].Close())
		w.Await("readiness", func() bool { return readiness(w, rest[0]) == "200 ok\n" })
	})
}

func TestReadinessNeedsAWayToAMajority(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := startWithHTTP(w)
		leader := w.Leader(group...)
		for _, m := range group {
			wantReadiness(t, w, m, http.StatusOK, "ok")
		}
		w.Network.Shut(leader.Address)
		wantReadiness(t, w, others(group, leader)[0], http.StatusServiceUnavailable, "cannot forward to the leader")
		w.Heal()
		w.Isolate(leader, true)
		wantReadiness(t, w, leader, http.StatusServiceUnavailable, "not the leader")
	})
}

func TestALeaderThatTakesNoConnectionsGivesWay(t *testing.T) {
	for _, running := range []int{3, 2} {
		t.Run(fmt.Sprint(running, " running"), func(t *testing.T) {
			simulate(t, func(t *testing.T, w *sim.World) {
				group := w.StartCluster(3)
				shut := w.Leader(group...)
				rest := others(group, shut)
				if running == 2 {
					rest[1].Crash(faultfs.Killed)
				}
				w.Network.Shut(shut.Address)
				term := w.Leader(rest...).Status().Term
				want(t, rest[0], "OK", "SET", "k", "v")

				for _, m := range group {
					w.Network.Shut(m.Address)
				}
				time.Sleep(30 * time.Second)
				if now := w.Leader(group...).Status().Term; now != term {
					t.Errorf("with every server shut, the term went from %d to %d", term, now)
				}
			})
		})
	}
}

// With the third member down, the deposed leader has the longest log, and is the only one that can be elected.
func TestARebuildHoldsNothingUp(t *testing.T) {
	for _, running := range []int{3, 2} {
		t.Run(fmt.Sprint(running, " running"), func(t *testing.T) {
			simulate(t, func(t *testing.T, w *sim.World) {
				w.RebuildTime = 50 * time.Second
				group := w.StartCluster(3)
				old := w.Leader(group...)
				rest := others(group, old)
				idle := expect(t, dial(w, old), "SET k before", "OK", "XADD s 1-1 f v", "1-1", "SET last v", "OK")
				var data weak.Pointer[keyspace.Object]
				old.Visit(func(_ replica.Replicator, k *keyspace.Keyspace) { data = weak.Make(k.DB(0).Lookup([]byte("k"))) })
				if running == 2 {
					rest[1].Crash(faultfs.Killed)
				}
				for _, m := range rest {
					w.Network.Cut(m.Address, old.Address, true)
					if running == 2 {
						w.Network.Cut(old.Address, m.Address, true)
					}
				}
				expect(t, dial(w, old), "SET unconfirmed v", "closed")
				awaitLog(w, "rebuilding")
				if running == 2 {
					w.Network.Heal()
				}

				w.Leader(rest...)
				want(t, rest[0], "before", "GET", "k")
				want(t, rest[0], "OK", "SET", "k", "after")
				runtime.GC() // The idle client's session still points to the database that it last used.
				if data.Value() != nil {
					t.Error("the old keyspace is still in memory")
				}
				expect(t, idle, "PING", "PONG")
				if !old.Status().Unreadable {
					t.Error("all that has waited for the rebuild")
				}
				w.Heal()
				w.AwaitSameData(group...)
			})
		})
	}
}
