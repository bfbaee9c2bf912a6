package durable

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/list"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
)

func TestCommitsSurviveAPowerCutAtEveryStageOfACheckpoint(t *testing.T) {
	r := open(t, faultfs.New(), testDir)
	for step := range 60 {
		r.add(fmt.Sprint("stream:", step%3), 60)
		r.set(fmt.Sprint("key:", step%7), 500)
		if step%10 == 9 {
			must.Get(r.Keyspace().DB(0).Stream([]byte("stream:0"))).Trim(100)
		}
		r.now = r.now.Add(400 * time.Millisecond)
		r.turn()
		recovered := must.Get(tryOpen(r.crash(), testDir))
		if recovered.digest() != r.digest() {
			t.Fatalf("step %d: the recovered data differs", step)
		}
		must.Do(recovered.Close())
	}
	if r.Stats().Checkpoints < 3 {
		t.Errorf("only %d checkpoints were taken", r.Stats().Checkpoints)
	}
}

func TestCreationSurvivesAPowerCutAtEveryOperation(t *testing.T) {
	disk, rng := faultfs.New(), rand.New(rand.NewPCG(5, 6))
	var crashes []*faultfs.Disk
	disk.Intercept(func(faultfs.Op) error {
		crashes = append(crashes, disk.Crash(faultfs.Losses()[len(crashes)%len(faultfs.Losses())], rng))
		return nil
	})
	must.Do(must.Get(tryOpen(disk, testDir)).Close())
	for _, crash := range crashes {
		must.Do(must.Get(tryOpen(crash, testDir)).Close())
	}
}

func TestOpenRefuses(t *testing.T) {
	format := func(content string) func(*faultfs.Disk) error {
		return func(disk *faultfs.Disk) error { return faultfs.WriteFile(disk, testDir+"/FORMAT", []byte(content)) }
	}
	remove := func(name string) func(*faultfs.Disk) error {
		return func(disk *faultfs.Disk) error { return disk.RemoveAll(testDir + "/" + name) }
	}
	for want, spoil := range map[string]func(*faultfs.Disk) error{
		"data/FORMAT says format 3, and this build reads up to format 2": format(formatPrefix + "3\n"),
		"data/FORMAT is damaged": format(formatPrefix + "1"),
		"data/FORMAT is missing": remove("FORMAT"),
		"data/log is missing":    remove("log"),
		"data/store":             remove("store"),
		"data is in use": func(disk *faultfs.Disk) error {
			_, err := disk.Lock(testDir + "/LOCK")
			return err
		},
	} {
		disk := open(t, faultfs.New(), testDir).crash()
		must.Do(spoil(disk))
		if _, err := tryOpen(disk, testDir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAShortManifestIsRefusedAndNothingIsRemoved(t *testing.T) {
	r := open(t, faultfs.New(), testDir)
	r.fill()
	intact, manifest := r.crash(), r.store.Manifest()
	refusals := 0
	for size := len(must.Get(faultfs.ReadFile(intact, manifest))); size >= 0; size -= 61 {
		disk := intact.Crash(faultfs.Killed, r.rng)
		must.Do(faultfs.Edit(disk, manifest, func(content []byte) []byte { return content[:size] }))
		must.Do(faultfs.WriteFile(disk, testDir+"/store/LOCK", nil))
		before := fmt.Sprint(must.Get(faultfs.Files(disk, testDir+"/store")))
		recovered, err := tryOpen(disk, testDir)
		if err == nil {
			if recovered.digest() != r.digest() {
				t.Errorf("cut to %d bytes: other data", size)
			}
			must.Do(recovered.Close())
			continue
		}
		refusals++
		if after := fmt.Sprint(must.Get(faultfs.Files(disk, testDir+"/store"))); after != before || !strings.Contains(err.Error(), manifest) {
			t.Errorf("cut to %d bytes: %v; files %s became %s", size, err, before, after)
		}
	}
	if refusals == 0 {
		t.Error("no cut was refused")
	}
}

func TestAQuietServerCheckpointsByItself(t *testing.T) {
	r := open(t, faultfs.New(), testDir)
	r.add("orders", 1)
	r.settle()
	r.now = r.now.Add(cutDelay)
	r.settle()
	if objects, _ := r.Keyspace().Unsaved(); objects != 0 || r.Stats().LogBytes == 0 {
		t.Errorf("after %v: %d unsaved objects, %+v", cutDelay, objects, r.Stats())
	}
	r.now = r.now.Add(-time.Hour) // a clock that goes back must not put it off
	r.settle()
	flushed := r.Stats()
	if flushed.CheckpointIndex != flushed.CommittedIndex || flushed.LogBytes != 0 {
		t.Errorf("never flushed: %+v", flushed)
	}
	for range 3 {
		r.now = r.now.Add(flushDelay)
		r.settle()
	}
	if r.Stats().Checkpoints != flushed.Checkpoints {
		t.Error("checkpoints go on with nothing to save")
	}
}

func TestACheckpointNeverSplitsAScript(t *testing.T) {
	r := must.Get(tryOpen(faultfs.New(), testDir))
	r.set("before", 10)
	want := r.digest()
	r.Keyspace().HoldEffects()
	r.set("half of a script", 10)
	var outcome error
	r.Save(func(err error) { outcome = err })
	r.turn()
	must.Do(r.Close())
	if open(t, r.disk, testDir).digest() != want || outcome == nil {
		t.Errorf("the script's first half was saved: %v", outcome)
	}
}

func TestEverysecSyncs(t *testing.T) {
	for name, prompt := range map[string]func(*rig){
		"within a second": func(r *rig) { r.now = r.now.Add(syncInterval) },
		"when required":   func(r *rig) { r.RequireSync() },
	} {
		r := open(t, faultfs.New(), testDir)
		r.config.AppendFsync = config.FsyncEverySec
		r.set("key", 10)
		r.turn()
		if !r.Stats().Unsynced {
			t.Fatal("everysec synced at once")
		}
		prompt(r)
		r.until(func() bool { return !r.Stats().Unsynced })
		if open(t, r.crash(), testDir).digest() != r.digest() {
			t.Errorf("%s: the write was lost", name)
		}
	}
}

// blockStore makes writes to the store fail as on a full disk, until the
// returned function is called.
func blockStore(disk *faultfs.Disk) (release func()) {
	var released atomic.Bool
	disk.Intercept(func(op faultfs.Op) error {
		if op.Verb == faultfs.Create && strings.Contains(op.Path, "/store/") && !released.Load() {
			return syscall.ENOSPC
		}
		return nil
	})
	return func() { released.Store(true) }
}

func TestAFullDiskFailsSavesButHoldsNobodyUp(t *testing.T) {
	r := must.Get(tryOpen(faultfs.New(), testDir))
	release := blockStore(r.disk)
	r.add("orders", 10)
	if err := r.save(); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("Save: %v", err)
	}
	r.set("large", 2*minOverdueBytes)
	r.turn()
	if r.Behind() || !r.DiskLow() {
		t.Errorf("behind %v, disk low %v", r.Behind(), r.DiskLow())
	}
	release()
	r.until(func() bool { return !r.DiskLow() })
	must.Do(r.save())

	blockStore(r.disk)
	r.set("last", 10)
	want := r.digest()
	r.Save(func(error) {})
	r.until(r.DiskLow)
	if err := r.Close(); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("Close: %v", err)
	}
	if open(t, r.crash(), testDir).digest() != want {
		t.Error("a commit was lost")
	}
}

// slowFS holds up the store's new tables while its gate is locked.
type slowFS struct {
	vfs.FS
	gate *sync.RWMutex
}

func (fs slowFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasSuffix(name, ".sst") {
		fs.gate.RLock()
		defer fs.gate.RUnlock()
	}
	return fs.FS.Create(name, category)
}

func TestWritersWaitForASlowCheckpoint(t *testing.T) {
	var gate sync.RWMutex
	r := must.Get(tryOpen(slowFS{faultfs.New(), &gate}, testDir))
	gate.Lock()
	r.Save(func(error) {})
	r.turn()
	for written := 0; !r.Behind(); written += 1 << 20 {
		if written > 2*minOverdueBytes {
			t.Fatal("writers are never held back")
		}
		r.set("key", 1<<20)
		r.turn()
	}
	gate.Unlock()
	r.until(func() bool { return !r.Behind() })
	must.Do(r.Close())
}

func TestALargeNewValueIsSavedInSlicesAsItWasAtTheCut(t *testing.T) {
	const size = 20 << 20 // more than one of the batch's buffers
	for _, changes := range []bool{false, true} {
		for _, kind := range []keyspace.Kind{keyspace.KindString, keyspace.KindList} {
			r := open(t, faultfs.New(), testDir)
			db, piece := r.Keyspace().DB(0), r.noise(4096)
			var change func()
			if kind == keyspace.KindString {
				text := db.CreateText([]byte("k"))
				text.Overwrite(size, piece)
				text.Overwrite(0, bytes.Repeat(piece, size/len(piece)))
				change = func() { text.Overwrite(5, piece); text.Overwrite(size-5, piece) }
			} else {
				l := db.CreateList([]byte("k"))
				for range size / len(piece) {
					l.Push(list.Right, piece)
				}
				change = func() { l.Drop(list.Left, 3); l.Drop(list.Right, 3) }
			}
			for range 5 {
				r.turn()
				if r.running == nil || r.running.phase != collecting {
					t.Fatalf("the %v was saved within five turns", kind)
				}
			}
			if changes {
				change()
			}
			r.settle()
			if open(t, r.crash(), testDir).digest() != r.digest() {
				t.Errorf("the %v came back different (changed meanwhile: %t)", kind, changes)
			}
		}
	}
}
