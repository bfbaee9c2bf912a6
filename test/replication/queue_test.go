package replication

import (
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/queuemodel"
	"github.com/millrace/millrace/test/internal/sim"
)

var queueSeeds = flag.Uint64("queue-seeds", 1, "how many seeds of the queue model to run")

// A replicatedQueue is a group whose time of day moves only when it is told to.
type replicatedQueue struct {
	*sim.World
	t      *testing.T
	group  []*sim.Machine
	client *sim.Client
	millis atomic.Int64
}

func (q *replicatedQueue) Conn() queuemodel.Conn { return q.client }
func (q *replicatedQueue) Now() time.Time        { return time.UnixMilli(q.millis.Load()) }
func (q *replicatedQueue) Pass(d time.Duration)  { q.millis.Add(d.Milliseconds()) }

func (q *replicatedQueue) Break() {
	old, losses := q.Leader(q.group...), faultfs.Losses()
	loss := losses[q.Rand.IntN(len(losses))]
	_ = q.client.Send("PING") // wakes the leader, so that the fault races with its work
	switch q.Rand.IntN(4) {
	case 0:
		old.Crash(loss)
		q.Leader(others(q.group, old)...)
	case 1:
		q.Isolate(old, true) // it goes on with work that can never commit
		q.Leader(others(q.group, old)...)
	case 2:
		must.Succeed(q.t, named(old, replica.Replicator.Transfer, ""))
		// What was sent during the handover is forwarded, and might otherwise run after the model has looked.
		for reply, err := q.client.Receive(); err == nil && reply.Text != "PONG"; {
			reply, err = q.client.Receive()
		}
	default:
		q.CrashAll(loss)
	}
	_ = q.client.Close() // it may be broken already
	q.Heal()
	q.AwaitVoters(q.group...)
	q.AwaitSameData(q.group...)
	q.connect()
}

func (q *replicatedQueue) connect() {
	var err error
	q.client, err = q.Dial(q.Leader(q.group...).Address)
	must.Succeed(q.t, err)
}

func TestEachEntryEndsOnceAcrossLeaderChanges(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*queueSeeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			sim.Run(t, seed, func(t *testing.T, w *sim.World) {
				q := &replicatedQueue{World: w, t: t}
				q.millis.Store(1_800_000_000_000)
				w.TimeOfDay = q.Now
				q.group = w.StartCluster(3, "--block-size", "2kb", "--cache-size", "4kb", "--checkpoint-size", "64kb")
				q.connect()
				queuemodel.Run(t, q, seed, 500)
				w.AwaitSameData(q.group...)
			})
		})
	}
}
