package faults

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/queuemodel"
)

// A crashingQueue is a lone server that loses its power, or is stopped.
type crashingQueue struct {
	t      *testing.T
	random *rand.Rand
	disk   *faultfs.Disk
	*running
}

func (q *crashingQueue) Conn() queuemodel.Conn { return q.running.Conn }
func (q *crashingQueue) Now() time.Time        { return q.clock.Now() }
func (q *crashingQueue) Pass(d time.Duration)  { q.clock.move(d) }

func (q *crashingQueue) Break() {
	if q.random.IntN(2) == 0 {
		_ = q.Send("PING") // wakes the server, so that the crash races with its work
	}
	if losses := faultfs.Losses(); q.random.IntN(5) > 0 {
		q.disk = q.disk.Crash(losses[q.random.IntN(len(losses))], q.random)
	}
	must.Succeed(q.t, q.stop())
	var err error
	q.running, err = startAt(q.disk, syncAlways, time.Duration(q.clock.shift.Load()))
	must.Succeed(q.t, err)
}

func TestEachEntryEndsOnceAndNeverComesBackEarly(t *testing.T) {
	t.Parallel()
	forEachSeed(t, func(t *testing.T, seed uint64) {
		q := &crashingQueue{t: t, random: rand.New(rand.NewPCG(seed, 1)), disk: faultfs.New()}
		var err error
		q.running, err = start(q.disk, syncAlways)
		must.Succeed(t, err)
		t.Cleanup(func() { must.Succeed(t, q.stop()) })
		queuemodel.Run(t, q, seed, effort(600, 2000))
	})
}
