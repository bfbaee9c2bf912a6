package stream

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/testkit/checkpointtest"
)

type modelEntry struct {
	id   ID
	text string
}

// A subject is a stream beside the plain slice that it must act like.
type subject struct {
	Editor
	entries []modelEntry
	saved   checkpointtest.Store
}

// A world is streams that share a cache and a store.
type world struct {
	t          *testing.T
	random     *rand.Rand
	store      *memoryStore
	cache      *Cache
	subjects   []*subject
	volumes    uint64
	storing    bool
	afterwards []func() // reads that began earlier
}

func newWorld(t *testing.T, seed uint64, cacheBytes, blockBytes int) *world {
	t.Helper()
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), volumes: 1}
	w.store = &memoryStore{blocks: map[checkpoint.BlockKey][]byte{}}
	w.cache = NewCache(w.store, cacheBytes, blockBytes)
	w.subjects = []*subject{{Editor: New(w.cache, 1)}}
	return w
}

func (w *world) add(s *subject, pairs ...string) {
	id, _ := s.Counters().LastID.Next()
	if w.random.IntN(3) == 0 {
		id = ID{id.Ms + 1 + w.random.Uint64N(2), w.random.Uint64N(2)}
	}
	var (
		fields Fields
		args   [][]byte
	)
	for _, text := range pairs {
		args = append(args, []byte(text))
	}
	fields.Pack(args)
	s.Add(id, fields)
	s.entries = append(s.entries, modelEntry{id, strings.Join(pairs, " ")})
}

func (w *world) remove(s *subject, i int) {
	var cursor Cursor
	cursor.Open(s.stream)
	if !cursor.Find(s.entries[i].id) || !s.DeleteEntry(cursor.Position(), len(cursor.Fields().Values)) {
		w.t.Fatalf("cannot delete %v", s.entries[i].id)
	}
	cursor.Refresh()
	if cursor.Find(s.entries[i].id) || s.Vouches(s.entries[i].id) {
		w.t.Fatalf("%v is still there after its deletion", s.entries[i].id)
	}
	s.entries = slices.Delete(s.entries, i, i+1)
}

func (w *world) cut() {
	w.finishCheckpoint()
	w.cache.BeginCheckpoint(w.store, true)
	for _, s := range w.subjects {
		s.saved.Save(s.Editor)
	}
	w.storing = true
}

func (w *world) finishCheckpoint() {
	if w.storing {
		w.store.apply()
		w.cache.CheckpointStored()
		w.storing = false
	}
}

func (w *world) restart() {
	w.cut()
	w.finishCheckpoint()
	w.cache, w.afterwards = NewCache(w.store, w.cache.capacity, w.cache.blockBytes), nil
	for _, s := range w.subjects {
		s.Editor = New(w.cache, s.volume)
		if err := s.saved.Load(s.Editor); err != nil {
			w.t.Fatal(err)
		}
	}
}

func (w *world) anyID(s *subject) ID {
	if len(s.entries) == 0 || w.random.IntN(4) == 0 {
		return ID{w.random.Uint64N(s.Counters().LastID.Ms + 2), w.random.Uint64N(3)}
	}
	return s.entries[len(s.entries)-1-w.random.IntN(1+w.random.IntN(len(s.entries)))].id
}

func (w *world) anyRange(s *subject) Range {
	r := Range{First: w.anyID(s), Last: MaxID, Limit: 1 + w.random.IntN(150), Reverse: w.random.IntN(2) == 0}
	if w.random.IntN(2) == 0 {
		r.Last = w.anyID(s)
	}
	return r
}

func (s *subject) selected(r Range) []modelEntry {
	want := slices.DeleteFunc(slices.Clone(s.entries), func(e modelEntry) bool { return e.id.Less(r.First) || r.Last.Less(e.id) })
	if r.Reverse {
		slices.Reverse(want)
	}
	return want[:min(len(want), r.Limit)]
}

func (w *world) expect(cursor *Cursor, r Range, want []modelEntry) {
	var got []modelEntry
	for cursor.Select(r); cursor.Next(); {
		var words []string
		n, pairs := cursor.Fields().Pairs()
		for range n {
			words = append(words, string(pairs.Name()), string(pairs.Value()))
		}
		got = append(got, modelEntry{cursor.ID(), strings.Join(words, " ")})
	}
	if !slices.Equal(got, want) || cursor.Count(r) != len(want) {
		w.t.Fatalf("%+v counts %d and gives\n%v, want\n%v", r, cursor.Count(r), got, want)
	}
}

func (w *world) change(s *subject) {
	switch roll := w.random.IntN(100); {
	case roll < 55 || len(s.entries) == 0:
		for range 1 + w.random.IntN(1+w.random.IntN(60)) {
			w.add(s, fmt.Sprint("name", w.random.IntN(9)/8), strings.Repeat("v", w.random.IntN(40)), "n", fmt.Sprint(roll))
		}
	case roll < 80:
		for i, n := w.random.IntN(len(s.entries)), w.random.IntN(30); n >= 0 && i < len(s.entries); n-- {
			w.remove(s, i)
			i += w.random.IntN(2)
		}
	case roll < 88:
		n := w.random.IntN(1 + w.random.IntN(len(s.entries)+1))
		s.Trim(n)
		s.entries = s.entries[n:]
	case roll < 93:
		w.remove(s, len(s.entries)-1)
		if len(s.entries) > 0 {
			s.SetCounters(Counters{LastID: s.entries[len(s.entries)-1].id})
		}
	case len(w.subjects) < 4:
		w.volumes++
		w.subjects = append(w.subjects, &subject{Editor: s.Clone(w.volumes), entries: slices.Clone(s.entries)})
	default:
		s.Release()
		w.subjects = slices.DeleteFunc(w.subjects, func(other *subject) bool { return other == s })
	}
}

// readLater starts a view and a fetch, which end after other things have happened.
func (w *world) readLater(s *subject) {
	r, view := w.anyRange(s), s.View()
	want := s.selected(r)
	w.afterwards = append(w.afterwards, func() {
		var cursor Cursor
		cursor.OpenView(view)
		w.expect(&cursor, r, want)
	})
	var plan Plan
	s.Plan(&plan, w.anyRange(s), NoLimit, true)
	for _, key := range append(plan.Needed, plan.Ahead...) {
		stored, _ := w.store.ReadBlock(key)
		w.afterwards = append(w.afterwards, func() { w.cache.Admit(key, stored) })
	}
}

func (w *world) step() {
	s := w.subjects[w.random.IntN(len(w.subjects))]
	switch roll := w.random.IntN(100); {
	case roll < 45:
		w.change(s)
	case roll < 55:
		w.cut()
	case roll < 65:
		w.finishCheckpoint()
	case roll < 66:
		w.restart()
	case roll < 72:
		w.readLater(s)
	case roll < 78:
		for _, read := range w.afterwards {
			read()
		}
		w.afterwards = nil
	default:
		var cursor Cursor
		cursor.Open(s.stream)
		r := w.anyRange(s)
		w.expect(&cursor, r, s.selected(r))
		if got, want := s.HasAfter(r.First), len(s.selected(After(r.First, 1))) > 0; got != want {
			w.t.Fatalf("HasAfter(%v) = %v", r.First, got)
		}
	}
}

func TestStreamsActLikeSlicesWhateverIsInMemory(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed, []int{0, 2000, 1 << 20}[seed%3], []int{1, 200, 3000, 64 << 10}[seed%4])
			for range 1200 {
				w.step()
			}
			for _, s := range w.subjects {
				if err := s.Verify(); err != nil || s.Len() != len(s.entries) {
					t.Fatalf("%d entries, want %d: %v", s.Len(), len(s.entries), err)
				}
				s.Release()
			}
			w.subjects = nil
			w.cut()
			w.finishCheckpoint()
			if len(w.store.blocks) > 0 || w.cache.Changes() > 0 {
				t.Fatalf("%d blocks and %d changes outlive their streams", len(w.store.blocks), w.cache.Changes())
			}
		})
	}
}

func TestDeletedEntriesGiveTheirSpaceBack(t *testing.T) {
	w := newWorld(t, 1, 0, 16<<10)
	s := w.subjects[0]
	for range 2000 {
		w.add(s, "body", strings.Repeat("x", 500))
	}
	w.restart()
	full := w.store.bytes()
	for i := range slices.Backward(s.entries) {
		if i%10 != 0 {
			w.remove(s, i)
		}
	}
	w.restart()
	if w.store.bytes() > full/4 {
		t.Errorf("a tenth of the entries take %d of %d bytes", w.store.bytes(), full)
	}
	var cursor Cursor
	cursor.Open(s.stream)
	w.expect(&cursor, After(ID{}, NoLimit), s.entries)
}

func TestAMissingBlockIsAnErrorAndNotAShorterStream(t *testing.T) {
	w := newWorld(t, 1, 0, 200)
	s := w.subjects[0]
	for range 50 {
		w.add(s, "name", "value")
	}
	w.restart()
	delete(w.store.blocks, s.index.key(place{0, 1}))
	if err := s.Verify(); err == nil || !strings.Contains(err.Error(), errShortBlock.Error()) {
		t.Errorf("Verify gives %v", err)
	}
}

func TestAPlannedReadWaitsForNothing(t *testing.T) {
	w := newWorld(t, 2, 1<<20, 300)
	s := w.subjects[0]
	for range 500 {
		w.add(s, "name", "value")
	}
	for range 200 {
		w.restart()
		var (
			plan   Plan
			cursor Cursor
		)
		r := After(s.entries[w.random.IntN(500)].id, 1+w.random.IntN(100))
		s.Plan(&plan, r, NoLimit, false)
		for _, key := range plan.Needed {
			w.cache.Admit(key, slices.Clone(w.store.blocks[key]))
		}
		cursor.Open(s.stream)
		for cursor.Select(r); cursor.Next(); {
			if reads := w.cache.Stats().BlockReads; reads > len(plan.Needed) {
				t.Fatalf("%+v read %d blocks, and planned %d", r, reads, len(plan.Needed))
			}
		}
	}
}
