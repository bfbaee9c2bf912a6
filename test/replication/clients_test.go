package replication

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/sim"
)

// connectAs returns a client that has forwarded nothing, and its ID.
func connectAs(w *sim.World, m *sim.Machine, name string) (*sim.Client, string) {
	c := dial(w, m)
	fields := must.Get(c.Do("HELLO", "2", "SETNAME", name)).Elements
	return c, fields[7].Text
}

var listedName = regexp.MustCompile(` name=(\S+)`)

func wantListed(t *testing.T, m *sim.Machine, want string, filter ...string) {
	t.Helper()
	var names []string
	for _, found := range listedName.FindAllStringSubmatch(m.Must(append([]string{"CLIENT", "LIST"}, filter...)...).Text, -1) {
		names = append(names, found[1])
	}
	slices.Sort(names)
	if got := strings.Join(names, " "); got != want {
		t.Errorf("CLIENT LIST %v on %s has %q, want %q", filter, m.Address, got, want)
	}
}

func startWithReplica(t *testing.T, w *sim.World) (leader *sim.Machine, followers []*sim.Machine, standby *sim.Machine) {
	group, standby := w.StartCluster(3), w.Add()
	standby.Start()
	leader = w.Leader(group...)
	must.Succeed(t, addMember(leader, standby, true))
	w.AwaitSameData(w.Machines...)
	time.Sleep(time.Second) // The replica links to every voter.
	return leader, others(group, leader), standby
}

func TestEveryMemberListsEveryClientOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		leader, followers, standby := startWithReplica(t, w)
		_, directID := connectAs(w, leader, "direct")
		_, quietID := connectAs(w, followers[0], "quiet")
		subscriber, subscriberID := connectAs(w, followers[1], "subscriber")
		expect(t, subscriber, "CLIENT ID", subscriberID, "SUBSCRIBE news", "")
		connectAs(w, standby, "reader")
		for _, m := range w.Machines {
			wantListed(t, m, "direct quiet reader subscriber")
			wantListed(t, m, "direct quiet reader", "TYPE", "normal")
			wantListed(t, m, "subscriber", "TYPE", "pubsub")
			wantListed(t, m, "direct quiet quiet", "ID", quietID, directID, quietID)
		}

		followers[1].Pause()
		standby.Crash(faultfs.Killed)
		wantListed(t, leader, "direct quiet subscriber")
	})
}

func TestKillAndUnblockReachEveryMember(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		leader, followers, standby := startWithReplica(t, w)
		for _, m := range []*sim.Machine{followers[0], standby} {
			c, id := connectAs(w, m, "reader")
			expect(t, c, "CLIENT ID", id, "READONLY", "OK")
			want(t, followers[1], "0", "CLIENT", "UNBLOCK", id)
			must.Succeed(t, c.Send("XREAD", "BLOCK", "0", "STREAMS", "s", "$"))
			w.Await("the reader to block", func() bool { return strings.Contains(leader.Must("CLIENT", "LIST", "ID", id).Text, "flags=b") })
			want(t, followers[1], "1", "CLIENT", "UNBLOCK", id, "ERROR")
			wantError(t, must.Get(c.Receive()).Err(), "UNBLOCKED")
			want(t, followers[1], "1", "CLIENT", "KILL", "ID", id)
			expect(t, c, "PING", "closed")
		}

		leader.Must("ACL", "SETUSER", "worker", "on", ">secret", "+@all", "~*")
		w.AwaitSameData(w.Machines...)
		var workers []*sim.Client
		for _, m := range w.Machines {
			workers = append(workers, expect(t, dial(w, m), "AUTH worker secret", "OK"), expect(t, dial(w, m), "AUTH worker secret", "OK", "EXISTS k", "0"))
		}
		bystander := expect(t, dial(w, followers[0]), "PING", "PONG")
		killer := expect(t, dial(w, followers[1]), "AUTH worker secret", "OK", "CLIENT KILL USER worker", "8")
		for _, c := range workers {
			expect(t, c, "PING", "closed")
		}
		expect(t, bystander, "PING", "PONG")
		expect(t, killer, "CLIENT KILL USER worker SKIPME no", "1", "PING", "closed")
	})
}
