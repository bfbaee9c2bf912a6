package durable

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/list"
	"github.com/millrace/millrace/internal/storage/store"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
)

// An evictor is a member that keeps no value that it can drop, and whose checkpoints
// take a while, so that keys change and leave memory in each phase of one.
type evictor struct {
	*member
	batch    *store.Batch
	complete bool
	ahead    *keyspace.ReadAhead // has been run, and is admitted some changes later

	packs bool // it evicts only now and then, and packs its values in between
	nowMs int64
}

func newEvictor(t *testing.T, rng *rand.Rand) *evictor {
	e := &evictor{member: newMember(t, rng)}
	e.options.Limits.Values = 1
	e.data = keyspace.New(e.store, e.options)
	return e
}

func (e *evictor) maintain(rng *rand.Rand) {
	switch {
	case rng.IntN(2) == 0:
	case e.batch == nil:
		e.batch, e.complete = e.store.NewBatch(), false
		e.data.BeginCheckpoint(e.batch)
	case !e.complete:
		e.complete = e.data.ContinueCheckpoint()
	default:
		must.Do(e.store.Apply(e.batch, nil))
		e.data.CheckpointStored()
		e.batch = nil
	}
	switch {
	case e.ahead == nil:
		if e.ahead = e.data.TakeReadAhead(); e.ahead != nil {
			e.ahead.Run()
		}
	case rng.IntN(8) == 0:
		e.ahead.Admit()
		e.ahead = nil
	}
	if e.packs {
		e.nowMs += rng.Int64N(40_000)
		e.data.BeginCommand(e.nowMs, 0)
		e.data.SetLimits(keyspace.Limits{Values: max(rng.Int64N(20)-18, 0)})
	}
	for e.data.Evict() || e.data.Pack() {
	}
}

// restart stores everything, and loads it again.
func (e *evictor) restart(rng *rand.Rand) {
	for unsaved, _ := e.data.Unsaved(); unsaved > 0 || e.batch != nil; unsaved, _ = e.data.Unsaved() {
		e.maintain(rng)
	}
	e.data = keyspace.New(e.store, e.options)
	must.Do(e.data.Load(context.Background()))
}

func (e *evictor) records(from, to byte) (n int) {
	must.Do(e.store.Records([]byte{from}, []byte{to + 1}, func(_, _ []byte) error {
		n++
		return nil
	}))
	return n
}

// The author and one follower evict all that they can. The other follower never does.
func TestEvictionChangesNoValue(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			rng := rand.New(rand.NewPCG(seed, 0))
			author, follower, resident := newEvictor(t, rng), newEvictor(t, rng), keyspace.New(nil, keyspace.Options{})
			author.packs, follower.packs = seed >= 6, seed >= 6
			commit := func() {
				effects := author.data.TakeEffects()
				must.Succeed(t, follower.data.Apply(effects))
				must.Succeed(t, resident.Apply(effects))
			}
			coldKeys := 0
			for entry := range 600 {
				if entry == int(seed%3)*200 {
					author.upgrade(t)
				}
				changeAValue(author.data, rng)
				commit()
				for _, e := range []*evictor{author, follower} {
					e.maintain(rng)
					if rng.IntN(60) == 0 {
						e.restart(rng)
					}
					coldKeys += e.data.ColdKeys()
					if entry%20 == 19 && must.Get(e.data.Digest()) != must.Get(resident.Digest()) {
						t.Fatalf("after entry %d, a member that evicts differs from one that does not", entry)
					}
				}
			}
			must.Succeed(t, author.data.Verify())
			deleteEverything(author.data, seed%2 == 0)
			commit()
			author.checkEmpty(t, rng)
			follower.checkEmpty(t, rng)
			if coldKeys == 0 {
				t.Error("no key was ever cold")
			}
		})
	}
}

func (e *evictor) upgrade(t *testing.T) {
	t.Helper()
	if n := e.records(checkpoint.ValueRecords, checkpoint.PageRecords); n > 0 {
		t.Fatalf("format 1 has %d records that an older member cannot read", n)
	}
	e.data.Upgrade()
}

func (e *evictor) checkEmpty(t *testing.T, rng *rand.Rand) {
	t.Helper()
	memory, pinned, cold := e.data.Memory(), e.data.Pinned(), e.data.ColdKeys()
	e.restart(rng)
	if left := e.records('o', checkpoint.PageRecords); left > 0 || memory != 0 || pinned != 0 || cold != 0 {
		t.Errorf("%d records, %d bytes, %d pinned bytes and %d cold keys are left", left, memory, pinned, cold)
	}
}

func deleteEverything(k *keyspace.Keyspace, byFlushing bool) {
	for _, db := range k.DBs() {
		for db.Len() > 0 && !byFlushing {
			db.PeekString(db.At(0).Key()).Delete()
		}
		db.Flush()
	}
}

func changeAValue(k *keyspace.Keyspace, rng *rand.Rand) {
	db, key := k.DB(rng.IntN(2)), fmt.Append(nil, rng.IntN(8))
	text := func() []byte {
		if rng.IntN(60) == 0 { // A list stores this in pieces.
			return bytes.Repeat([]byte("long"), (1+rng.IntN(2))<<18)
		}
		return bytes.Repeat(fmt.Append(nil, rng.IntN(6)), []int{1, 50, 3000, 20_000}[rng.IntN(4)])
	}
	o, other := db.Lookup(key), fmt.Append(nil, rng.IntN(8))
	switch roll := rng.IntN(100); {
	case !o.Exists():
		createAValue(db, key, rng)
	case roll < 4:
		o.Delete()
	case roll < 5:
		db.Flush()
	case roll < 10:
		o.SetExpireAt(rng.Int64N(2) * 1e15)
	case roll < 15 && db.Peek(other) == nil:
		o.MoveTo(db, other)
	case roll < 20 && db.Peek(other) == nil:
		o.CopyTo(db, other)
	case o.Kind() == keyspace.KindList:
		changeAList(o.AsList(), text, rng)
	case o.Kind() == keyspace.KindString && roll < 60:
		o.AsText().Set(text())
	case o.Kind() == keyspace.KindString:
		o.AsText().Overwrite(rng.IntN(100), text())
	case o.Kind() == keyspace.KindHash:
		o.AsHash().Set(other, text(), keyspace.KeepExpiry)
		o.AsHash().SetExpiry(other, rng.Int64N(2)*1e13)
	case o.Kind() == keyspace.KindSet:
		o.AsSet().Add(text())
	default:
		o.AsZSet().Put(text(), float64(roll))
	}
}

func createAValue(db *keyspace.DB, key []byte, rng *rand.Rand) {
	switch rng.IntN(7) {
	case 0:
		db.CreateText(key).Set(key)
	case 1:
		db.CreateHash(key).Set(key, key, keyspace.ClearExpiry)
	case 2:
		db.CreateSet(key).Add(key)
	case 3:
		db.CreateZSet(key).Put(key, 1)
	default:
		l := db.CreateList(key)
		for range []int{1, 10, 140}[rng.IntN(3)] {
			l.Push(list.Left, bytes.Repeat(key, 4000))
		}
	}
}

func changeAList(l keyspace.List, text func() []byte, rng *rand.Rand) {
	switch end := list.End(rng.IntN(2)); rng.IntN(6) {
	case 0:
		l.Drop(end, rng.IntN(l.Len()))
	case 1:
		l.Set(rng.IntN(l.Len()), text())
	case 2:
		l.Insert(rng.IntN(l.Len()+1), text())
	case 3:
		l.Remove(text(), end, rng.IntN(l.Len())+1)
	default:
		l.Push(end, text())
	}
	if l.Len() == 0 {
		l.Delete()
	}
}

func TestAStartReadsOnlyTheIndex(t *testing.T) {
	r := open(t, faultfs.New(), testDir)
	r.fill()
	must.Do(r.save())
	restarted := open(t, r.crash(), testDir)
	// The two streams and one tiny string are in the index.
	if k := restarted.Keyspace(); k.ColdKeys() != filledKeys-3 || k.Stats.ValuesRead != 0 || restarted.digest() != r.digest() {
		t.Errorf("%d keys are cold, after %d reads", k.ColdKeys(), k.Stats.ValuesRead)
	}
}

func TestValuesLeaveMemoryAsTheyAreWritten(t *testing.T) {
	const limit = 1 << 20
	r := open(t, faultfs.New(), testDir)
	r.config.MaxMemory = limit
	k := r.Keyspace()
	k.BeginCommand(1e12, 0)
	queue, large := k.DB(0).CreateList([]byte("queue")), k.DB(0).CreateSet([]byte("large"))
	for i := range 3 * limit / 1000 {
		r.set(fmt.Sprint("job:", i), 1000)
		queue.Push(list.Left, r.noise(1000))
	}
	large.Add(r.noise(1))
	r.until(func() bool { return k.Memory() < limit })

	large = must.Get(k.DB(0).Set([]byte("large")))
	large.Add(r.noise(2 * limit))
	r.set("last", 1)
	must.Do(r.save())
	if k.Pinned() < 2*limit {
		t.Errorf("with a large set in use, %d bytes are pinned", k.Pinned())
	}
	k.BeginCommand(2e12, 0)
	r.until(func() bool { return k.Memory() < limit })
}

// A recordingStore notes whether each record was first read ahead.
type recordingStore struct {
	checkpoint.Store
	ahead bool
	first map[string]bool
}

func (s *recordingStore) Records(start, end []byte, visit func(key, record []byte) error) error {
	return s.Store.Records(start, end, func(key, record []byte) error {
		if _, read := s.first[string(key)]; !read {
			s.first[string(key)] = s.ahead
		}
		return visit(key, record)
	})
}

func TestJobsThatAreTakenInOrderAreReadAhead(t *testing.T) {
	const jobs = 4000
	r := open(t, faultfs.New(), testDir)
	queue := r.Keyspace().DB(0).CreateList([]byte("queue"))
	for i := range jobs {
		r.set(fmt.Sprint(i), 200)
		queue.Push(list.Left, make([]byte, 1000))
	}
	must.Do(r.save())
	recording := &recordingStore{Store: r.store, first: map[string]bool{}}
	k := keyspace.New(recording, keyspace.Options{})
	must.Do(k.Load(t.Context()))
	for i := range jobs {
		must.Get(k.DB(0).Text(fmt.Append(nil, i)))
		must.Get(k.DB(0).List([]byte("queue"))).Drop(list.Right, 1)
		recording.ahead = true
		if ahead := k.TakeReadAhead(); ahead != nil {
			ahead.Run()
			ahead.Admit()
		}
		recording.ahead = false
	}
	for _, prefix := range []byte{checkpoint.ValueRecords, checkpoint.PageRecords} {
		all, ahead := 0, 0
		for key, wasAhead := range recording.first {
			if key[0] == prefix {
				all++
			}
			if key[0] == prefix && wasAhead {
				ahead++
			}
		}
		if ahead <= all/2 {
			t.Errorf("%d of %d %q records were read ahead", ahead, all, prefix)
		}
	}
}

func TestValuesThatAreReadAtRandomAreNotReadAhead(t *testing.T) {
	const keys = 4000
	r := open(t, faultfs.New(), testDir)
	for i := range keys {
		r.set(fmt.Sprint(i), 200)
	}
	must.Do(r.save())
	k := keyspace.New(r.store, keyspace.Options{})
	must.Do(k.Load(t.Context()))
	for reads, i := range r.rng.Perm(keys) {
		must.Get(k.DB(0).Text(fmt.Append(nil, i)))
		if k.TakeReadAhead() != nil {
			t.Fatalf("it read ahead after %d reads", reads)
		}
	}
}

func TestAnEvictedValueKeepsABoundOnItsSize(t *testing.T) {
	r := open(t, faultfs.New(), testDir)
	k, key := r.Keyspace(), []byte("h")
	k.DB(0).CreateHash(key)
	for _, step := range [][2]int{{5000, 16 << 10}, {100_000, 256 << 10}, {300_000, 0}, {30_000, 64 << 10}} {
		size, bound := step[0], step[1]
		must.Get(k.DB(0).Hash(key)).Set([]byte("f"), make([]byte, size), false)
		r.set("last", 1) // The key that was changed last stays in memory.
		must.Do(r.save())
		k.SetLimits(keyspace.Limits{Values: 1})
		for k.Evict() {
		}
		if fetch := k.DB(0).Foresee(key); fetch == nil || fetch.MaxBytes() != bound {
			t.Fatalf("a field of %d bytes has the fetch %+v", size, fetch)
		}
	}
}

// The chunk has the same size and count afterwards, and is cold again.
func TestAChunkThatChangesWhileItIsReadAhead(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	e := newEvictor(t, rng)
	e.data.Upgrade()
	element := func(b byte) []byte { return bytes.Repeat([]byte{b}, 5000) }
	queue := func() keyspace.List { return must.Get(e.data.DB(0).List([]byte("queue"))) }
	for l := e.data.DB(0).CreateList([]byte("queue")); l.Len() < 100; {
		l.Push(list.Right, element('a'))
	}
	e.data.TakeEffects()
	e.restart(rng)
	e.data.SetLimits(keyspace.Limits{})
	queue().Drop(list.Left, 1)
	ahead := e.data.TakeReadAhead()
	ahead.Run()

	queue().Set(1, element('b'))
	e.data.TakeEffects()
	e.data.SetLimits(keyspace.Limits{Values: 1})
	for coldBytes := queue().ColdBytes(); queue().ColdBytes() == coldBytes; {
		e.maintain(rng)
	}
	cold := queue().ColdBytes()
	ahead.Admit()
	if l := queue(); l.ColdBytes() >= cold || !bytes.Equal(l.At(1), element('b')) {
		t.Errorf("%d of %d bytes are still cold, and the element is %.1q", l.ColdBytes(), cold, l.At(1))
	}
}

func TestIdleKeysArePacked(t *testing.T) {
	const keys = 1000
	e := newMember(t, rand.New(rand.NewPCG(1, 0)))
	k, value := keyspace.New(e.store, keyspace.Options{}), bytes.Repeat([]byte("v"), 100)
	for i := range keys {
		k.DB(0).CreateText(fmt.Append(nil, i)).Set(value)
	}
	k.TakeEffects()
	unpacked, batch := k.Memory(), e.store.NewBatch()
	for k.BeginCheckpoint(batch); !k.ContinueCheckpoint(); {
	}
	k.CheckpointStored() // The batch is never applied, so no value can come from the store.
	for k.Pack() {
	}
	if packed := k.Memory(); packed > unpacked-100*keys {
		t.Errorf("packing has left %d of %d bytes", packed, unpacked)
	}
	for i := range keys {
		viewed := k.DB(0).At(i).AsText().Bytes()
		if found := must.Get(k.DB(0).Text(fmt.Append(nil, i))).Bytes(); !bytes.Equal(viewed, value) || !bytes.Equal(found, value) {
			t.Fatalf("key %d has %q and %q", i, viewed, found)
		}
	}
	if k.Memory() != unpacked {
		t.Errorf("the keys took %d bytes, and now %d", unpacked, k.Memory())
	}
}
