package zset

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/millrace/millrace/internal/testkit/checkpointtest"
)

type model map[string]float64

func (m model) sorted() []string {
	return slices.SortedFunc(maps.Keys(m), func(a, b string) int { return cmp.Or(cmp.Compare(m[a], m[b]), cmp.Compare(a, b)) })
}

func membersIn(s Editor, span Span) (list []string) {
	for member := range s.Range(span, false) {
		list = append(list, string(member))
	}
	return list
}

func TestSetMatchesAModelAcrossCheckpoints(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 1))
		s, want, store := New(), model{}, new(checkpointtest.Store)
		universe := []int{10, 120, 600}[seed%3]
		for range 60 {
			for range random.IntN(60) {
				mutate(t, random, s, want, strconv.Itoa(random.IntN(universe)))
			}
			if random.IntN(10) == 0 {
				s, store = s.Clone(), new(checkpointtest.Store)
			}
			store.Save(s)
			if random.IntN(2) == 0 {
				s = New()
				if err := store.Load(s); err != nil {
					t.Fatal(err)
				}
			}
			check(t, random, s, want)
		}
		if s.Compact() != (universe <= maxCompactMembers) || s.Compact() != (len(store.Parts) == 0) {
			t.Errorf("seed %d: a %s has %d parts", seed, s.Encoding(), len(store.Parts))
		}
	}
}

func mutate(t *testing.T, random *rand.Rand, s Editor, want model, member string) {
	t.Helper()
	_, present := want[member]
	switch n := random.IntN(100); {
	case n < 75:
		want[member] = float64(random.IntN(20))
		if s.Put([]byte(member), want[member]) == present {
			t.Fatalf("Put(%s) = %v", member, present)
		}
	case n < 98:
		delete(want, member)
		if s.Remove([]byte(member)) != present {
			t.Fatalf("Remove(%s) != %v", member, present)
		}
	default:
		span := Span{0, s.Len()}.Page(random.IntN(s.Len()+1), random.IntN(10), n%2 == 0)
		for _, removed := range want.sorted()[span.From:span.To] {
			delete(want, removed)
		}
		s.RemoveSpan(span)
	}
}

func check(t *testing.T, random *rand.Rand, s Editor, want model) {
	t.Helper()
	sorted, scanned := want.sorted(), model{}
	s.Scan(0, s.Len(), func(member []byte, score float64) { scanned[string(member)] = score })
	if got := membersIn(s, Span{0, s.Len()}); !slices.Equal(got, sorted) || !maps.Equal(scanned, want) {
		t.Fatalf("got %v and scanned %v, want %v", got, scanned, want)
	}
	for rank, member := range sorted {
		gotRank, _ := s.Rank([]byte(member))
		if score, _ := s.Score([]byte(member)); gotRank != rank || score != want[member] {
			t.Fatalf("%s has rank %d and score %v, want %d and %v", member, gotRank, score, rank, want[member])
		}
	}
	low := ScoreBound{float64(random.IntN(20)), random.IntN(2) == 0}
	high := ScoreBound{float64(random.IntN(20)), random.IntN(2) == 0}
	within := slices.DeleteFunc(sorted, func(member string) bool {
		score := want[member]
		return score < low.Score || score > high.Score || (low.Exclusive && score == low.Score) || (high.Exclusive && score == high.Score)
	})
	if got := membersIn(s, s.ByScore(low, high)); !slices.Equal(got, within) {
		t.Fatalf("from %v to %v: got %v, want %v", low, high, got, within)
	}
}

func TestLexRangesIgnoreScoresThatAreGone(t *testing.T) {
	s := New()
	for _, score := range []func(int) float64{func(i int) float64 { return float64(-i) }, func(int) float64 { return 0 }} {
		for i := 1000; i < 2000; i++ {
			s.Put([]byte(strconv.Itoa(i)), score(i))
		}
	}
	for i := range 1000 {
		bound := LexBound{Member: []byte(strconv.Itoa(1000 + i)), Exclusive: true}
		below, above := s.ByLex(LexBound{Infinity: -1}, bound), s.ByLex(bound, LexBound{Infinity: 1})
		if below != (Span{0, i}) || above != (Span{i + 1, 1000}) {
			t.Fatalf("around %s: %v and %v", bound.Member, below, above)
		}
	}
}

// BenchmarkQueue adds a member and pops the lowest, in a set of 100,000.
func BenchmarkQueue(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	s := New()
	var member []byte
	for i := 0; b.Loop(); i++ {
		member = strconv.AppendInt(member[:0], int64(i), 10)
		s.Put(member, float64(i+random.IntN(100_000)))
		if s.Len() > 100_000 {
			s.RemoveSpan(Span{0, 1})
		}
	}
}
