package keyspace

import (
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"github.com/millrace/millrace/internal/state/codec"
)

// Most of what a small key takes is its Object and its value's structure. So one that could
// be evicted, and is not in use, is packed: it becomes a stub that is not cold, and its
// value's head follows its name in one allocation without pointers.
//
//	| name | the head's length, 2 bytes | head |
//
// A lookup unpacks it. A hand passes new keys after their first checkpoint, and all keys
// once in a while, which bounds how often a key changes its form.

const (
	// maxPackedBytes is the memory from which a key has too little to gain.
	maxPackedBytes = 4 << 10
	// A round of all keys begins after a millisecond for each keysPerRoundMs, or after maxRoundMs.
	keysPerRoundMs = 2
	maxRoundMs     = 60_000
	packStep       = 2 * evictionStep
	lengthBytes    = 2
)

// packHand is where packing stands in one database. Its fields are indexes of keys.
type packHand struct {
	next        int
	cut, stored int // the number of keys when the last checkpoint began, and the last that is stored
}

// packedValue stands in for the value of a borrowed Object that has yet to be unpacked.
var packedValue = new(coldValue)

func (s stub) packed() bool { return s.state()&stateCold == 0 }

// headAfter returns the head that follows the name of a packed key.
func headAfter(name string) []byte {
	start, first := len(name)+lengthBytes, unsafe.StringData(name)
	length := binary.LittleEndian.Uint16(unsafe.Slice(first, start)[len(name):])
	return unsafe.Slice(first, start+int(length))[start:]
}

// stubBytes returns a stub's share of Keyspace.memory.
func stubBytes(name string, s stub) int64 {
	if s.packed() {
		return int64(slotBytes + len(name) + lengthBytes + len(headAfter(name)))
	}
	return int64(slotBytes + len(name))
}

// Pack takes a short step of packing, and reports whether there is more to do. What Evict
// says of Objects and handles holds for it too.
func (k *Keyspace) Pack() (more bool) {
	keys := k.Keys()
	if keys < k.packFrom {
		return false
	}
	if k.now-k.packRoundAt > min(int64(keys/keysPerRoundMs), maxRoundMs) {
		k.packRoundAt = k.now
		for _, db := range k.dbs {
			db.packing.next = 0
		}
		k.packDue = true
	}
	if !k.packDue {
		return false
	}
	k.measure()
	worthwhile := k.excess() < -k.allowance()/4 // Near the limit, values will soon be evicted.
	k.packDue = worthwhile && k.packStep()
	return k.packDue
}

func (k *Keyspace) packStep() (more bool) {
	work := 0
	for _, db := range k.dbs {
		hand := &db.packing
		for hand.stored = min(hand.stored, db.Len()); hand.next < hand.stored; hand.next++ {
			if work >= packStep {
				return true
			}
			work++
			if _, s := db.keys.At(hand.next); s.object != nil {
				work += objectWork
				db.packIfIdle(hand.next, s.object)
			}
		}
		hand.next = hand.stored
	}
	return false
}

// packIfIdle is given the object with index i.
func (db *DB) packIfIdle(i int, o *Object) {
	k, busy := db.keyspace, o.state&(stateUsed|stateChanged|stateQueued|stateHasParts|stateCold) != 0
	o.state &^= stateUsed
	if busy || k.saver.isSaving(o) || o == k.measuring || o.kind == KindStream ||
		o.counted > maxPackedBytes || o.key == "" || o.expireAt != 0 || o.nextExpiry() != 0 {
		return
	}
	w := &k.saver.head
	w.Buf = append(append(w.Buf[:0], o.key...), 0, 0)
	o.value.Save(w, nil) // It has no parts.
	binary.LittleEndian.PutUint16(w.Buf[len(o.key):], uint16(len(w.Buf)-len(o.key)-lengthBytes))
	name := unsafe.String(&slices.Clone(w.Buf)[0], len(o.key)) // Nothing writes to the clone.
	db.keys.MoveKey(i, name)
	k.memory += stubBytes(name, stubOf(o)) - o.counted
	k.Stats.ValuesPacked++
	db.makeStub(i, o)
}

// unpack gives o, whose key is packed, a name and a value of its own.
func (o *Object) unpack() {
	o.value, o.state = behaviors[o.kind].empty(o), o.state&^stateCold
	r := &o.db.keyspace.unpacking
	*r = *codec.NewReader(headAfter(o.key))
	o.value.Load(r)
	if r.End() != nil || o.value.Loaded() != nil {
		panic("keyspace: a packed value does not load")
	}
	o.key = strings.Clone(o.key)
}

// evictPacked leaves only the name of the packed key with index i.
func (db *DB) evictPacked(i int) {
	k := db.keyspace
	name, s := db.keys.At(i)
	cold := s.stub&^stub(sizeClassBits) | stub(stateCold|sizeClassOf(maxPackedBytes))
	k.memory -= stubBytes(name, s.stub) - stubBytes(name, cold)
	k.cold++
	k.Stats.ValuesEvicted++
	db.keys.MoveKey(i, strings.Clone(name))
	db.keys.SetAt(i, slot{stub: cold})
}
