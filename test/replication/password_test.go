package replication

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/sim"
)

// touchLimit is what the manual says of a member that has lost touch.
const touchLimit = 3 * time.Second

func credentials(password string) []string {
	return []string{"--requirepass", password, "--masterauth", password}
}

// wantPassword checks that it alone opens each server, and that each then serves.
func wantPassword(t *testing.T, w *sim.World, password, revoked string, machines ...*sim.Machine) {
	t.Helper()
	for _, m := range machines {
		expect(t, dial(w, m), "AUTH "+password, "OK", "AUTH "+revoked, "WRONGPASS", "SET k v", "OK")
	}
}

func TestOneConfigSetIsAWholeRotation(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, credentials("old-secret")...)
		followers := others(group, w.Leader(group...))
		w.AwaitSameData(group...)
		followers[1].Crash(faultfs.Killed)
		expect(t, dial(w, followers[0]), "AUTH old-secret", "OK", "CONFIG SET requirepass new-secret", "OK", "SET k v", "OK")

		// Every link is made anew, by servers whose flags are stale, and one of which has missed the change.
		w.CrashAll(faultfs.Dropped)
		w.Heal()
		for _, m := range group {
			w.AwaitVoters(group...)
			if leader := w.Leader(group...); leader != m {
				must.Succeed(t, named(leader, replica.Replicator.Transfer, m.Address))
			}
			wantPassword(t, w, "new-secret", "old-secret", group...)
		}

		stale, newcomer := w.Add(append(credentials("old-secret"), "--peers", group[0].Address)...), w.Add(credentials("new-secret")...)
		w.Heal()
		must.Succeed(t, addMember(w.Leader(group...), newcomer, false))
		w.AwaitVoters(append(group, newcomer)...)
		if stale.Status().ClusterID != "" {
			t.Error("the revoked password has let a server join")
		}
		if strings.Contains(w.Log(), "-secret") || strings.Contains(w.Log(), clusterKey(group[0])) {
			t.Error("the log holds a secret")
		}
	})
}

func clusterKey(m *sim.Machine) (key string) {
	m.Visit(func(_ replica.Replicator, data *keyspace.Keyspace) { key = string(data.CatalogEntry("cluster-key")) })
	return key
}

func TestAMemberThatHasJoinedGetsItsSnapshotAfterARotation(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		primary, joiner := w.Add(credentials("old")...), w.Add(credentials("old")...)
		w.Heal()
		admin := expect(t, dial(w, primary), "AUTH old", "OK")
		joiner.Begin(func(g replica.Replicator, done func(error)) { g.JoinAsReplica(primary.Address, done) })
		sim.Within(time.Minute, 50*time.Microsecond, func() bool { return joiner.Status().Leader == primary.Address })
		expect(t, admin, "CONFIG SET requirepass new", "OK")
		if !joiner.Status().Unreadable {
			t.Fatal("the snapshot came before the rotation")
		}
		w.AwaitSameData(primary, joiner)
	})
}

func TestANewPasswordOpensAFollowerThatHasYetToHearOfIt(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, credentials("old")...)
		leader := w.Leader(group...)
		behind := others(group, leader)[0]
		w.AwaitSameData(group...)
		w.Network.Cut(leader.Address, behind.Address, false)
		expect(t, dial(w, leader), "AUTH old", "OK", "CONFIG SET requirepass new", "OK")
		intruder := expect(t, dial(w, behind), "AUTH old", "OK")
		must.Succeed(t, intruder.Send("CONFIG", "SET", "requirepass", "stolen"))
		time.AfterFunc(200*time.Millisecond, w.Network.Heal)
		expect(t, dial(w, behind), "AUTH new", "OK", "SET k v", "OK")
		wantError(t, must.Get(intruder.Receive()).Err(), "NOAUTH")
	})
}

func TestARefusedPasswordIsShownOnceThoughItIsTriedTwice(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		primary := w.Add()
		primary.Start()
		standby := addReplica(w, primary)
		monitor := expect(t, dial(w, standby), "MONITOR", "OK")
		expect(t, dial(w, standby), "AUTH nobody guess", "WRONGPASS", "ECHO next", "next")
		for _, command := range []string{`"AUTH"`, `"ECHO"`} {
			if line := must.Get(monitor.Receive()).Text; !strings.Contains(line, command) {
				t.Errorf("MONITOR shows %s, want %s", line, command)
			}
		}
	})
}

func TestALostPasswordIsResetByEditingOneMember(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, credentials("first")...)
		leader := w.Leader(group...)
		expect(t, dial(w, leader), "AUTH first", "OK", "CONFIG SET requirepass lost", "OK", "ACL SETUSER default off", "OK")
		m := others(group, leader)[0]
		restartWith(t, m, "--requirepass", "reset")
		wantPassword(t, w, "reset", "lost", m)
		wantPassword(t, w, "reset", "lost", group...)

		// A start without the flag opens nothing, and bringing the flag back is no edit.
		expect(t, dial(w, leader), "AUTH reset", "OK", "CONFIG SET requirepass later", "OK")
		for _, password := range []string{"", "reset"} {
			restartWith(t, m, "--requirepass", password)
			time.Sleep(time.Second)
			wantPassword(t, w, "later", "reset", group...)
		}

		// The last survivor can be opened too.
		w.CrashAll(faultfs.Killed)
		restartWith(t, m, "--requirepass", "last")
		expect(t, dial(w, m), "AUTH last", "OK", "MILLRACE.GROUP DETACH", "OK")
		wantPassword(t, w, "last", "later", m)
	})
}

func TestAMemberThatHasLostTouchServesNoDataOnAPassword(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, credentials("old")...)
		leader := w.Leader(group...)
		follower := others(group, leader)[0]
		expect(t, dial(w, leader), "AUTH old", "OK", "SET k v", "OK")
		standby := addReplica(w, leader, credentials("old")...)
		read := func(m *sim.Machine, reply string) *sim.Client {
			t.Helper()
			return expect(t, dial(w, m), "AUTH old", "OK", "READONLY", "OK", "GET k", reply)
		}
		time.Sleep(2 * touchLimit)
		established := read(standby, "v")

		w.Isolate(standby, true)
		w.Network.Cut(follower.Address, leader.Address, true)
		read(follower, "v")
		time.Sleep(touchLimit)
		expect(t, established, "GET k", "MASTERDOWN", "MILLRACE.BACKUP", "MASTERDOWN", "PING", "PONG")
		expect(t, read(follower, "NOLEADER"), "REPLCONF capa eof rdb-only 1", "OK", "SYNC", "MASTERDOWN")
		restartWith(t, standby)
		read(standby, "MASTERDOWN")

		w.Heal()
		w.Await("the replica to serve again", func() bool {
			return ask(expect(t, dial(w, standby), "AUTH old", "OK"), "GET k") == "v"
		})
	})
}

func TestAReplicaThatHasLostTouchIsNotReady(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, credentials("secret")...)
		leader := w.Leader(group...)
		standby := addReplica(w, leader, append(credentials("secret"), "--http-addr", "127.0.0.1:8001")...)
		time.Sleep(time.Second)
		wantReadiness(t, w, standby, 200, "")

		// A leader that is held up keeps sending heartbeats, which confirm nothing.
		busy := expect(t, dial(w, leader), "AUTH secret", "OK")
		must.Succeed(t, busy.Send("EVAL", slowPush, "0", "x", strconv.Itoa(int((touchLimit+time.Second)/sim.ScriptStep))))
		time.Sleep(touchLimit + 100*time.Millisecond)
		wantReadiness(t, w, standby, 503, "lost touch")
		must.Get(busy.Receive())
		time.Sleep(time.Second)
		wantReadiness(t, w, standby, 200, "")
	})
}

func TestAReplicaWithoutAPasswordServesWithoutItsPrimary(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		primary := w.Add()
		primary.Start()
		primary.Must("SET", "k", "v")
		standby := addReplica(w, primary)
		primary.Crash(faultfs.Killed)
		time.Sleep(2 * touchLimit)
		want(t, standby, "v", "GET", "k")
	})
}

func TestTheClustersKeyCanBeReplaced(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, credentials("secret")...)
		w.AwaitSameData(group...)
		signIn := "AUTH " + replica.MemberUser + " " + clusterKey(group[0])
		follower := others(group, w.Leader(group...))[0]
		expect(t, dial(w, follower), signIn, "OK")
		admin := expect(t, dial(w, follower), "AUTH secret", "OK", "MILLRACE.GROUP REKEY", "OK")
		if users := must.Get(admin.Do("ACL", "USERS")).Elements; len(users) != 1 {
			t.Errorf("the users are %+v", users)
		}
		w.AwaitSameData(group...)
		for _, m := range group {
			expect(t, dial(w, m), signIn, "WRONGPASS", "AUTH secret", "OK", "SET k v", "OK")
		}
	})
}
