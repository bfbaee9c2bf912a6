package archive

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/internal/transfer/archive"
	"github.com/millrace/millrace/test/internal/sim"
)

var (
	schedules = flag.Int("schedules", 9, "how many schedules of faults to restore moments of")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first")
)

// archiving makes checkpoints and bases frequent, and nearly all values cold. The world has only one store.
var archiving = []string{"--archive", "file:///store", "--checkpoint-size", "256kb", "--block-size", "2kb", "--cache-size", "8kb", "--value-cache-size", "1"}

func withArchive(flags ...string) []string { return slices.Concat(archiving, flags) }

func simulate(t *testing.T, test func(*testing.T, *sim.World)) {
	t.Parallel()
	sim.Run(t, 1, test)
}

func startAlone(w *sim.World, flags ...string) *sim.Machine {
	m := w.Add(withArchive(flags...)...)
	m.Start()
	awaitArchive(w, m)
	return m
}

func split(at *sim.Machine, shard int) {
	sim.Within(5*time.Second, 100*time.Millisecond, func() bool {
		_, err := at.Do("MILLRACE.SHARDS", "SPLIT", strconv.Itoa(shard))
		return err == nil
	})
}

var faults = map[string]func(*sim.World, *sim.Machine){
	"crash":            func(w *sim.World, m *sim.Machine) { m.Crash(faultfs.Losses()[w.Rand.IntN(len(faultfs.Losses()))]) },
	"cut the power":    func(w *sim.World, _ *sim.Machine) { w.CrashAll(faultfs.Dropped) },
	"stop":             func(_ *sim.World, m *sim.Machine) { _ = m.Stop() },
	"isolate":          func(w *sim.World, m *sim.Machine) { w.Isolate(m, true) },
	"pause":            func(_ *sim.World, m *sim.Machine) { m.Pause() },
	"lose the store":   func(w *sim.World, _ *sim.Machine) { w.Store.Refuse("") },
	"refuse the bases": func(w *sim.World, _ *sim.Machine) { w.Store.Refuse("/files/") },
}

// suffer puts the machines through rounds of faults, and of splits if they have shards.
func suffer(w *sim.World, group []*sim.Machine, sharded bool) {
	names := slices.Sorted(maps.Keys(faults))
	for round := range 4 {
		if sharded && round%2 == 1 {
			split(group[0], w.Rand.IntN(2))
		}
		for _, name := range []string{names[w.Rand.IntN(len(names))], names[w.Rand.IntN(len(names))]} {
			w.Note(name)
			faults[name](w, group[w.Rand.IntN(len(group))])
			time.Sleep(time.Duration(w.Rand.Int64N(int64(2 * time.Second))))
		}
		w.Heal()
		w.Store.Refuse()
		time.Sleep(time.Duration(w.Rand.Int64N(int64(3 * time.Second))))
	}
}

// The seeds take turns at a lone server, three that replicate, and three with shards that split.
func TestEveryMomentEqualsTheModel(t *testing.T) {
	const retention = 12 * time.Second
	for n := range *schedules {
		if testing.Short() && n == 2 {
			break
		}
		seed := *firstSeed + uint64(n)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			sim.Run(t, seed, func(t *testing.T, w *sim.World) {
				flags, sharded := withArchive("--archive-retention", "12s"), seed%3 == 2
				var group []*sim.Machine
				switch {
				case sharded:
					group = w.StartSharded(3, 2, flags...)
				case seed%3 == 1:
					group = w.StartCluster(3, flags...)
				default:
					group = []*sim.Machine{startAlone(w, flags...)}
				}
				awaitArchive(w, group...)
				began, l := now(), startLoad(w, group)
				w.Store.SetFlakiness(0.3 * w.Rand.Float64())
				suffer(w, group, sharded)
				l.stop()
				w.Store.SetFlakiness(0)
				if sharded {
					w.AwaitSettled(group...)
				}
				w.Leader(group...)
				awaitArchive(w, group...)
				w.CrashAll(faultfs.Dropped)
				ended := now()
				began = max(began, ended-retention.Milliseconds())

				// Each shard deletes what is past retention by itself, which can leave gaps among those moments.
				isWhole := func(s archive.Span) bool { return s.From <= began && s.To == archive.Latest }
				if all := summarize(t, w); len(all) != 1 || !slices.ContainsFunc(all[0].Spans, isWhole) {
					t.Errorf("want one history without a gap from %d on, got %+v", began, all)
				}
				w.Store.SetFlakiness(0.05)
				for _, moment := range []int64{began, began + w.Rand.Int64N(ended-began), began + w.Rand.Int64N(ended-began), archive.Latest} {
					l.checkMoment(t, moment)
				}
			})
		})
	}
}

func TestAnInterruptEndsAReplayWhoseLogHasBeenFetched(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		setAndArchive(w, startAlone(w), "v")
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		disk := faultfs.New()
		_, err := archive.Restore(ctx, archive.Request{
			From: w.Store.Client(), Moment: archive.Latest, FS: disk, Dir: sim.DataDir, Config: config.Default(),
			Progress: func(stage string, _, _ int64) {
				if stage == "log" {
					time.Sleep(time.Minute) // In virtual time, the fetching ends meanwhile.
					interrupt()
				}
			},
		})
		if left := must.Get(faultfs.Files(disk, "")); !errors.Is(err, context.Canceled) || len(left) > 0 {
			t.Errorf("the restore has returned %v, and left %q", err, left)
		}
	})
}

func TestTheCheckCatchesAnotherMoment(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		m := startAlone(w)
		l := startLoad(w, []*sim.Machine{m})
		time.Sleep(time.Second)
		moment := now()
		time.Sleep(time.Second)
		l.stop()
		if found := l.differences(m, moment, moment); len(found) != len(tags) {
			t.Errorf("later data passes for an earlier moment's: %q", found)
		}
	})
}
