package stream

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestAScheduleActsLikeAMap(t *testing.T) {
	w, model := newWorld(t, 1, 0, 100), map[ID]string{}
	var fields Fields
	for step := range 2000 {
		s, tokens := w.subjects[0], slices.SortedFunc(maps.Keys(model), ID.Compare)
		switch roll := w.random.IntN(100); {
		case roll < 55 || len(tokens) == 0:
			fields.Pack([][]byte{[]byte(strings.Repeat("n", w.random.IntN(200))), fmt.Append(nil, step)})
			model[s.Schedule(w.random.Int64N(50), fields)] = fmt.Sprint(step)
		case roll < 92:
			token := tokens[w.random.IntN(len(tokens))]
			s.Unschedule(token)
			delete(model, token)
			if s.IsScheduled(token) {
				t.Fatalf("%v is still scheduled", token)
			}
		case roll < 96:
			w.cut()
		case roll < 97:
			w.subjects[0] = &subject{Editor: s.Clone(s.volume + 1)}
		default:
			before := s.Memory()
			w.restart()
			if s.Memory() != before {
				t.Fatalf("memory was counted as %d, and is %d", before, s.Memory())
			}
			for scheduled := range s.AllScheduled() {
				scheduled.Unpack(&fields)
				if got := string(fields.AppendPairs(nil)[1]); scheduled.Token != tokens[0] || got != model[tokens[0]] {
					t.Fatalf("got %v with %s, want %v with %s", scheduled.Token, got, tokens[0], model[tokens[0]])
				}
				tokens = tokens[1:]
			}
			if len(tokens) > 0 {
				t.Fatalf("%v were lost", tokens)
			}
		}
	}
}

func TestTrimsKnowWhatIsUnread(t *testing.T) {
	w := newWorld(t, 1, 0, 200)
	s := w.subjects[0]
	s.CreateGroup([]byte("g"), ID{})
	for range 3000 {
		switch g, roll := s.Edit(s.Groups()[0]), w.random.IntN(100); {
		case roll < 65 || len(s.entries) == 0:
			w.add(s, "n", "value")
		case roll < 72:
			w.remove(s, w.random.IntN(len(s.entries)))
		case roll < 82:
			g.SetLastID(w.anyID(s))
		case roll < 84:
			w.restart()
		default:
			n, want := 1+w.random.IntN(len(s.entries)), 0
			for _, entry := range s.entries[:n] {
				if g.LastID().Less(entry.id) {
					want++
				}
			}
			if got := g.UnreadAmongOldest(n); got != want {
				t.Fatalf("%d of the oldest %d are above %v, want %d", got, n, g.LastID(), want)
			}
			s.Trim(min(n, 3))
			s.entries = s.entries[min(n, 3):]
		}
	}
}

func TestMaxBytesKeepsTheNewestEntriesThatFit(t *testing.T) {
	const entryBytes = 1000
	w := newWorld(t, 1, 0, 16*entryBytes)
	s := w.subjects[0]
	for range 100 {
		w.add(s, "n", strings.Repeat("v", entryBytes-10))
	}
	var cursor Cursor
	for _, keep := range []int{100, 70, 68, 31, 5, 4, 1, 0} {
		s.SetRetention(Retention{MaxBytes: int64(keep*entryBytes + entryBytes/2)})
		cursor.Open(s.stream)
		excess, _ := s.Excess(&cursor, 0)
		s.Trim(excess)
		if s.Len() != keep {
			t.Errorf("%d entries are left, want %d", s.Len(), keep)
		}
	}
}

// BenchmarkDeliverAndAcknowledge has a million other entries pending meanwhile.
func BenchmarkDeliverAndAcknowledge(b *testing.B) {
	for name, policy := range map[string]Policy{"plain": {}, "policy": {AckWait: 60000, BackoffFactor: 2, BackoffMax: 600000}} {
		b.Run(name, func(b *testing.B) {
			s := New(NewCache(nil, 0, 0), 1)
			g := s.Edit(s.CreateGroup([]byte("g"), ID{}))
			g.SetPolicy(policy)
			consumer, deliveries, ids := g.CreateConsumer([]byte("c"), 0), make([]Delivery, 100), make([]ID, 100)
			var (
				last  ID
				queue AgeQueue
			)
			deliver := func() {
				if g.Redelivers() {
					for range g.Due(ForRedelivery, 2, &queue) {
						b.Fatal("nothing is due")
					}
				}
				for i := range ids {
					last.Seq++
					ids[i], deliveries[i] = last, Delivery{last, 1}
				}
				g.Assign(consumer, 1, deliveries)
			}
			for range 10_000 {
				deliver()
			}
			for b.Loop() {
				deliver()
				g.Settle(ids, Acknowledged)
			}
		})
	}
}

func TestTrimsCountWhatEachGroupMissed(t *testing.T) {
	w := newWorld(t, 1, 0, 200)
	missed := map[string]int64{}
	for range 5000 {
		s, name := w.subjects[0], []byte{byte('a' + w.random.IntN(5))}
		switch g, roll := s.Group(name), w.random.IntN(100); {
		case roll < 55 || len(s.entries) == 0:
			w.add(s, "n", "value")
		case g == nil:
			s.CreateGroup(name, w.anyID(s))
		case roll < 60:
			w.remove(s, w.random.IntN(len(s.entries)))
		case roll < 72:
			s.Edit(g).SetLastID(w.anyID(s))
		case roll < 73:
			s.Edit(g).Destroy()
			delete(missed, string(name))
		case roll < 75:
			w.restart()
		default:
			n := 1 + w.random.IntN(min(len(s.entries), 3))
			for _, g := range s.Groups() {
				for _, entry := range s.entries[:n] {
					if g.LastID().Less(entry.id) {
						missed[g.Name()]++
					}
				}
			}
			overtakings := s.Overtakings(n)
			s.Trim(n)
			s.Overtake(overtakings)
			s.entries = s.entries[n:]
		}
		for _, g := range w.subjects[0].Groups() {
			if got := g.Totals()[TrimmedUnread]; got != missed[g.Name()] {
				t.Fatalf("the group %s counts %d entries as trimmed unread, want %d", g.Name(), got, missed[g.Name()])
			}
		}
	}
}
