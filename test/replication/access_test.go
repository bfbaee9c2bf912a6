package replication

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/sim"
)

// ask returns the text of the reply to a command line, or "closed".
func ask(c *sim.Client, line string) string {
	reply, err := c.Do(strings.Fields(line)...)
	if err != nil {
		return "closed"
	}
	return reply.Text
}

// expect checks how the replies to command lines begin. They alternate.
func expect(t *testing.T, c *sim.Client, dialogue ...string) *sim.Client {
	t.Helper()
	for ; len(dialogue) > 0; dialogue = dialogue[2:] {
		if got := ask(c, dialogue[0]); !strings.HasPrefix(got, dialogue[1]) {
			t.Errorf("%s: got %q, want %q", dialogue[0], got, dialogue[1])
		}
	}
	return c
}

func dial(w *sim.World, m *sim.Machine) *sim.Client { return must.Get(w.Dial(m.Address)) }

func TestAJoiningServerWithoutAPasswordIsNoWayIn(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		primary := w.Add("--requirepass", "secret", "--masterauth", "secret")
		joiner, invited := w.Add("--masterauth", "secret", "--peers", primary.Address), w.Add("--masterauth", "secret")
		w.Isolate(joiner, true)
		for _, m := range w.Machines {
			m.Start()
		}
		expect(t, dial(w, primary), "AUTH secret", "OK", "SET k v", "OK")
		stranger := expect(t, dial(w, joiner), "CONFIG GET masterauth", "NOAUTH", "AUTH default guess", "WRONGPASS")
		insider := expect(t, dial(w, joiner), "AUTH secret", "OK")
		early := expect(t, dial(w, invited), "PING", "PONG")

		w.Heal()
		w.AwaitVoters(primary, joiner)
		must.Succeed(t, addMember(primary, invited, false))
		w.AwaitSameData(w.Machines...)
		expect(t, early, "GET k", "NOAUTH", "AUTH secret", "OK", "GET k", "v")
		expect(t, stranger, "GET k", "NOAUTH")
		expect(t, insider, "GET k", "v")
	})
}

func TestAGroupWithoutAPasswordIsOpenOnceItHasFormed(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, "--masterauth", "unneeded")
		time.Sleep(time.Second)
		for _, m := range group {
			want(t, m, "OK", "SET", "k", "v")
		}
	})
}

func TestARevokedPasswordOpensNothingNewer(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		leader := w.Leader(group...)
		follower := others(group, leader)[0]
		leader.Must("ACL", "SETUSER", "alice", "on", ">old", ">kept", "+@all", "~*")
		leader.Must("SET", "k", "before")
		w.AwaitSameData(group...)
		time.Sleep(time.Second) // The follower makes sure that it is in touch.

		w.Isolate(follower, true)
		leader.Must("ACL", "SETUSER", "alice", "<old")
		leader.Must("SET", "k", "after")
		reader := expect(t, dial(w, follower), "AUTH alice old", "OK", "READONLY", "OK", "GET k", "before")
		idler := expect(t, dial(w, follower), "AUTH alice old", "OK")
		honest := expect(t, dial(w, follower), "AUTH alice kept", "OK")

		w.Heal()
		w.AwaitSameData(group...)
		expect(t, reader, "GET k", "closed")
		expect(t, idler, "GET k", "closed")
		expect(t, honest, "GET k", "after")
	})
}

// A follower that is behind may forward before it hears of the change.
func TestTheLeaderChecksAFollowersSignIn(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		leader := w.Leader(group...)
		follower := others(group, leader)[0]
		leader.Must("ACL", "SETUSER", "alice", "on", ">old", "+@all", "~*")
		leader.Must("SET", "k", "v")
		w.AwaitSameData(group...)
		established := expect(t, dial(w, follower), "AUTH alice old", "OK", "GET k", "v")
		late := expect(t, dial(w, follower), "AUTH alice old", "OK")

		// The leader gets the change just before the introduction, and the follower cannot apply it that soon.
		follower.StallDisk(20 * time.Millisecond)
		must.Succeed(t, late.Send("GET", "k"))
		time.Sleep(500 * time.Microsecond)
		must.Succeed(t, dial(w, leader).Send("ACL", "SETUSER", "alice", "resetpass"))
		if reply, err := late.Receive(); err == nil {
			t.Errorf("the revoked password got %+v", reply)
		}
		awaitLog(w, "NOUSER")
		w.AwaitSameData(group...)
		expect(t, established, "GET k", "v")
	})
}
