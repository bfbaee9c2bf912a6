package keyspace

import (
	"math"

	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/list"
)

// Eviction is the clock algorithm. A hand goes round the keys, and drops each value that
// the store holds unchanged and that has not been used since the hand last came by.

const (
	// A step of eviction ends once the hand has done this much work. Passing a stub is 1.
	evictionStep = 16 << 10
	objectWork   = 16
	// A hash, set or sorted set is large from an eighth of the limit, and from this size.
	// It is read back whole, so it leaves only when it has been idle for largeIdleSeconds.
	minLargeBytes    = 1 << 20
	largeIdleSeconds = 60
	// minSlackBytes keeps small limits from making writers wait for tiny checkpoints.
	minSlackBytes = 4 << 20
	unlimited     = math.MaxInt64 / 2
)

// Limits say how much memory a keyspace may use. Zero is no limit.
type Limits struct {
	Memory int64 // for all that Memory counts
	Values int64 // for the part of that which is not Pinned
	// Stalled says that the store takes no checkpoints, so that changed values cannot leave.
	Stalled bool
}

// residency is the part of a Keyspace that decides which values are in memory.
type residency struct {
	limits     Limits
	largeBytes int64
	ceiling    int64 // on the values that can leave, from what else is using memory

	memory, pinned int64
	measuring      *Object // changed since its memory was last counted
	cold           int

	handDB, handIndex int
	passed            int   // keys, since the hand last freed anything or had reason to hope
	passedAt          int64 // Unix ms at which passed was reset

	loaded      int64 // bytes that came from the store since the last step
	wantsRelief bool  // they are too many to wait for the end of the turn
	fetches     map[uint64]*Fetch
	ahead       heading

	packFrom    int
	packDue     bool
	packRoundAt int64 // Unix ms
	unpacking   codec.Reader
}

// SetLimits takes effect with the next Evict.
func (k *Keyspace) SetLimits(limits Limits) {
	if limits != k.limits {
		k.renewHope()
	}
	k.limits, k.largeBytes = limits, unlimited
	if limits.Memory > 0 {
		k.largeBytes = max(limits.Memory/8, minLargeBytes)
	}
	k.cache.LimitPinned(k.largeBytes)
}

// SetSpare says how much more memory there is for values, beside all else that is using it.
// If that is negative, the next Evict frees it.
func (k *Keyspace) SetSpare(bytes int64) {
	k.ceiling = k.Memory() - k.pinned + min(bytes, unlimited/2)
}

// Free evicts so many bytes now, as far as it can.
func (k *Keyspace) Free(bytes int64) {
	k.SetSpare(-bytes)
	for k.Evict() {
	}
}

// allowance returns the bytes of evictable values that may stay. It leaves an eighth of the
// limit for what is written during a checkpoint, and some room however much is pinned.
func (k *Keyspace) allowance() int64 {
	bytes := int64(unlimited)
	if limit := k.limits.Memory; limit > 0 {
		bytes = min(bytes, max(min(limit-limit/8-k.pinned, k.ceiling), limit/16))
	}
	if k.limits.Values > 0 {
		bytes = min(bytes, k.limits.Values)
	}
	return bytes
}

func (k *Keyspace) excess() int64 { return k.memory - k.pinned - k.allowance() }

func (k *Keyspace) pressed() bool {
	return k.excess() > 0 || k.limits.Memory > 0 && k.pinned > k.limits.Memory
}

// Overfull reports whether writers should wait until a checkpoint lets values leave.
func (k *Keyspace) Overfull() bool {
	k.measure()
	return k.excess() > max(k.allowance()/8, minSlackBytes)
}

// WantsCheckpoint reports whether changed values take so much memory that they should be stored.
func (k *Keyspace) WantsCheckpoint() bool {
	return k.Congested() || k.excess() > 0 && k.exhausted() && len(k.saver.changed) > 0
}

// Congested reports whether the next checkpoint is as large as the memory has room for.
func (k *Keyspace) Congested() bool {
	k.measure()
	return k.ChangedBytes() > max(k.allowance()/2, minSlackBytes)
}

// exhausted allows for two rounds, since the first may only have cleared the marks of use.
func (k *Keyspace) exhausted() bool { return k.passed >= 2*k.Keys() }

func (k *Keyspace) renewHope() { k.passed, k.passedAt = 0, k.now }

func (k *Keyspace) noteLoaded(bytes int64) {
	k.loaded += bytes
	k.wantsRelief = k.loaded > k.allowance()/16
}

// Evict drops values while there are too many, and reports whether it has more to do. It
// takes one short step, unless the keyspace is Overfull. Afterwards no Object or handle
// may be used, except those of streams and of the key that was changed last.
func (k *Keyspace) Evict() (more bool) {
	k.measure()
	if k.wantsRelief || k.now-k.passedAt > largeIdleSeconds*1000/4 {
		k.renewHope()
		k.loaded, k.wantsRelief = 0, false
	}
	for k.pressed() && !k.exhausted() {
		k.evictStep()
		if !k.Overfull() {
			break
		}
	}
	return k.pressed() && !k.exhausted()
}

func (k *Keyspace) evictStep() {
	rounds := 2 * k.Keys()
	for work := 0; work < evictionStep && k.passed < rounds; work++ {
		db := k.dbs[k.handDB]
		if k.handIndex >= db.Len() {
			k.handDB, k.handIndex = (k.handDB+1)%len(k.dbs), 0
			continue
		}
		i, before := k.handIndex, k.memory
		k.handIndex++
		k.passed++
		switch _, s := db.keys.At(i); {
		case s.object != nil:
			db.passHand(i)
		case s.stub.packed():
			db.evictPacked(i)
		default:
			continue
		}
		work += objectWork
		if k.memory < before {
			k.passed = 0
		}
		if !k.pressed() {
			return
		}
	}
}

// passHand frees what it can of the object with index i.
func (db *DB) passHand(i int) {
	_, s := db.keys.At(i)
	k, o := db.keyspace, s.object
	used, saving := o.state&stateUsed != 0, k.saver.isSaving(o)
	o.state &^= stateUsed
	if o.kind == KindStream {
		return
	}
	if l, ok := o.value.(list.Editor); ok {
		l.Shed(k.excess(), used, saving)
		o.count()
		if l.Long() {
			return
		}
	}
	if o.counted > minLargeBytes {
		o.count() // The limit may have changed, and with it what is large.
	}
	switch {
	case used, saving, o == k.measuring, o.state&(stateChanged|stateQueued) != 0:
	case o.pinned == whollyPinned && o.IdleSeconds() < largeIdleSeconds && o.usedAt != 0:
	default:
		db.evict(i)
	}
}

// evict drops the value with index i, which the store holds unchanged.
func (db *DB) evict(i int) {
	_, s := db.keys.At(i)
	k, o := db.keyspace, s.object
	nextExpiry := o.nextExpiry()
	if !o.Cold() {
		o.state &^= sizeClassBits
		if o.kind != KindList { // A list may have shed chunks, so its memory does not tell its size.
			o.state |= sizeClassOf(o.counted)
		}
		o.makeCold(nextExpiry)
		k.cold++
		k.Stats.ValuesEvicted++
		o.count()
	}
	if o.expireAt == 0 && nextExpiry == 0 {
		k.memory -= objectBytes
		db.makeStub(i, o)
	}
}

// makeStub ends the life of o, the object with index i.
func (db *DB) makeStub(i int, o *Object) {
	db.keys.SetAt(i, slot{stub: stubOf(o)})
	*db.keys.Tag(i) = o.usedAt
	o.value = nil
}

func (o *Object) makeCold(nextExpiry int64) {
	o.value, o.state = coldWithoutExpiry, o.state|stateCold
	if nextExpiry != 0 {
		o.value = &coldValue{nextExpiry: nextExpiry}
	}
}
