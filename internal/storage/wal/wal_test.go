package wal

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
)

const (
	testDir          = "/log"
	testSegmentBytes = 8 * blockBytes
)

func open(t testing.TB, fsys vfs.FS) *Log {
	t.Helper()
	l, err := Open(Options{FS: fsys, Dir: testDir, SegmentBytes: testSegmentBytes})
	must.Succeed(t, err)
	return l
}

func randomBytes(rng *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	return b
}

// appendData appends and syncs one entry.
func appendData(t testing.TB, l *Log, data []byte) {
	t.Helper()
	must.Succeed(t, l.Append(HardState{Term: 1}, []Entry{{Index: l.Last().Index + 1, Term: 1, Data: data}}, Synced))
}

// A model is what a log should hold if nothing were ever dropped.
type model struct {
	state   HardState
	start   EntryID
	entries []Entry
}

func (m model) last() uint64 { return m.start.Index + uint64(len(m.entries)) }

// next returns m after a random append, and the entries appended.
func (m model) next(rng *rand.Rand) (model, []Entry) {
	after := m.last()
	count := rng.IntN(4)
	if m.state.Term == 0 || rng.IntN(6) == 0 { // a new leader overwrites what is not committed
		m.state.Term, m.state.Vote = m.state.Term+1, rng.Uint64N(4)
		after, count = m.state.Commit+rng.Uint64N(after-m.state.Commit+1), count+1
	}
	m.entries = slices.Clone(m.entries[:after-m.start.Index])
	for range count {
		size := rng.IntN([]int{1, 100, 100, 100, 100, 5000, 5000, 2 * testSegmentBytes}[rng.IntN(8)])
		m.entries = append(m.entries, Entry{Index: m.last() + 1, Term: m.state.Term, Type: byte(rng.IntN(3)), Data: randomBytes(rng, size)})
	}
	m.state.Commit += rng.Uint64N(m.last() - m.state.Commit + 1)
	return m, m.entries[len(m.entries)-count:]
}

// matches reports whether r holds what m does, from no later than dropped on.
func (m model) matches(t testing.TB, r *Reader, dropped uint64) bool {
	t.Helper()
	base := r.Base().Index
	if r.State() != m.state || r.Last().Index != m.last() || base < m.start.Index || base > max(dropped, m.start.Index) {
		return false
	}
	got, err := r.Entries(base+1, m.last()+1, math.MaxUint64)
	must.Succeed(t, err)
	return slices.EqualFunc(got, m.entries[base-m.start.Index:], func(a, b Entry) bool {
		term, _ := r.Term(a.Index)
		return a.Index == b.Index && a.Term == b.Term && term == b.Term && a.Type == b.Type && bytes.Equal(a.Data, b.Data)
	})
}

func TestLogMatchesModel(t *testing.T) {
	for name, opts := range map[string]Options{
		"memory":     {FS: vfs.NewMem(), Dir: testDir, SegmentBytes: testSegmentBytes},
		"real files": {FS: vfs.Default, Dir: t.TempDir(), SegmentBytes: 16 * testSegmentBytes},
	} {
		t.Run(name, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, 2))
			l, err := Open(opts)
			must.Succeed(t, err)
			var m model
			var dropped uint64
			for step := range 500 {
				switch rng.IntN(30) {
				case 0:
					must.Succeed(t, l.Close())
					l, err = Open(opts)
					must.Succeed(t, err)
				case 1, 2, 3:
					dropped += rng.Uint64N(m.state.Commit - dropped + 1)
					l.Drop(dropped)
				case 4:
					l.StartSync()
				default:
					var entries []Entry
					m, entries = m.next(rng)
					must.Succeed(t, l.Append(m.state, entries, rng.IntN(2) == 0))
				}
				if !m.matches(t, l.Reader, dropped) {
					t.Fatalf("step %d: the log differs from the model", step)
				}
			}
			must.Succeed(t, l.Close())
		})
	}
}

func TestEntriesAreBoundedButNeverNone(t *testing.T) {
	l := open(t, vfs.NewMem())
	defer l.Close()
	for range 10 {
		appendData(t, l, make([]byte, 1000))
	}
	for maxBytes, want := range map[uint64]int{0: 1, 3500: 3, 1 << 20: 8} {
		entries, err := l.Entries(2, 10, maxBytes)
		must.Succeed(t, err)
		if len(entries) != want || entries[0].Index != 2 {
			t.Errorf("within %d bytes: %d entries, want %d from index 2", maxBytes, len(entries), want)
		}
	}
}

func TestLargeAppendIsSplitIntoFrames(t *testing.T) {
	fsys := vfs.NewMem()
	l := open(t, fsys)
	m := model{state: HardState{Term: 1, Commit: 3}}
	for i, size := range []int{maxBatchBytes + 1, 10, 20} {
		m.entries = append(m.entries, Entry{Index: uint64(i + 1), Term: 1, Data: bytes.Repeat([]byte{byte(i + 1)}, size)})
	}
	must.Succeed(t, l.Append(m.state, m.entries, Synced))
	must.Succeed(t, l.Close())
	r, err := Verify(fsys, testDir)
	must.Succeed(t, err)
	if !m.matches(t, r, 0) || len(r.frames) != 2 {
		t.Errorf("got %d frames up to entry %d, want 2 with all three entries", len(r.frames), r.Last().Index)
	}
}

func TestBadAppendIsRefusedAndHarmless(t *testing.T) {
	l := open(t, vfs.NewMem())
	defer l.Close()
	appendData(t, l, nil)
	for name, entries := range map[string][]Entry{
		"gap":        {{Index: 3}},
		"index zero": {{Index: 0}},
		"disorder":   {{Index: 2}, {Index: 4}},
	} {
		if l.Append(HardState{}, entries, Synced) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	appendData(t, l, nil)
}

func TestResetStartsAfresh(t *testing.T) {
	fsys := vfs.NewMem()
	l := open(t, fsys)
	appendData(t, l, []byte("old"))
	m := model{state: HardState{Term: 7, Commit: 100}, start: EntryID{Index: 100, Term: 6}}
	must.Succeed(t, l.Reset(m.state, m.start))
	m.entries = []Entry{{Index: 101, Term: 7, Data: []byte("new")}}
	must.Succeed(t, l.Append(m.state, m.entries, Synced))
	must.Succeed(t, l.Close())
	r, err := Verify(fsys, testDir)
	must.Succeed(t, err)
	if !m.matches(t, r, 0) || r.Base() != m.start {
		t.Errorf("the log is (%v, %v]", r.Base(), r.Last())
	}
}

func TestSegmentsAreRecycledAndSparesBounded(t *testing.T) {
	disk := faultfs.New()
	l := open(t, disk)
	defer l.Close()
	for range 200 {
		appendData(t, l, nil)
	}
	l.Drop(200)
	l.allocator.worker.wait()
	files, err := l.listSegments()
	must.Succeed(t, err)
	if want := 2 + maxSpares; len(files) != want {
		t.Errorf("%d segment files, want %d: the current, the next and the spares", len(files), want)
	}
	disk.Intercept(func(op faultfs.Op) error {
		if op.Verb == faultfs.Create && op.Path != l.manifestPath()+".new" {
			t.Errorf("%v, with spares at hand", op)
		}
		return nil
	})
	for range 200 {
		appendData(t, l, nil)
		l.Drop(l.Last().Index)
	}
}

func TestCommitIsOneWriteAndOneSync(t *testing.T) {
	disk := faultfs.New()
	l := open(t, disk)
	defer l.Close()
	l.allocator.worker.wait()
	var verbs []faultfs.Verb
	disk.Intercept(func(op faultfs.Op) error { verbs = append(verbs, op.Verb); return nil })
	appendData(t, l, make([]byte, 3*blockBytes))
	if want := []faultfs.Verb{faultfs.Write, faultfs.Sync}; !slices.Equal(verbs, want) {
		t.Errorf("a commit did %v, want %v", verbs, want)
	}
}

func BenchmarkAppend(b *testing.B) {
	for name, sync := range map[string]bool{"synced": true, "unsynced": false} {
		b.Run(name, func(b *testing.B) {
			l, err := Open(Options{FS: vfs.Default, Dir: b.TempDir()})
			must.Succeed(b, err)
			entries := []Entry{{Term: 1, Data: make([]byte, 150)}}
			b.ReportAllocs()
			for b.Loop() {
				entries[0].Index++
				if err := l.Append(HardState{Term: 1}, entries, sync); err != nil {
					b.Fatal(err)
				}
				if entries[0].Index%4096 == 0 {
					l.Drop(entries[0].Index)
				}
			}
			must.Succeed(b, l.Close())
		})
	}
}
