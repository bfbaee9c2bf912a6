package keyspace

import (
	"strconv"
	"testing"
)

// withDueFields returns a keyspace whose hash "h" has the field "stays", and n
// numbered fields that have just expired, in the order of their numbers.
func withDueFields(n int) *Keyspace {
	k := New(nil, Options{})
	h := k.DB(0).CreateHash([]byte("h"))
	h.Set([]byte("stays"), nil, false)
	for i := 1; i <= n; i++ {
		h.Set([]byte(strconv.Itoa(i)), []byte("old"), false)
		h.SetExpiry([]byte(strconv.Itoa(i)), int64(i))
	}
	k.BeginCommand(int64(n)+1, 0)
	return k
}

func TestDueFieldsLookAbsentWhileExpiryIsSuspended(t *testing.T) {
	k := withDueFields(3)
	k.TakeEffects()
	k.SuspendExpiry(true)
	h, _ := k.DB(0).Hash([]byte("h"))
	if _, found := h.Get([]byte("2")); found || h.Unexpired().Len() != 1 || k.HasEffects() {
		t.Errorf("found a due field: %v; had effects: %v", found, k.HasEffects())
	}
}

func TestALookupLeavesMassExpiryToLaterSteps(t *testing.T) {
	const due = 3 * fieldsPerLookup
	k, last := withDueFields(due), []byte(strconv.Itoa(due))
	h, _ := k.DB(0).Hash([]byte("h"))
	if _, found := h.Get(last); found || h.DeleteField(last) || k.Stats.ExpiredFields != fieldsPerLookup {
		t.Fatalf("found a due field: %v; expired %d", found, k.Stats.ExpiredFields)
	}
	if !h.Set(last, []byte("new"), true) {
		t.Error("a field that replaces a due one is not new")
	}
	for k.ExpireDue(4) != 0 {
	}
	if value, _ := h.Get(last); h.Len() != 2 || string(value) != "new" {
		t.Errorf("%d fields are left, and the replaced one is %q", h.Len(), value)
	}

	follower := New(nil, Options{})
	follower.BeginCommand(1<<40, 0)
	if err := follower.Apply(k.TakeEffects()); err != nil {
		t.Fatal(err)
	}
	want, _ := k.Digest()
	if got, _ := follower.Digest(); got != want {
		t.Error("replay at a later time gives other contents")
	}
}
