package set

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/millrace/millrace/internal/testkit/checkpointtest"
)

func membersOf(s Editor) (list []string) {
	for member := range s.All() {
		list = append(list, string(member))
	}
	return list
}

func TestSetMatchesAModelAcrossCheckpoints(t *testing.T) {
	numeric := func(a, b string) int {
		x, _ := strconv.Atoi(a)
		y, _ := strconv.Atoi(b)
		return cmp.Compare(x, y)
	}
	for _, c := range []struct {
		encoding, prefix string
		universe         int
		order            func(a, b string) int
	}{
		{"intset", "", 500, numeric},
		{"listpack", "m", 120, func(string, string) int { return 0 }},
		{"hashtable", "", 2000, numeric},
		{"hashtable", "m", 400, cmp.Compare[string]},
	} {
		random := rand.New(rand.NewPCG(1, 1))
		s, store := New(), new(checkpointtest.Store)
		var want []string
		for range 100 {
			for range random.IntN(80) {
				want = mutate(t, s, want, c.prefix+strconv.Itoa(random.IntN(c.universe)-c.universe/2), random.IntN(3) > 0)
			}
			before := membersOf(s)
			if random.IntN(10) == 0 {
				s, store = s.Clone(), new(checkpointtest.Store)
			}
			store.Save(s)
			s = New()
			if err := store.Load(s); err != nil || !slices.Equal(membersOf(s), before) {
				t.Fatalf("loaded %v (%v), want %v", membersOf(s), err, before)
			}
			if c.encoding == "hashtable" {
				slices.SortFunc(before, c.order)
			}
			slices.SortStableFunc(want, c.order)
			if !slices.Equal(before, want) {
				t.Fatalf("a %s holds %v, want %v", s.Encoding(), before, want)
			}
		}
		if s.Encoding() != c.encoding {
			t.Errorf("encoding %s, want %s", s.Encoding(), c.encoding)
		}
	}
}

func mutate(t *testing.T, s Editor, want []string, member string, add bool) []string {
	t.Helper()
	i := slices.Index(want, member)
	switch {
	case s.Has([]byte(member)) != (i >= 0), add && s.Add([]byte(member)) != (i < 0), !add && s.Remove([]byte(member)) != (i >= 0):
		t.Fatalf("wrong answer about %s, whose index is %d", member, i)
	case add && i < 0:
		return append(want, member)
	case !add && i >= 0:
		return slices.Delete(want, i, i+1)
	}
	return want
}

func TestOnlyCanonicalIntegersAreSorted(t *testing.T) {
	for _, odd := range []string{"", "-0", "01", "+1", "9223372036854775808"} {
		s := New()
		for _, member := range []string{"1", "-9223372036854775808", odd, "0"} {
			s.Add([]byte(member))
		}
		if got, want := membersOf(s), []string{"-9223372036854775808", "1", odd, "0"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// Add adds a member as the keyspace does, and reports whether it is new.
func (s Editor) Add(member []byte) bool {
	if s.Has(member) {
		return false
	}
	s.AddAbsent(member)
	return true
}
