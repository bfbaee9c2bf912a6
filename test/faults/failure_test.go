package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/wire"
)

// A trigger is the nth operation of one verb on one kind of file.
type trigger struct {
	verb faultfs.Verb
	kind string
	nth  int
}

// triggers picks a few of each sort of operation that the workload leads to, so
// that rare ones are tried as often as the log's commits.
func (w *workload) triggers(t *testing.T, rng *rand.Rand) []trigger {
	var sorts []trigger
	counts := map[trigger]int{}
	disk := faultfs.New()
	disk.Intercept(func(op faultfs.Op) error {
		sort := trigger{verb: op.Verb, kind: kindOf(op.Path)}
		counts[sort]++
		if counts[sort] == 1 {
			sorts = append(sorts, sort)
		}
		return nil
	})
	r := mustStart(t, disk, syncAlways)
	must.Succeed(t, errors.Join(w.play(r, &progress{}), r.stop()))
	var picked []trigger
	for _, sort := range sorts {
		for _, nth := range rng.Perm(counts[sort])[:min(counts[sort], effort(3, 20))] {
			picked = append(picked, trigger{sort.verb, sort.kind, nth})
		}
	}
	return picked
}

// A faultyRun is the outcome of a workload that met a fault.
type faultyRun struct {
	tally
	met    bool  // the trigger came up: background work differs from run to run
	client error // why the client stopped short
	server error // why the server did not start, or stopped
}

func (w *workload) playUntil(disk *faultfs.Disk, when trigger, fault func() error) (run faultyRun) {
	seen := 0
	disk.Intercept(func(op faultfs.Op) error {
		if op.Verb != when.verb || kindOf(op.Path) != when.kind {
			return nil
		}
		seen++
		if seen-1 != when.nth {
			return nil
		}
		return fault()
	})
	r, err := start(disk, syncAlways)
	run.server = err
	if err == nil {
		var p progress
		run.client = w.play(r, &p)
		run.tally, run.server = p.now(), r.stop()
	}
	disk.Intercept(nil)
	run.met = seen > when.nth
	return run
}

// checkAftermath requires that the client was hung up on or refused with one of
// the given words, and that no crash from here loses anything.
func (w *workload) checkAftermath(disk *faultfs.Disk, run faultyRun, rng *rand.Rand, words ...string) error {
	if refused, ok := errors.AsType[refusal](run.client); ok {
		if refused.Err() == nil || !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(refused.Text, word) }) {
			return run.client
		}
		run.sent = run.confirmed // an error means that nothing happened
	}
	for _, loss := range []faultfs.Loss{faultfs.Killed, faultfs.Reordered} {
		if err := w.checkDisk(disk.Crash(loss, rng), run.confirmed, run.sent); err != nil {
			return fmt.Errorf("then %s: %w", loss, err)
		}
	}
	return nil
}

func TestFailedOperationStopsTheServerAndLosesNothing(t *testing.T) {
	t.Parallel()
	forEachSeed(t, func(t *testing.T, seed uint64) {
		w, rng := newWorkload(t, seed, effort(40, 150)), rand.New(rand.NewPCG(seed, 3))
		for _, when := range w.triggers(t, rng) {
			disk := faultfs.New()
			run := w.playUntil(disk, when, func() error { return syscall.EIO })
			// A file that is no longer needed may stay.
			if run.met && when.verb != faultfs.Remove && !errors.Is(run.server, syscall.EIO) {
				t.Errorf("%v failed, and the server reported %v", when, run.server)
			}
			if err := w.checkAftermath(disk, run, rng, syscall.EIO.Error()); err != nil {
				t.Errorf("%v failed: %v", when, err)
			}
		}
	})
}

// After a failed sync, a new server reads from the page cache what is not on the disk.
func TestRestartAfterAFailedSyncReliesOnlyOnWhatIsOnDisk(t *testing.T) {
	t.Parallel()
	forEachSeed(t, func(t *testing.T, seed uint64) {
		w, rng := newWorkload(t, seed, effort(40, 150)), rand.New(rand.NewPCG(seed, 5))
		for _, when := range w.triggers(t, rng) {
			if when.verb != faultfs.Sync {
				continue
			}
			disk := faultfs.New()
			run := w.playUntil(disk, when, func() error { return syscall.EIO })
			shown, err := restartAndCutPower(disk.Crash(faultfs.Killed, nil))
			if err == nil {
				err = w.check(shown, run.confirmed, run.sent)
			}
			if err != nil {
				t.Errorf("%v failed: %v", when, err)
			}
		}
	})
}

// A checkpoint that is only in the page cache is no reason to drop the log before it.
// This holds because Pebble writes a new MANIFEST whenever it is opened for writing.
func TestRestartAfterAFailedCheckpointKeepsTheData(t *testing.T) {
	t.Parallel()
	disk := faultfs.New()
	// Neither the log nor memory may call for a checkpoint before the one at the stop.
	r, err := start(disk, func(cfg *config.Config) { cfg.CheckpointSize, cfg.ValueCacheSize = config.GiB, 0 })
	must.Succeed(t, err)
	disk.Intercept(func(op faultfs.Op) error {
		if op.Verb == faultfs.Sync && kindOf(op.Path) == "MANIFEST" {
			return syscall.EIO
		}
		return nil
	})
	for range 4 { // which fill more than one segment
		r.Must(t, "RPUSH", "list0", strings.Repeat("x", 200<<10))
	}
	want, err := r.dump()
	must.Succeed(t, err)
	if err := r.stop(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the last checkpoint ended with %v", err)
	}
	shown, err := restartAndCutPower(disk.Crash(faultfs.Killed, nil))
	must.Succeed(t, err)
	if shown != want {
		t.Errorf("the restart changed the data: %s", firstDifference(shown, want))
	}
}

// restartAndCutPower returns what a server shows after a restart. That must outlive a
// power cut: at once, whenever it next creates a file in the store, and after it stops.
func restartAndCutPower(disk *faultfs.Disk) (dump, error) {
	r, err := start(disk, syncAlways)
	if err != nil {
		return dump{}, err
	}
	shown, err := r.dump()
	cuts := []*faultfs.Disk{disk.Crash(faultfs.Dropped, nil)}
	disk.Intercept(func(op faultfs.Op) error {
		if op.Verb == faultfs.Create && strings.Contains(op.Path, "store") {
			cuts = append(cuts, disk.Crash(faultfs.Dropped, nil))
		}
		return nil
	})
	if err := errors.Join(err, r.stop()); err != nil {
		return dump{}, err
	}
	for _, cut := range append(cuts, disk.Crash(faultfs.Dropped, nil)) {
		data, err := recoverFrom(cut)
		if err != nil {
			return dump{}, fmt.Errorf("after a power cut: %w", err)
		}
		if data != shown {
			return dump{}, fmt.Errorf("a power cut changed the data: %s", firstDifference(data, shown))
		}
	}
	return shown, nil
}

func TestInterruptedSyncIsRepeated(t *testing.T) {
	t.Parallel()
	w, disk := newWorkload(t, 1, 40), faultfs.New()
	disk.InterruptSyncs()
	r := mustStart(t, disk, syncAlways)
	must.Succeed(t, w.play(r, &progress{}))
	// The store starts to write a large file back before it is complete.
	noise := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	r.Must(t, "SELECT", "2")
	r.Must(t, "XADD", "large", "1", "noise", string(noise))
	r.Must(t, "SAVE")
	must.Succeed(t, w.checkDisk(disk.Crash(faultfs.Dropped, nil), len(w.steps), len(w.steps)))
}

func TestDiskThatReportsNoSizeIsNotFull(t *testing.T) {
	t.Parallel()
	disk := faultfs.New()
	disk.HideSize()
	r := mustStart(t, disk, func(cfg *config.Config) { cfg.DiskReserve = config.Default().DiskReserve })
	r.want(t, `"1-0"`, "XADD jobs 1 job x")
}

func TestFullDiskLosesNothing(t *testing.T) {
	t.Parallel()
	forEachSeed(t, func(t *testing.T, seed uint64) {
		w, rng := newWorkload(t, seed, effort(40, 150)), rand.New(rand.NewPCG(seed, 4))
		for _, when := range w.triggers(t, rng) {
			if when.verb != faultfs.Write {
				continue
			}
			disk := faultfs.New()
			run := w.playUntil(disk, when, func() error { disk.SetFree(0); return nil })
			if run.server != nil && !errors.Is(run.server, syscall.ENOSPC) {
				t.Errorf("full at %v: the server reported %v", when, run.server)
			}
			if err := w.checkAftermath(disk, run, rng, "NOSPACE", syscall.ENOSPC.Error()); err != nil {
				t.Errorf("full at %v: %v", when, err)
			}
		}
	})
}

func TestFullDiskAtTheFirstStartIsReported(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"CREATING", "MANIFEST", "seg", "sst"} {
		disk := faultfs.New()
		run := new(workload).playUntil(disk, trigger{faultfs.Write, kind, 0}, func() error { disk.SetFree(0); return nil })
		if !errors.Is(run.server, syscall.ENOSPC) {
			t.Errorf("full at the first %s: the server reported %v", kind, run.server)
		}
		disk.SetFree(1 << 30)
		_, err := recoverFrom(disk)
		must.Succeed(t, err)
	}
}

func TestLowDiskRefusesOnlyNewDataAndResumes(t *testing.T) {
	t.Parallel()
	const reserve = 8 << 20
	disk := faultfs.New()
	r := mustStart(t, disk, func(cfg *config.Config) { cfg.DiskReserve = reserve })
	r.Must(t, "XGROUP", "CREATE", "stream0", "workers", "0", "MKSTREAM")
	for i := range 4 {
		r.Must(t, "XADD", "stream0", fmt.Sprint(i+1), "job", "x")
	}
	awaitRefusal := func(want bool) {
		t.Helper()
		must.Succeed(t, wire.Poll(func() (bool, error) {
			r.clock.move(time.Second)
			reply, err := r.Do("XADD", "stream1", "*", "job", "x")
			return strings.HasPrefix(reply.Text, "NOSPACE") == want, err
		}))
	}
	disk.SetFree(reserve / 2)
	awaitRefusal(true)
	r.want(t, `[["stream0", [["1-0", ["job", "x"]]]]]`, "XREADGROUP GROUP workers a COUNT 1 STREAMS stream0 >")
	r.want(t, "1", "XACK stream0 workers 1")
	r.want(t, "1", "XDEL stream0 4")
	r.want(t, "2", "XTRIM stream0 MAXLEN 1")
	r.want(t, "1", "DEL stream0")
	r.want(t, "0", "EXISTS stream0")
	mustStart(t, disk.Crash(faultfs.Dropped, nil), syncAlways).want(t, "0", "EXISTS stream0")
	disk.SetFree(2 * reserve)
	awaitRefusal(false)
}

func (r *running) want(t *testing.T, reply, command string) {
	t.Helper()
	if got := wire.Format(r.Must(t, strings.Fields(command)...)); got != reply {
		t.Errorf("%s: got %s, want %s", command, got, reply)
	}
}
