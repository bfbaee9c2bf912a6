package keyspace

import (
	"math"

	"github.com/millrace/millrace/internal/state/dict"
	"github.com/millrace/millrace/internal/state/list"
)

// What a key takes beside its name and its value.
const (
	slotBytes     = dict.EntryOverhead + 12
	objectBytes   = 80
	deadlineBytes = 24
)

// whollyPinned is the Object.pinned of a key that cannot give up any of its memory.
const whollyPinned = math.MaxUint32

// Memory estimates the bytes that keys and the values in memory take, without stream blocks.
func (k *Keyspace) Memory() int64 {
	k.measure()
	return k.memory
}

// Pinned returns the part of Memory that eviction cannot free: names, streams, the
// indexes of long lists, and the largest hashes, sets and sorted sets. While the store
// takes no checkpoints, that is all of it.
func (k *Keyspace) Pinned() int64 {
	k.measure()
	if k.limits.Stalled {
		return k.memory
	}
	return k.pinned
}

// ColdKeys counts the keys whose values are only in the store.
func (k *Keyspace) ColdKeys() int { return k.cold }

func (k *Keyspace) measure() {
	if o := k.measuring; o != nil {
		k.saver.grown += max(o.count(), 0)
	}
}

// Memory estimates the bytes that the key and its value take, or would if none of it
// were cold.
func (o *Object) Memory() int {
	o.Load()
	if l, ok := o.value.(list.Editor); ok {
		return o.resident() + l.ColdBytes()
	}
	return o.resident()
}

func (o *Object) resident() int {
	if o.value == nil {
		return 0
	}
	return slotBytes + objectBytes + len(o.key) + o.value.Memory()
}

// count brings the object's share of the keyspace's totals up to date, and returns its gain.
func (o *Object) count() (gain int64) {
	k, size := o.db.keyspace, int64(o.resident())
	gain = size - o.counted
	k.memory += gain
	k.pinned -= o.pinnedBytes()
	o.counted = size
	o.pinned = o.unevictable()
	k.pinned += o.pinnedBytes()
	return gain
}

func (o *Object) pinnedBytes() int64 {
	if o.pinned == whollyPinned {
		return o.counted
	}
	return int64(o.pinned)
}

func (o *Object) unevictable() uint32 {
	bytes := slotBytes + len(o.key)
	switch {
	case o.counted == 0, o.kind == KindStream:
		return whollyPinned
	case o.kind == KindList:
		if l, ok := o.value.(list.Editor); ok && l.Long() {
			bytes += l.IndexBytes()
		}
	case o.kind != KindString && o.counted > o.db.keyspace.largeBytes:
		return whollyPinned
	}
	if o.expireAt != 0 {
		bytes += objectBytes + deadlineBytes
	}
	return uint32(min(int64(bytes), o.counted, whollyPinned))
}
