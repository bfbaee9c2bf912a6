package keyspace

import (
	"slices"
	"testing"
)

func TestStampsKeepTheirOrderInABurstOfDestructions(t *testing.T) {
	k := New(nil, Options{})
	k.format = Format2
	stamp := func(now int64, destroys bool) int64 {
		if destroys {
			k.NoteDestruction("much")
		}
		s, err := ReadStamp(k.AppendStamp(nil, now))
		if err != nil {
			t.Fatal(err)
		}
		return s.Time
	}
	got := []int64{stamp(1000, false), stamp(1000, true), stamp(1000, true), stamp(1000, true), stamp(1001, false), stamp(1001, true), stamp(1010, true)}
	if want := []int64{1000, 1001, 1002, 1003, 1003, 1004, 1010}; !slices.Equal(got, want) {
		t.Errorf("the times are %v, want %v", got, want)
	}
	for range 2 * maxStampLeadMs {
		stamp(2000, true)
	}
	if got := stamp(2000, true); got != 2000+maxStampLeadMs {
		t.Errorf("a long burst has reached %d", got)
	}
	if got := stamp(500, true); got != 500 {
		t.Errorf("the time is %d after the clock was set back to 500", got)
	}
}
