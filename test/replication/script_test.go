package replication

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/sim"
)

// startSlowScript begins a script of five seconds, which ends by writing to a key that
// has expired but is not yet deleted. The function returned waits for its success.
func startSlowScript(t *testing.T, c *sim.Client) (await func()) {
	const (
		expire = "redis.call('SET', 'k', 7, 'PX', 1) redis.log(redis.LOG_WARNING, 'step')"
		slow   = "for step = 1, 50 do redis.log(redis.LOG_WARNING, 'step') for i = 1, 2000 do end end return redis.call('INCR', 'k')"
	)
	must.Get(c.Write(resp.AppendCommand(resp.AppendCommand(nil, "EVAL", expire, "0"), "EVAL", slow, "0")))
	return func() {
		t.Helper()
		must.Get(c.Receive())
		if reply, err := c.Receive(); err != nil || reply.Text != "1" {
			t.Errorf("the script gave %q and %v", reply.Text, err)
		}
	}
}

func TestARequestedHandoverWaitsForARunningScript(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, "--busy-reply-threshold", "1")
		old := w.Leader(group...)
		await := startSlowScript(t, dial(w, old))
		time.Sleep(time.Second)
		outcome := old.Begin(func(group replica.Replicator, done func(error)) { group.Transfer("", done) })
		await()
		must.Succeed(t, <-outcome)
		want(t, w.Leader(others(group, old)...), "1", "GET", "k")
		w.AwaitSameData(group...)
	})
}

func TestADamagedLeaderHandsOverAfterARunningScript(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3, "--block-size", "4kb", "--busy-reply-threshold", "1")
		leader := w.Leader(group...)
		damageCheckpoint(t, w, leader)
		sound, client, before := others(group, leader), dial(w, leader), len(w.Log())
		sound[0].Wipe()
		sound[0].Start()
		if !sim.Within(time.Minute, 100*time.Microsecond, func() bool { return strings.Contains(w.Log()[before:], "sending a snapshot") }) {
			t.Fatal("no snapshot was sent")
		}
		await := startSlowScript(t, client)
		await()
		if log := w.Log()[before:]; strings.Index(log, "checkpoint damaged") < strings.Index(log, "busy-reply-threshold") {
			t.Fatal("the damage was not reported during the script")
		}
		want(t, w.Leader(sound...), "1", "GET", "k")
		w.AwaitSameData(sound...)
	})
}

// damageCheckpoint has m store a stream, and then flips a bit in it.
func damageCheckpoint(t *testing.T, w *sim.World, m *sim.Machine) {
	for i := range 20 {
		var noise []byte
		for range 300 {
			noise = strconv.AppendUint(noise, w.Rand.Uint64(), 36)
		}
		m.Must("XADD", "stream", "*", strconv.Itoa(i), string(noise))
	}
	m.Must("SAVE")
	files, err := faultfs.Files(m.Disk, sim.DataDir+"/store")
	must.Succeed(t, err)
	blob := files[slices.IndexFunc(files, func(name string) bool { return strings.HasSuffix(name, ".blob") })]
	must.Succeed(t, faultfs.Edit(m.Disk, blob, func(content []byte) []byte { content[100] ^= 1; return content }))
}
