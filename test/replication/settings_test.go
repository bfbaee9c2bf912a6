package replication

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/sim"
)

func setting(m *sim.Machine, name string) string {
	return m.Must("CONFIG", "GET", name).Elements[1].Text
}

func wantSetting(t *testing.T, name, value string, machines ...*sim.Machine) {
	t.Helper()
	for _, m := range machines {
		if got := setting(m, name); got != value {
			t.Errorf("%s on %s is %q, want %q", name, m.Address, got, value)
		}
	}
}

// restartWith adds flags, which replace any earlier ones for the same directives.
func restartWith(t *testing.T, m *sim.Machine, flags ...string) {
	t.Helper()
	must.Succeed(t, m.Stop())
	m.Flags = slices.Concat(m.Flags, flags)
	m.Start()
}

func addReplica(w *sim.World, of *sim.Machine, flags ...string) *sim.Machine {
	m := w.Add(append(flags, "--replicaof", "127.0.0.1", strings.TrimPrefix(of.Address, "127.0.0.1:"))...)
	m.Start()
	w.AwaitSameData(of, m)
	return m
}

func TestConfigSetAtAnyMemberChangesAllDurably(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, "--notify-keyspace-events", "K$")
		addReplica(w, group[0])
		wantSetting(t, "notify-keyspace-events", "$K", w.Machines...)
		for i, m := range w.Machines {
			value := strings.Repeat("1", i+1)
			want(t, m, "OK", "CONFIG", "SET", "LUA-time-limit", value, "tcp-keepalive", value)
			wantSetting(t, "busy-reply-threshold", value, w.Machines...)
		}
		wantSetting(t, "tcp-keepalive", "1", group[0])

		follower := others(group, w.Leader(group...))[0]
		_, err := follower.Do("CONFIG", "SET", "notify-keyspace-events", "", "timeout", "soon")
		wantError(t, err, "argument couldn't be parsed")
		follower.Must("CONFIG", "SET", "notify-keyspace-events", "Eg")
		w.CrashAll(faultfs.Dropped)
		w.Heal()
		w.AwaitVoters(group...)
		listener := dial(w, follower)
		must.Get(listener.Do("SUBSCRIBE", "__keyevent@0__:del"))
		expect(t, dial(w, follower), "SET k v", "OK", "DEL k", "1")
		if message := must.Get(listener.Receive()); message.Elements[2].Text != "k" {
			t.Errorf("heard %+v", message)
		}
	})
}

func TestAFollowerSetsTheFirstPassword(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		others(group, w.Leader(group...))[0].Must("CONFIG", "SET", "requirepass", "new")
		wantPassword(t, w, "new", "wrong", group...)
		for _, m := range group {
			expect(t, dial(w, m), "PING", "NOAUTH")
		}
	})
}

func TestAChangeWithoutAMajorityIsNotConfirmedAndDoesNotLast(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		old := w.Leader(group...)
		w.Isolate(old, true)
		expect(t, dial(w, old), "CONFIG SET timeout 77 requirepass lost", "closed")
		w.Await("the change to be taken back", func() bool { _, err := old.Do("PING"); return err == nil })
		expect(t, dial(w, old), "CONFIG SET timeout 78", "NOLEADER", "CONFIG SET loglevel notice", "OK")
		w.Heal()
		w.AwaitSameData(group...)
		wantSetting(t, "timeout", "0", group...)
	})
}

func TestOnlyAnEditOverridesTheCluster(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, "--timeout", "100", "--maxmemory", "1gb")
		awaitTimeout := func(value string) {
			w.Await("timeout "+value, func() bool { return setting(w.Leader(group...), "timeout") == value })
		}
		leader := w.Leader(group...)
		leader.Must("CONFIG", "SET", "timeout", "200", "maxmemory", "2000000000")
		m := others(group, leader)[0]

		// The edit outlives a start that could not reach the leader.
		w.Isolate(m, true)
		restartWith(t, m, "--timeout", "300")
		time.Sleep(time.Second)
		m.CrashNow(faultfs.Dropped)
		w.Heal()
		awaitTimeout("300")

		leader.Must("CONFIG", "SET", "timeout", "400")
		for _, each := range group {
			restartWith(t, each)
			w.AwaitVoters(group...)
		}
		m.Wipe()
		restartWith(t, m, "--timeout", "500") // A new member has edited nothing.
		w.AwaitVoters(group...)
		must.Succeed(t, named(w.Leader(group...), replica.Replicator.Transfer, m.Address))
		wantSetting(t, "timeout", "400", group...)

		restartWith(t, m, "--timeout", "0")
		awaitTimeout("0")
		wantSetting(t, "maxmemory", "2000000000", group...)
	})
}

func TestAnEditCountsOnceThoughItsMemberNeverHeardSo(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		leader := w.Leader(group...)
		m := others(group, leader)[0]
		heard := func() int { return strings.Count(w.Log(), "has taken the edited") }
		// The crash races the news of the commit, so edits are made until it wins.
		before := 0
		for timeout := 300; ; timeout++ {
			value := strconv.Itoa(timeout)
			before = heard()
			restartWith(t, m, "--timeout", value)
			watcher := dial(w, leader)
			sim.Within(time.Minute, 0, func() bool { return must.Get(watcher.Do("CONFIG", "GET", "timeout")).Elements[1].Text == value })
			m.CrashNow(faultfs.Dropped)
			if heard() == before {
				break
			}
			if timeout == 350 {
				t.Fatal("the member always heard that its edit had committed")
			}
			m.Start()
			time.Sleep(time.Second)
		}
		leader.Must("CONFIG", "SET", "timeout", "400")
		m.Start()
		if !sim.Within(time.Minute, time.Millisecond, func() bool { return heard() > before }) {
			t.Fatal("the member never learned that its edit had committed")
		}
		wantSetting(t, "timeout", "400", group...)
	})
}

func TestASoleMemberKeepsItsSettingsAndALoneServerDoesNot(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		primary := w.Add("--timeout", "100")
		primary.Start()
		primary.Must("CONFIG", "SET", "timeout", "200")
		restartWith(t, primary)
		wantSetting(t, "timeout", "100", primary)

		primary.Must("CONFIG", "SET", "timeout", "300")
		standby := w.Add("--timeout", "400")
		standby.Start()
		must.Succeed(t, addMember(primary, standby, true))
		w.AwaitSameData(primary, standby)
		restartWith(t, primary)
		wantSetting(t, "timeout", "300", primary, standby)

		must.Succeed(t, detach(standby))
		wantSetting(t, "timeout", "300", standby)
		restartWith(t, standby)
		wantSetting(t, "timeout", "400", standby)
	})
}

func TestUsersAreReplicatedAndOnlyEditedOnesAreReset(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, "--user", "peer", "on", ">secret", "+@admin", "--masteruser", "peer", "--masterauth", "secret")
		leader := w.Leader(group...)
		leader.Must("ACL", "SETUSER", "alice", "on", ">a")
		leader.Must("ACL", "SETUSER", "peer", "resetpass", ">rotated")
		odd := others(group, leader)[0]
		unedited := odd.Flags
		restartWith(t, odd, "--user", "bob", "on", ">b")
		awaitLog(w, "has taken the edited")
		must.Succeed(t, named(leader, replica.Replicator.Transfer, odd.Address))
		for _, m := range group {
			expect(t, dial(w, m), "AUTH alice a", "OK", "AUTH bob b", "OK", "AUTH peer secret", "WRONGPASS", "AUTH peer rotated", "OK")
		}

		odd.Flags = unedited
		restartWith(t, odd)
		w.Await("bob to go", func() bool { _, err := leader.Do("AUTH", "bob", "b"); return err != nil })
		leader.Must("AUTH", "alice", "a")
	})
}

func TestLoadedScriptsSurviveAFailover(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := []*sim.Machine{w.Add(), w.Add(), w.Add()}
		w.Heal()
		early := group[0].Must("SCRIPT", "LOAD", "return 'early'").Text
		must.Succeed(t, addMember(group[0], group[1], false))
		must.Succeed(t, addMember(group[0], group[2], false))
		w.AwaitVoters(group...)
		standby := addReplica(w, group[0])
		late := group[1].Must("SCRIPT", "LOAD", "return 'late'").Text

		group[0].Crash(faultfs.Dropped)
		leader := w.Leader(group...)
		want(t, leader, "early", "EVALSHA", early, "0")
		want(t, leader, "late", "EVALSHA", strings.ToUpper(late), "0")
		want(t, standby, "late", "EVALSHA_RO", late, "0")

		w.Heal()
		w.AwaitVoters(group...)
		must.Succeed(t, named(leader, replica.Replicator.Transfer, group[0].Address))
		leader.Must("SCRIPT", "FLUSH")
		kept := leader.Must("SCRIPT", "LOAD", "return 'kept'").Text
		must.Succeed(t, named(group[0], replica.Replicator.Transfer, leader.Address))
		w.AwaitSameData(w.Machines...)
		must.Succeed(t, detach(standby))
		for _, m := range w.Machines {
			expect(t, dial(w, m), "EVALSHA "+late+" 0", "NOSCRIPT", "EVALSHA "+kept+" 0", "kept")
		}
	})
}

func TestStoredScriptsAreBoundedAsTheCacheIs(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		primary := w.Add()
		primary.Start()
		standby := addReplica(w, primary)
		exists := []string{"SCRIPT", "EXISTS"}
		for i := range 17 {
			exists = append(exists, primary.Must("SCRIPT", "LOAD", "--"+strings.Repeat("x", 1_000_000+i)).Text)
		}
		w.AwaitSameData(primary, standby)
		for i, found := range standby.Must(exists...).Elements {
			if (found.Text == "1") != (i > 0) {
				t.Errorf("script %d exists: %s", i, found.Text)
			}
		}
	})
}

func TestAReplicaHearsPublish(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		leader := w.Leader(group...)
		follower := others(group, leader)[0]
		committed := leader.Status().Committed
		leader.Must("PUBLISH", "news", "unheard")
		if leader.Status().Committed != committed {
			t.Error("a message was logged though there is no replica")
		}

		listeners := []*sim.Client{dial(w, addReplica(w, leader)), dial(w, follower)}
		for _, c := range listeners {
			must.Get(c.Do("SUBSCRIBE", "news"))
			must.Get(c.Do("SSUBSCRIBE", "part"))
		}
		want(t, follower, "1", "PUBLISH", "news", "one")
		leader.Must("EVAL", "redis.call('SPUBLISH', 'part', 'two')", "0")
		leader.Must("PUBLISH", "news", "three")
		for _, c := range listeners {
			for _, wanted := range []string{"message one", "smessage two", "message three"} {
				if m := must.Get(c.Receive()).Elements; m[0].Text+" "+m[2].Text != wanted {
					t.Errorf("heard %+v, want %s", m, wanted)
				}
			}
		}
	})
}
