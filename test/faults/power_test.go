package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
)

// A powerTest crashes a copy of the disk before every operation on it, and
// recovers from the copy while the operation waits.
type powerTest struct {
	*workload
	rng      *rand.Rand
	lazy     bool // the server syncs once a second
	progress progress

	crashes  int
	seen     map[string]int // crashes by verb and kind of file
	failures []error
}

// maxFailures is where a powerTest stops looking for more.
const maxFailures = 5

// kindOf names a file without its number.
func kindOf(name string) string {
	return strings.Trim(strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' {
			return -1
		}
		return r
	}, path.Base(name)), ".-")
}

func (p *powerTest) randomLoss() faultfs.Loss {
	return faultfs.Losses()[p.rng.IntN(len(faultfs.Losses()))]
}

// run plays the workload from the creation of the data folder to a clean stop.
func (p *powerTest) run(t *testing.T, disk *faultfs.Disk) {
	p.seen = map[string]int{}
	disk.Intercept(func(op faultfs.Op) error {
		p.seen[string(op.Verb)+" "+kindOf(op.Path)]++
		for range effort(1, 2) {
			if len(p.failures) < maxFailures {
				p.crash(disk, op)
			}
		}
		return nil
	})
	tune := syncAlways
	if p.lazy {
		tune = syncEverySecond
	}
	r, err := start(disk, tune)
	must.Succeed(t, err)
	must.Succeed(t, errors.Join(p.play(r, &p.progress), r.stop()))
	disk.Intercept(nil)
}

func (p *powerTest) crash(disk *faultfs.Disk, op faultfs.Op) {
	// The disk is still while this runs, so a step confirmed meanwhile is in it.
	at, loss := p.progress.now(), p.randomLoss()
	after := disk.Crash(loss, p.rng)
	onDisk := at.confirmed
	if p.lazy {
		onDisk = at.saved
	}
	fewest := onDisk
	if loss == faultfs.Killed {
		fewest = at.confirmed
	}
	name := fmt.Sprintf("%s before %v", loss, op)
	p.crashes++
	if p.crashes%effort(110, 45) == 0 {
		after.Intercept(func(op faultfs.Op) error {
			loss := p.randomLoss()
			p.seen["in recovery"]++
			p.note(fmt.Sprintf("%s, then %s before %v", name, loss, op), p.checkDisk(after.Crash(loss, p.rng), onDisk, at.sent))
			return nil
		})
	}
	p.note(name, p.checkDisk(after, fewest, at.sent))
}

func (p *powerTest) note(crash string, err error) {
	if err != nil {
		p.failures = append(p.failures, fmt.Errorf("%s: %w", crash, err))
	}
}

func TestPowerCutKeepsConfirmedWritesAndSplitsNoTransaction(t *testing.T) {
	for mode, lazy := range map[string]bool{"always": false, "everysec": true} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			forEachSeed(t, func(t *testing.T, seed uint64) {
				p := powerTest{workload: newWorkload(t, seed, effort(70, 250)), rng: rand.New(rand.NewPCG(seed, 1)), lazy: lazy}
				p.run(t, faultfs.New())
				must.Succeed(t, errors.Join(p.failures...))
				t.Logf("%d crashes: %v", p.crashes, p.seen)
				for _, want := range []string{"write seg", "sync seg", "rename SEGMENTS", "write sst", "write blob", "sync MANIFEST", "in recovery"} {
					if p.seen[want] == 0 {
						t.Errorf("the workload never led to %q", want)
					}
				}
			})
		})
	}
}

// What recovery has shown to a client must outlive the next power cut, even if
// it was never confirmed or synced before.
func TestRecoveredDataStaysRecovered(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		w, disk := newWorkload(t, seed, 10), faultfs.New()
		must.Succeed(t, w.play(mustStart(t, disk, syncEverySecond), &progress{}))
		disk = disk.Crash(faultfs.Killed, nil)
		mustStart(t, disk, syncEverySecond)
		must.Succeed(t, w.checkDisk(disk.Crash(faultfs.Dropped, nil), len(w.steps), len(w.steps)))
	})
}

func TestPowerCutTestFailsWithoutTheSync(t *testing.T) {
	t.Parallel()
	disk := faultfs.New()
	p := powerTest{workload: newWorkload(t, 1, 8), rng: rand.New(rand.NewPCG(1, 1))}
	// Only the commits go unsynced, so that a server starts without complaint
	// and it takes the comparison of the data to notice.
	disk.IgnoreSyncs(func(name string) bool { return p.progress.now().sent > 0 && path.Base(name) == "0000000001.seg" })
	p.run(t, disk)
	if err := errors.Join(p.failures...); !errors.Is(err, errLost) {
		t.Errorf("got %v, want lost writes", err)
	}
}
