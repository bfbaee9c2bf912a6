package wal

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
)

const sampleEntries = 18

// sample returns a log of three segments, as a kill left it and as Close did.
func sample(t *testing.T) (r *Reader, killed, closed *faultfs.Disk) {
	closed = faultfs.New()
	l := open(t, closed)
	for i := range sampleEntries {
		appendData(t, l, fmt.Append(nil, "entry ", i+1))
	}
	l.allocator.worker.wait()
	killed = closed.Crash(faultfs.Killed, nil)
	must.Succeed(t, l.Close())
	return l.Reader, killed, closed
}

func edited(t *testing.T, disk *faultfs.Disk, path string, change func([]byte) []byte) *faultfs.Disk {
	disk = disk.Crash(faultfs.Killed, nil)
	must.Succeed(t, faultfs.Edit(disk, path, change))
	return disk
}

func flipAt(offset int) func([]byte) []byte {
	return func(b []byte) []byte { b[offset] ^= 1 << (offset % 8); return b }
}

// wantDamage returns the offset that the error names.
func wantDamage(t *testing.T, fsys vfs.FS, path string) int {
	t.Helper()
	_, err := Open(Options{FS: fsys, Dir: testDir})
	damage, ok := errors.AsType[*DamageError](err)
	if !ok || damage.Path != path {
		t.Fatalf("got %v, want damage in %s", err, path)
	}
	return damage.Offset
}

func TestFlippedBitInFrameIsNamed(t *testing.T) {
	r, killed, closed := sample(t)
	for i, f := range r.frames {
		path := r.path(f.at.segment())
		for offset := f.at.offset() + i%3; offset < f.at.offset()+frameHeaderBytes+16; offset += 3 {
			named := wantDamage(t, edited(t, closed, path, flipAt(offset)), path)
			if named > offset || named <= f.at.offset()-blockBytes {
				t.Fatalf("flipped offset %d, and the error names %d", offset, named)
			}
			if i < len(r.frames)-1 {
				wantDamage(t, edited(t, killed, path, flipAt(offset)), path)
			}
		}
	}
}

// This is the one kind of damage that goes unreported.
func TestDamagedLastFrameAfterCrashPassesForTorn(t *testing.T) {
	r, killed, _ := sample(t)
	l := open(t, edited(t, killed, r.path(r.end.segment()), flipAt(r.end.offset()-1)))
	defer l.Close()
	if got := l.Last().Index; got != sampleEntries-1 {
		t.Errorf("the log ends at %d, want %d", got, sampleEntries-1)
	}
}

func TestMissingTruncatedOrHeadlessFileIsNamed(t *testing.T) {
	_, killed, _ := sample(t)
	files, err := faultfs.Files(killed, testDir)
	must.Succeed(t, err)
	rng := rand.New(rand.NewPCG(1, 2))
	for _, path := range files {
		without := killed.Crash(faultfs.Killed, nil)
		must.Succeed(t, without.Remove(path))
		wantDamage(t, without, path)
		wantDamage(t, edited(t, killed, path, func(b []byte) []byte { return nil }), path)
		wantDamage(t, edited(t, killed, path, func(b []byte) []byte { return b[:len(b)-1] }), path)
		for offset := range 18 {
			wantDamage(t, edited(t, killed, path, flipAt(offset)), path)
			wantDamage(t, edited(t, killed, path, func(b []byte) []byte { return b[:rng.IntN(len(b))] }), path)
		}
	}
}

func TestDamageAfterOpenIsNamedWhenRead(t *testing.T) {
	r, _, closed := sample(t)
	at := r.frames[3].at
	must.Succeed(t, faultfs.Edit(closed, r.path(at.segment()), flipAt(at.offset()+frameHeaderBytes)))
	_, err := r.Entries(1, sampleEntries, 1<<20)
	if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Offset != at.offset() {
		t.Errorf("got %v, want damage at offset %d", err, at.offset())
	}
}

func TestSalvageReadsUpToTheDamage(t *testing.T) {
	r, _, closed := sample(t)
	for _, c := range []struct {
		name       string
		path       string
		offset     int
		from, want uint64
	}{
		{"damage ahead", r.path(2), r.frames[9].at.offset(), 2, 9},
		{"damage behind", r.path(1), r.frames[2].at.offset(), 8, sampleEntries},
		{"damaged manifest", r.manifestPath(), 0, 0, sampleEntries},
		{"damaged segment header", r.path(2), 0, 0, 7},
		{"nothing follows", r.path(1), 0, 0, 0},
	} {
		s, err := Salvage(edited(t, closed, c.path, flipAt(c.offset)), testDir, c.from)
		must.Succeed(t, err)
		if s.Last().Index != c.want || s.Base().Index > c.from {
			t.Errorf("%s: salvaged (%d, %d], want (%d, %d]", c.name, s.Base().Index, s.Last().Index, c.from, c.want)
		}
	}
}
