package replication

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/sim"
)

func TestATransactionWritesNoMoreOnceItsLeaderIsDeposed(t *testing.T) {
	const (
		endless = "while true do redis.log(redis.LOG_WARNING, 'step') for i = 1, 2000 do end end"
		pause   = "redis.log(redis.LOG_WARNING, 'step')" // for the reader's command to arrive within the turn
	)
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, "--busy-reply-threshold", "200")
		old := w.Leader(group...)
		old.Must("SET", "k", "committed")
		reader := expect(t, dial(w, old), "READONLY", "OK")
		writer := expect(t, dial(w, old), "MULTI", "OK")
		for _, args := range [][]string{{"EVAL", endless, "0"}, {"SET", "k", "uncommitted"}, {"EVAL", pause, "0"}} {
			must.Get(writer.Do(args...))
		}
		must.Succeed(t, writer.Send("EXEC"))
		awaitLog(w, "busy-reply-threshold")
		before, deposed := len(w.Log()), `"there is no leader" server=`+strings.TrimPrefix(old.Address, "127.0.0.1:")
		w.Isolate(old, true)
		if !sim.Within(time.Minute, sim.ScriptStep/10, func() bool { return strings.Contains(w.Log()[before:], deposed) }) {
			t.Fatal("the leader did not step down")
		}
		expect(t, reader, "GET k", "committed")
	})
}

func TestALeaderWithALowDiskHandsOverToAMajorityWithRoom(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, "--disk-reserve", "100mb")
		low := w.Leader(group...)
		rest := others(group, low)
		rest[0].Disk.SetFree(50 << 20)
		time.Sleep(time.Second)
		low.Disk.SetFree(50 << 20)
		time.Sleep(10 * time.Second)
		if _, err := rest[1].Do("SET", "k", "v"); w.Leader(group...) != low || err == nil || !strings.Contains(err.Error(), "NOSPACE") {
			t.Fatalf("with room on one server of three, %s leads and SET gives %v", w.Leader(group...).Address, err)
		}

		rest[0].Disk.SetFree(1 << 30)
		term := w.Leader(rest...).Status().Term
		want(t, low, "OK", "SET", "k", "v")
		time.Sleep(10 * time.Second)
		if now := w.Leader(group...).Status().Term; now != term {
			t.Errorf("the term went on from %d to %d", term, now)
		}
	})
}
