package replication

import (
	"errors"
	"io"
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

func simulate(t *testing.T, test func(*testing.T, *sim.World)) {
	t.Parallel()
	sim.Run(t, 1, test)
}

func others(group []*sim.Machine, m *sim.Machine) []*sim.Machine {
	return slices.DeleteFunc(slices.Clone(group), func(each *sim.Machine) bool { return each == m })
}

func want(t *testing.T, m *sim.Machine, reply string, args ...string) {
	t.Helper()
	if got := m.Must(args...).Text; got != reply {
		t.Errorf("%q on %s: got %q, want %q", args, m.Address, got, reply)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func awaitLog(w *sim.World, part string) {
	w.Await("a log line with "+part, func() bool { return strings.Contains(w.Log(), part) })
}

func detach(m *sim.Machine) error { return <-m.Begin(replica.Replicator.Detach) }

func addMember(leader, m *sim.Machine, asReplica bool) error {
	return <-leader.Begin(func(g replica.Replicator, done func(error)) { g.AddMember(m.Address, asReplica, done) })
}

func named(leader *sim.Machine, operation func(replica.Replicator, string, func(error)), member string) error {
	return <-leader.Begin(func(g replica.Replicator, done func(error)) { operation(g, member, done) })
}

func TestAGroupFormsOnlyWhenEveryPeerAnswers(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.AddPeers(3)
		group[0].Start()
		group[1].Start()
		time.Sleep(10 * time.Second)
		if status := group[0].Status(); status.ClusterID != "" || status.Role == replica.Leader {
			t.Fatalf("two of three have formed a group: %+v", status)
		}
		group[2].Start()
		w.AwaitVoters(group...)
	})
}

func TestAWipedServerRejoinsUnderANewID(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		wiped := w.Leader(group...)
		wiped.Must("SET", "k", "v")
		oldID := wiped.Status().ID
		wiped.Wipe()
		wiped.Start()
		w.AwaitVoters(group...)
		w.AwaitSameData(group...)
		leader := w.Leader(group...)
		members := leader.Status().Members
		if len(members) != 3 || slices.ContainsFunc(members, func(m replica.Member) bool { return m.ID == oldID }) {
			t.Errorf("the old ID was %d, and the members are %+v", oldID, members)
		}
		want(t, leader, "v", "GET", "k")
	})
}

func TestWipedServersElectNobodyAndTheSurvivorCanStartOver(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		w.Leader(group...).Must("SET", "k", "v")
		survivor := others(group, w.Leader(group...))[0]
		time.Sleep(10 * time.Millisecond) // it has the entry, and may not know that that committed
		for _, m := range others(group, survivor) {
			m.Wipe()
			m.Start()
		}
		time.Sleep(10 * time.Second)
		for _, m := range group {
			if status := m.Status(); status.Role == replica.Leader {
				t.Fatalf("a leader without a majority: %+v", status)
			}
		}
		must.Succeed(t, detach(survivor))
		want(t, survivor, "v", "GET", "k")
		w.AwaitVoters(group...)
		w.AwaitSameData(group...)
	})
}

func TestALoneServerGrowsIntoAGroupWithoutDroppingAClient(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := []*sim.Machine{w.Add(), w.Add(), w.Add()}
		w.Heal()
		load := startWorkload(t, w, group[:1])
		must.Succeed(t, addMember(group[0], group[1], false))
		must.Succeed(t, addMember(group[0], group[2], false))
		w.AwaitVoters(group...)
		load.stop()
		if i := slices.IndexFunc(load.history, func(op operation) bool { return op.outcome != answered }); i >= 0 {
			t.Errorf("not answered: %+v", load.history[i])
		}
		entries := group[0].Must("XLEN", "stream").Text
		group[0].Crash(faultfs.Dropped)
		want(t, w.Leader(group...), entries, "XLEN", "stream")
	})
}

func TestAReplicaIsNotWaitedFor(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		primary, standby := w.Add(), w.Add()
		w.Heal()
		primary.Must("SET", "k", "1")
		must.Succeed(t, named(standby, replica.Replicator.JoinAsReplica, primary.Address))
		w.AwaitSameData(primary, standby)
		standby.Crash(faultfs.Dropped)
		want(t, primary, "2", "INCR", "k")
		standby.Start()
		w.AwaitSameData(primary, standby)
		if status := standby.Status(); status.Role != replica.Replica || status.Leader != primary.Address {
			t.Errorf("the replica says %+v", status)
		}
		_, err := primary.Do("CONFIG", "SET", "appendfsync", "everysec")
		wantError(t, err, "appendfsync always")

		must.Succeed(t, detach(standby))
		want(t, standby, "3", "INCR", "k")
		standby.Crash(faultfs.Dropped)
		standby.Start()
		want(t, standby, "3", "GET", "k")
		want(t, primary, "2", "GET", "k")
		wantError(t, named(standby, replica.Replicator.JoinAsReplica, primary.Address), "only an empty one")
	})
}

func TestMembersArePromotedAndRemoved(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		leader := w.Leader(group...)
		standby := w.Add("--replicaof", "127.0.0.1", strings.TrimPrefix(others(group, leader)[0].Address, "127.0.0.1:"))
		standby.Start()
		leader.Must("SET", "k", "v")
		w.AwaitSameData(leader, standby)
		wantError(t, named(leader, replica.Replicator.Transfer, standby.Address), "has no vote")
		time.Sleep(time.Second)
		must.Succeed(t, named(leader, replica.Replicator.PromoteMember, standby.Address))
		w.AwaitVoters(w.Machines...)

		down := others(group, leader)[0]
		down.Crash(faultfs.Killed)
		time.Sleep(time.Second)
		must.Succeed(t, named(leader, replica.Replicator.RemoveMember, standby.Address))
		wantError(t, named(leader, replica.Replicator.RemoveMember, leader.Address), "no majority")
		must.Succeed(t, named(leader, replica.Replicator.RemoveMember, down.Address))
		must.Succeed(t, named(leader, replica.Replicator.RemoveMember, leader.Address))
		want(t, w.Leader(others(group, leader)...), "v", "GET", "k")
	})
}

func TestAServerOfAnotherGroupIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		ours, theirs := w.StartCluster(3), w.StartCluster(3)
		w.Leader(theirs...).Must("SET", "k", "theirs")
		w.AwaitSameData(theirs...)
		must.Succeed(t, errors.Join(ours[2].Stop(), theirs[2].Stop()))
		ours[2].Disk = theirs[2].Disk
		ours[2].Start()
		awaitLog(w, "it belongs to another cluster")
		want(t, w.Leader(ours[:2]...), "0", "EXISTS", "k")
	})
}

func TestALoneServerWithDataDoesNotStartBesideItsPeersGroup(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		stray := others(group, w.Leader(group...))[0]
		must.Succeed(t, detach(stray))
		stray.Must("SET", "k", "v")
		must.Succeed(t, stray.Stop())
		wantError(t, stray.TryStart(), "belongs to another cluster")
	})
}

func TestADeposedLeaderShowsNothingThatItCouldNotCommit(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		old := w.Leader(group...)
		old.Must("SET", "k", "before")
		w.Isolate(old, true)
		var clients []*sim.Client
		for _, args := range [][]string{{"GET", "k"}, {"SET", "k", "lost"}} {
			c, err := w.Dial(old.Address)
			must.Succeed(t, errors.Join(err, c.Send(args...)))
			clients = append(clients, c)
			time.Sleep(10 * time.Millisecond)
		}
		want(t, old, "PONG", "PING")
		for _, c := range clients {
			if reply, err := c.Receive(); !errors.Is(err, io.EOF) {
				t.Errorf("got %+v and %v, want the connection closed", reply, err)
			}
		}
		want(t, w.Leader(others(group, old)...), "before", "GET", "k")
		w.AwaitSameData(group...)
	})
}

func TestALongScriptCausesNoElection(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		leader := w.Leader(group...)
		term := leader.Status().Term
		// Half of it is before busy-reply-threshold, and half after.
		want(t, leader, "1", "EVAL", slowPush, "0", "x", strconv.Itoa(int(10*time.Second/sim.ScriptStep)))
		if now := w.Leader(group...).Status().Term; now != term {
			t.Errorf("the term went from %d to %d", term, now)
		}
	})
}

func TestStoppingALeaderHandsOverWithoutAnElectionTimeout(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		startWorkload(t, w, group)
		time.Sleep(time.Second)
		began := time.Now()
		must.Succeed(t, w.Leader(group...).Stop())
		w.Leader(group...).Must("INCR", "k")
		if took := time.Since(began); took > 200*time.Millisecond || strings.Contains(w.Log(), "rebuilding") {
			t.Errorf("it took %v of virtual time, or left changes unconfirmed", took)
		}
	})
}

func TestAServerWithoutItsGroupsDataGivesNoBackup(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		waiting := w.AddPeers(3)[0]
		waiting.Start()
		_, err := waiting.Do("MILLRACE.BACKUP")
		wantError(t, err, "LOADING")
	})
}

func TestPeersNeedAdminRights(t *testing.T) {
	simulate(t, func(_ *testing.T, w *sim.World) {
		w.AddPeers(3, "--user", "app", "on", ">secret", "+@all", "-@admin", "--masteruser", "app", "--masterauth", "secret")
		w.Heal()
		awaitLog(w, "NOPERM")
	})
}

func TestStartRefusals(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		wantError(t, w.Add("--peers", "192.0.2.1:6379").TryStart(), "needs credentials")
		wantError(t, w.Add("--peers", "127.0.0.1:1", "--appendfsync", "everysec").TryStart(), "appendfsync always")
		w.CrashAll(faultfs.Killed) // in case one has started
		w.Machines = nil

		member := w.StartCluster(3)[0]
		must.Succeed(t, member.Stop())
		member.Flags = []string{"--appendfsync", "everysec"}
		wantError(t, member.TryStart(), "appendfsync always")
		member.Flags = nil
		must.Succeed(t, member.Disk.Remove(sim.DataDir+"/MEMBER"))
		wantError(t, member.TryStart(), "MEMBER is missing")
	})
}

func TestADamagedLeaderDoesNotSpreadItsDamage(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, "--block-size", "4kb")
		leader := w.Leader(group...)
		damageCheckpoint(t, w, leader)
		sound := others(group, leader)
		sound[0].Wipe()
		sound[0].Start()
		w.AwaitVoters(group...)
		awaitLog(w, "checkpoint damaged")
		w.AwaitSameData(sound...)
	})
}

// The leader can take no new checkpoint while a write waits for the very member that needs one.
func TestAMajorityThatNeedsASnapshotGetsOne(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, "--checkpoint-size", "1kb")
		leader := w.Leader(group...)
		lagging, lost := others(group, leader)[0], others(group, leader)[1]
		lagging.CrashNow(faultfs.Killed)
		time.Sleep(3 * time.Second)
		for range 200 {
			leader.Must("SET", "k", strings.Repeat("x", 500))
		}
		from := w.LogLen()
		lost.CrashNow(faultfs.Killed)
		client := must.Get(w.Dial(leader.Address))
		go func() { _, _ = client.Do("SET", "k", "unconfirmed") }()
		time.Sleep(time.Millisecond)
		lagging.Start()
		w.Await("a snapshot", func() bool { return strings.Contains(w.LogSince(from), "installed a snapshot") })
		leader.Must("SET", "k", "confirmed")
		w.AwaitSameData(leader, lagging)
	})
}

func TestALaggingServerCatchesUpFromASnapshotUnderLoad(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, "--checkpoint-size", "16kb")
		load := startWorkload(t, w, group)
		lagging := others(group, w.Leader(group...))[0]
		lagging.Crash(faultfs.Torn)
		before := strings.Count(w.Log(), "installed a snapshot")
		time.Sleep(10 * time.Second)
		lagging.Start()
		time.Sleep(3 * time.Second)
		load.stop()
		w.AwaitSameData(group...)
		if n := strings.Count(w.Log(), "installed a snapshot") - before; n != 1 {
			t.Errorf("it took %d snapshots", n)
		}
	})
}
