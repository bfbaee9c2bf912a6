package hash

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/checkpointtest"
)

type row struct {
	field, value string
	expiry       int64
}

func rowsOf(h Editor) []row {
	rows := make([]row, h.Len())
	for i := range rows {
		field, _ := h.At(i)
		value, _ := h.Get(field)
		expiry, _ := h.Expiry(field)
		rows[i] = row{string(field), string(value), expiry}
	}
	return rows
}

// A model is a hash's rows in the order of Redis's listpack.
type model []row

func (m model) withExpiry(i int, expiry int64) model {
	r := m[i]
	if r.expiry == 0 && expiry == 0 {
		return m
	}
	m, r.expiry = slices.Delete(m, i, i+1), expiry
	to := slices.IndexFunc(m, func(other row) bool { return other.expiry == 0 || other.expiry >= expiry })
	if expiry == 0 || to < 0 {
		to = len(m)
	}
	return slices.Insert(m, to, r)
}

func (m model) mutate(t *testing.T, random *rand.Rand, h Editor, field, value string) model {
	t.Helper()
	i := slices.IndexFunc(m, func(r row) bool { return r.field == field })
	var present bool
	switch n := random.IntN(100); {
	case n < 55:
		keepExpiry := n%2 == 0
		present = !h.Set([]byte(field), []byte(value), keepExpiry)
		if i < 0 {
			m = append(m, row{field, value, 0})
		} else if m[i].value = value; !keepExpiry {
			m = m.withExpiry(i, 0)
		}
	case n < 85:
		expiry := random.Int64N(30)
		present = h.SetExpiry([]byte(field), expiry)
		if i >= 0 {
			m = m.withExpiry(i, expiry)
		}
	case n < 99:
		present = h.Delete([]byte(field))
		if i >= 0 {
			m = slices.Delete(m, i, i+1)
		}
	default:
		now := random.Int64N(10)
		h.DeleteDue(now, math.MaxInt)
		return slices.DeleteFunc(m, func(r row) bool { return r.expiry != 0 && r.expiry < now })
	}
	if present != (i >= 0) {
		t.Fatalf("%s was present: %v, but its index is %d", field, present, i)
	}
	return m
}

func (m model) check(t *testing.T, h Editor) {
	t.Helper()
	if len(m) > 0 && h.NextExpiry() != m[0].expiry {
		t.Fatalf("next expiry %d, want %d", h.NextExpiry(), m[0].expiry)
	}
	got, want := rowsOf(h), slices.Clone(m)
	if h.large != nil {
		byField := func(a, b row) int { return cmp.Compare(a.field, b.field) }
		slices.SortFunc(got, byField)
		slices.SortFunc(want, byField)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestHashMatchesAModelAcrossCheckpoints(t *testing.T) {
	for _, c := range []struct {
		fields, valueLen int
		compact          bool
	}{{5, 3, true}, {300, 64, true}, {10, 300, true}, {100, 300, false}, {1500, 10, false}} {
		random := rand.New(rand.NewPCG(1, 1))
		h, store := New(), new(checkpointtest.Store)
		var want model
		for range 100 {
			for range random.IntN(80) {
				value := strings.Repeat(strconv.Itoa(random.IntN(10)), random.IntN(c.valueLen+1))
				want = want.mutate(t, random, h, strconv.Itoa(random.IntN(c.fields)), value)
			}
			want.check(t, h)
			before, encoding := rowsOf(h), h.Encoding()
			if random.IntN(10) == 0 {
				h, store = h.Clone(), new(checkpointtest.Store)
			}
			store.Save(h)
			h = New()
			if err := store.Load(h); err != nil || !slices.Equal(rowsOf(h), before) || h.Encoding() != encoding {
				t.Fatalf("loaded a %s of %v (%v), want a %s of %v", h.Encoding(), rowsOf(h), err, encoding, before)
			}
		}
		if c.compact != (len(store.Parts) == 0) {
			t.Errorf("%+v: saved in %d parts", c, len(store.Parts))
		}
	}
}

func TestDeleteDueTakesTheEarliestUpToItsLimit(t *testing.T) {
	for _, fields := range []int{10, 1000} {
		h := New()
		for i := fields; i > 0; i-- {
			h.Set([]byte(strconv.Itoa(i)), nil, false)
			h.SetExpiry([]byte(strconv.Itoa(i)), int64(i))
		}
		if first, second := h.DeleteDue(6, 3), h.DeleteDue(6, 3); first != 3 || second != 2 || h.NextExpiry() != 6 {
			t.Errorf("of %d fields, removed %d and %d, and the next expires at %d", fields, first, second, h.NextExpiry())
		}
	}
}
