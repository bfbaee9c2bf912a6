package faults

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
)

// An injury is something that can happen to a file. A nil edit removes it.
type injury struct {
	name string
	edit func(content []byte) []byte
}

func injuries(content []byte, rng *rand.Rand) []injury {
	all := []injury{{name: "removed"}}
	var used []int // most of a segment is padding
	for i, b := range content {
		if b != 0 {
			used = append(used, i)
		}
	}
	if len(used) == 0 {
		return all
	}
	cutTo := func(size int) injury {
		return injury{fmt.Sprintf("cut to %d bytes", size), func(b []byte) []byte { return b[:size] }}
	}
	flip := func(offset int) injury {
		bit := byte(1) << rng.IntN(8)
		return injury{fmt.Sprintf("bit %#x flipped at %d", bit, offset), func(b []byte) []byte { b[offset] ^= bit; return b }}
	}
	all = append(all, cutTo(0), cutTo(len(content)-1), flip(used[len(used)-1]))
	for range effort(2, 12) {
		all = append(all, cutTo(rng.IntN(len(content))), flip(used[rng.IntN(len(used))]), flip(used[rng.IntN(len(used))]))
	}
	return all
}

// names reports whether err names the file. A marker's name is its content, so
// a missing one can only be named in part.
func names(err error, file string) bool {
	name := path.Base(file)
	if parts := strings.Split(name, "."); parts[0] == "marker" {
		name = "marker." + parts[1]
	}
	return strings.Contains(err.Error(), name)
}

// lastCommitLost reports whether an injury is the one that cannot be told from a
// torn write: to the log's very last frame, after a crash.
func (w *workload) lastCommitLost(content []byte, harm injury, data dump) bool {
	end := bytes.LastIndex(content, []byte(lastValue))
	if harm.edit == nil || end < 0 || data != w.dumps[len(w.steps)-1] {
		return false
	}
	const blockBytes = 4096 // a synced frame begins a block
	injured := harm.edit(bytes.Clone(content))
	return len(injured) == len(content) && bytes.HasPrefix(injured, content[:end&^(blockBytes-1)])
}

func (w *workload) injureEachFile(t *testing.T, disk *faultfs.Disk, crashed bool, rng *rand.Rand) {
	files, err := faultfs.Files(disk, dataDir)
	must.Succeed(t, err)
	survived, refused := map[string]int{}, map[string]int{}
	for _, file := range files {
		content, err := faultfs.ReadFile(disk, file)
		must.Succeed(t, err)
		for _, harm := range injuries(content, rng) {
			injured := disk.Crash(faultfs.Killed, nil)
			if harm.edit == nil {
				must.Succeed(t, injured.Remove(file))
			} else {
				must.Succeed(t, faultfs.Edit(injured, file, harm.edit))
			}
			data, err := recoverFrom(injured)
			switch {
			case err != nil && names(err, file):
				refused[kindOf(file)]++
			case err != nil:
				t.Errorf("%s %s: the error does not name it: %v", file, harm.name, err)
			case data == w.dumps[len(w.steps)], crashed && w.lastCommitLost(content, harm, data):
				survived[kindOf(file)]++
			default:
				t.Errorf("%s %s: %v", file, harm.name, w.check(data, len(w.steps), len(w.steps)))
			}
		}
	}
	t.Logf("refused %v, survived %v", refused, survived)
	for _, kind := range []string{"FORMAT", "SEGMENTS", "seg", "MANIFEST", "sst", "blob"} {
		if refused[kind]+survived[kind] == 0 {
			t.Errorf("the workload left no file of the kind %q", kind)
		}
	}
}

func TestDamagedFileGivesRightDataOrIsNamed(t *testing.T) {
	t.Parallel()
	forEachSeed(t, func(t *testing.T, seed uint64) {
		w, disk := newWorkload(t, seed, effort(50, 150)), faultfs.New()
		rng := rand.New(rand.NewPCG(seed, 2))
		r := mustStart(t, disk, syncAlways)
		must.Succeed(t, w.play(r, &progress{}))
		killed := disk.Crash(faultfs.Killed, nil)
		must.Succeed(t, r.stop())
		t.Run("after a crash", func(t *testing.T) { w.injureEachFile(t, killed, true, rng) })
		t.Run("after a clean stop", func(t *testing.T) { w.injureEachFile(t, disk.Crash(faultfs.Dropped, nil), false, rng) })
	})
}

func TestMissingFolderIsRefused(t *testing.T) {
	t.Parallel()
	w, disk := newWorkload(t, 1, 3), faultfs.New()
	must.Succeed(t, w.play(mustStart(t, disk, syncAlways), &progress{}))
	for _, folder := range []string{dataDir + "/log", dataDir + "/store"} {
		injured := disk.Crash(faultfs.Killed, nil)
		must.Succeed(t, injured.RemoveAll(folder))
		if _, err := recoverFrom(injured); err == nil || !strings.Contains(err.Error(), folder) {
			t.Errorf("without %s: got %v, want an error that names it", folder, err)
		}
	}
}

// The client will try again after an error, so the entry must not have been added.
func TestAnAddWhoseTrimMeetsDamageAddsNothing(t *testing.T) {
	t.Parallel()
	disk, rng := faultfs.New(), rand.New(rand.NewPCG(1, 3))
	r := mustStart(t, disk, syncAlways)
	for i := 1; i <= 100; i++ {
		r.Must(t, "XADD", "s", fmt.Sprint(i), "f", fmt.Sprintf("%x", []uint64{rng.Uint64(), rng.Uint64(), rng.Uint64(), rng.Uint64()}))
	}
	must.Succeed(t, r.stop())
	for _, file := range must.Get(faultfs.Files(disk, dataDir)) {
		if kindOf(file) == "blob" {
			must.Succeed(t, faultfs.Edit(disk, file, func(content []byte) []byte { content[100] ^= 1; return content }))
		}
	}

	r = mustStart(t, disk, syncAlways)
	if got := r.Ask(t, "XADD s MINID 3 101 f v"); !strings.Contains(got, "IOERR") || !strings.Contains(r.log.String(), "millrace check") {
		t.Fatalf("XADD returned %s, and the log has:\n%s", got, &r.log)
	}
	r.Must(t, "XADD", "s", "101", "f", "v")
	r = mustStart(t, disk.Crash(faultfs.Dropped, rng), syncAlways)
	if got, want := r.Ask(t, "XRANGE s 101 +"), `[["101-0", ["f", "v"]]]`; got != want || r.Ask(t, "XLEN s") != "101" {
		t.Errorf("after a crash the stream has %s entries and ends in %s, want 101 and %s", r.Ask(t, "XLEN s"), got, want)
	}
}
