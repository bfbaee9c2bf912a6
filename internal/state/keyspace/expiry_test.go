package keyspace

import (
	"bytes"
	"testing"
)

func TestExpiringKeysWithLongNamesTakesSeveralLogEntries(t *testing.T) {
	const keys = 20
	k := New(nil, Options{})
	for i := range byte(keys) {
		k.DB(0).CreateText(bytes.Repeat([]byte{i}, 1<<20)).SetExpireAt(1)
		k.TakeEffects()
	}
	k.BeginCommand(2, 0)
	if due := k.ExpireDue(1000); due == 0 || k.Keys() == 0 || k.Keys() == keys {
		t.Errorf("one step left %d of %d keys, and says that more are due at %d", k.Keys(), keys, due)
	}
}
