package store

import (
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
)

// fill writes batches until one fails. It returns the content after each batch
// begun, whose metadata is its index, and the number that were flushed.
func fill(s *Store, batches int) (history []content, flushed int) {
	rng, want := rand.New(rand.NewPCG(3, 4)), newContent()
	var from uint64
	for ; flushed < batches; flushed++ {
		err := write(s, strconv.Itoa(flushed), func(b *Batch) { want.change(rng, b, &from) })
		history = append(history, want.clone())
		if err != nil {
			break
		}
	}
	return history, flushed
}

func TestAFailedOperationLosesNoFlushedBatch(t *testing.T) {
	failEachOperation(t, syscall.EIO)
	failEachOperation(t, syscall.ENOSPC)
}

func failEachOperation(t *testing.T, fault error) {
	for failAt, reached := int32(1), true; reached; failAt++ {
		synctest.Test(t, func(t *testing.T) {
			disk := vfs.NewCrashableMem()
			must.Do(must.Get(Create(testOptions(disk))).Close())
			var ops atomic.Int32
			s, err := openWritable(testOptions(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileClose && ops.Add(1) == failAt {
					return fault
				}
				return nil
			}))))
			history, flushed := []content{}, 0
			if err == nil {
				history, flushed = fill(s, 6)
				_ = s.Close() // it may report the fault again
			}
			reached = ops.Load() >= failAt

			s = must.Get(openWritable(testOptions(disk.CrashClone(vfs.CrashCloneCfg{}))))
			defer s.Close()
			stored, err := strconv.Atoi(string(must.Get(s.Metadata())))
			if err == nil {
				must.Do(history[stored].matches(t, s))
				stored++
			}
			if stored < flushed {
				t.Fatalf("fault %d: %d batches are left of %d flushed", failAt, stored, flushed)
			}
		})
	}
}

func TestAFullDiskStallsAndResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var full atomic.Bool
		fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileWrite && full.Load() {
				return syscall.ENOSPC
			}
			return nil
		}))
		s, want := must.Get(Create(testOptions(fs))), newContent()
		key := checkpoint.BlockKey{Volume: 1}
		want.blocks[key] = noise(1, 5000)
		written := make(chan error)
		stall := func(fill func(*Batch)) {
			full.Store(true)
			go func() { written <- write(s, "", fill) }()
			synctest.Wait()
			if err := s.Stalled(); !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("Stalled on a full disk: %v", err)
			}
		}

		stall(func(b *Batch) { b.AppendBlock(key, 0, want.blocks[key]) })
		must.Do(want.matches(t, s))
		full.Store(false)
		must.Do(<-written)
		must.Do(s.Stalled())

		stall(func(b *Batch) { b.DropBlocks(1, 0, 1) })
		s.StopWaiting()
		if err := <-written; !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("Flush after StopWaiting: %v", err)
		}
		must.Do(s.Close())

		s = must.Get(Open(testOptions(fs)))
		must.Do(want.matches(t, s))
		must.Do(s.Close())
	})
}

// damages returns the content of a file after each kind of damage. Nil means removed.
func damages(data []byte) map[string][]byte {
	all := map[string][]byte{"removed": nil}
	for i := 0; i < len(data); i += 1 + len(data)/7 {
		flipped := append([]byte{}, data...)
		flipped[i] ^= 0x10
		all["flipped at "+strconv.Itoa(i)], all["cut at "+strconv.Itoa(i)] = flipped, data[:i]
	}
	return all
}

func TestDamageGivesTheRightDataOrNamesTheFile(t *testing.T) {
	disk := vfs.NewCrashableMem()
	s := must.Get(Create(testOptions(disk)))
	history, _ := fill(s, 5)
	must.Do(s.Close())
	names := must.Get(disk.List(testDir))
	if !strings.Contains(strings.Join(names, " "), ".blob") {
		t.Fatalf("no blob file among %v", names)
	}
	for _, name := range names {
		path := disk.PathJoin(testDir, name)
		for how, data := range damages(must.Get(io.ReadAll(must.Get(disk.Open(path))))) {
			t.Run(name+" "+how, func(t *testing.T) {
				fs := disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))})
				must.Do(fs.Remove(path))
				if data != nil {
					must.Get(must.Get(fs.Create(path, vfs.WriteCategoryUnspecified)).Write(data))
				}
				s, err := Open(testOptions(fs))
				if err == nil {
					defer s.Close()
					err = matchesItsMetadata(t, s, history)
				}
				// A marker's name ends in a value, which is lost with it.
				stem := strings.Join(strings.SplitN(name+".", ".", 3)[:2], ".")
				if err != nil && !strings.Contains(err.Error(), strings.TrimSuffix(stem, ".")) {
					t.Errorf("the error does not name the file: %v", err)
				}
			})
		}
	}
}

// matchesItsMetadata treats old metadata as the caller must: as a short MANIFEST.
func matchesItsMetadata(t *testing.T, s *Store, history []content) error {
	metadata, err := s.Metadata()
	if err != nil {
		return err
	}
	if string(metadata) != strconv.Itoa(len(history)-1) {
		return errors.New(s.Manifest())
	}
	return history[len(history)-1].matches(t, s)
}

func TestReclaimingSurvivesADamagedBlobFile(t *testing.T) {
	disk := vfs.NewMem()
	s, live := must.Get(Create(testOptions(disk))), checkpoint.BlockKey{Volume: 1}
	must.Do(write(s, "", func(b *Batch) {
		b.AppendBlock(live, 0, noise(1, 40_000))
		b.AppendBlock(checkpoint.BlockKey{Volume: 2}, 0, noise(2, 400_000))
	}))
	files := s.listedFiles()
	path := disk.PathJoin(testDir, files[len(files)-1].name)
	must.Get(must.Get(disk.OpenReadWrite(path, vfs.WriteCategoryUnspecified)).WriteAt([]byte("rot"), 1000))

	must.Do(write(s, "", func(b *Batch) { b.DropBlocks(2, 0, 1) }))
	must.Do(s.db.Compact(t.Context(), []byte{piecePrefix}, []byte{piecePrefix + 1}, false))
	for !s.health.damaged.Load() {
		runtime.Gosched() // until Pebble tries to rewrite the file
	}
	must.Do(write(s, "", func(b *Batch) { b.RewriteBlock(live, func(b []byte) []byte { return b[:1] }) }))
	if _, err := s.ReadBlock(live); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("reading the damaged block: %v", err)
	}
	must.Do(s.Close())
}

// The kernel may drop the pages of a failed sync at any time, even during a start.
func TestCheckpointThatVanishesWhileOpeningIsNoticed(t *testing.T) {
	disk := faultfs.New()
	s := must.Get(Create(testOptions(disk)))
	must.Do(write(s, "on disk", func(*Batch) {}))
	disk.Intercept(func(op faultfs.Op) error {
		if op.Verb == faultfs.Sync && strings.Contains(op.Path, "MANIFEST") {
			return syscall.EIO
		}
		return nil
	})
	if err := errors.Join(write(s, "in the page cache", func(*Batch) {}), s.Close()); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v, want the failure of the sync", err)
	}

	view := &struct{ vfs.FS }{disk.Crash(faultfs.Killed, nil)}
	s = must.Get(Open(testOptions(view)))
	defer s.Close()
	if metadata := string(must.Get(s.Metadata())); metadata != "in the page cache" {
		t.Fatalf("the store opened at %q", metadata)
	}
	view.FS = disk.Crash(faultfs.Dropped, nil)
	if err := s.BeginWriting(); err == nil {
		t.Errorf("the store went back to %q without an error", must.Get(s.Metadata()))
	}
}
