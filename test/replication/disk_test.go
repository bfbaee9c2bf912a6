package replication

import (
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/sim"
)

// warmUp shows every member that its disk is slow.
func warmUp(leader *sim.Machine) {
	for range 20 {
		leader.Must("SET", "quiet", "old")
	}
}

func TestStalledDisksHoldUpOnlyWhatDependsOnThem(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		const stall = 2500 * time.Millisecond // It outlasts the election timeout.
		group := w.StartCluster(3)
		leader := w.Leader(group...)
		warmUp(leader)
		term, began := leader.Status().Term, time.Now()
		for _, m := range group {
			m.StallDisk(stall)
		}
		must.Succeed(t, must.Get(w.Dial(leader.Address)).Send("SET", "busy", "new"))
		time.Sleep(10 * time.Millisecond)
		for _, m := range group {
			m.Must("PING")
			if got := m.Must("GET", "quiet").Text; got != "old" {
				t.Errorf("got %q from %s", got, m.Address)
			}
		}
		if took := time.Since(began); took > stall/4 {
			t.Errorf("PING and the reads of another key took %v", took)
		}
		if got := leader.Must("GET", "busy").Text; got != "new" || time.Since(began) < stall {
			t.Errorf("got %q after %v, want the new value once it is on disk", got, time.Since(began))
		}
		if now := leader.Status().Term; now != term {
			t.Errorf("the term has gone from %d to %d", term, now)
		}
	})
}

func TestALeaderWhoseDiskHangsMakesWay(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		const stall = 20 * time.Second
		group := w.StartCluster(3)
		old := w.Leader(group...)
		warmUp(old)
		began := time.Now()
		old.StallDisk(stall)
		client := must.Get(w.Dial(old.Address))
		must.Succeed(t, client.Send("SET", "k", "unconfirmed"))
		must.Succeed(t, client.Send("WAITAOF", "1", "0", "0"))
		w.Leader(others(group, old)...).Must("SET", "k", "confirmed")
		if took := time.Since(began); took > stall/2 {
			t.Errorf("writes stopped for %v", took)
		}
		time.Sleep(stall)
		w.AwaitSameData(group...)
	})
}
