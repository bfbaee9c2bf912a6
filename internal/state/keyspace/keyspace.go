// Package keyspace is the state that Millrace keeps: databases of keys, and how
// each change to them is logged, replayed and checkpointed.
//
// Invariants:
//   - State changes only through mutators, each of which appends an effect and
//     then applies it. Replay decodes the effect and calls the same mutator.
//   - A handle, such as a List, embeds a type that can only read. The Editor that
//     changes it stays in the Object, so a change without an effect does not compile.
//   - An effect says what happened, not what was asked: applying it needs no
//     clock, no randomness, no setting and no stream block. It may name keys that
//     a value is computed from, which every member then has with the same contents.
//   - Reads never change anything, except that looking up an expired key
//     deletes it, through an effect.
//   - A value leaves memory only between commands, and only if the store holds it
//     unchanged. A mutator reads what it needs of a cold value before it logs its effect.
package keyspace

import (
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/heap"
	"github.com/millrace/millrace/internal/state/stream"
)

// Options size a Keyspace's stream blocks, their cache, and the rest of its memory.
type Options struct {
	CacheBytes, BlockBytes int
	Limits                 Limits
	PackFrom               int // the number of keys from which idle ones are packed
}

// An Observer hears of the events that a command does not announce itself: a
// key created, replaced or missed, and whatever expires.
type Observer func(db int, key string, class config.Events, event string)

// A ReplayObserver hears what Apply changes, which on a follower or a replica is
// every change.
type ReplayObserver struct {
	Key      func(db int, key string)
	Database func()        // one was flushed, or two were swapped
	Message  func(Message) // its bytes are valid only during the call
}

// Stats are running totals.
type Stats struct {
	Hits, Misses               int64
	ExpiredKeys, ExpiredFields int64
	ValuesEvicted, ValuesRead  int64
	ValuesPacked               int64
	Effects, CatalogChanges    int64 // they only rise, so a difference tells of a change
	UpkeepEffects              int64 // those of Effects that stand without their command: expiry, and sorting entries by key
}

// Reset zeroes the totals that INFO shows.
func (s *Stats) Reset() {
	*s = Stats{Effects: s.Effects, CatalogChanges: s.CatalogChanges, UpkeepEffects: s.UpkeepEffects}
}

// A Keyspace is all the data of one shard. It is not safe for concurrent use.
type Keyspace struct {
	Stats Stats

	dbs        []*DB // by index
	catalog    map[string][]byte
	nextNumber uint64
	format     Format
	skips      map[*Object][]skip // while a log of format 1 is replayed
	store      checkpoint.RecordReader
	cache      *stream.Cache
	observe    Observer
	replayed   ReplayObserver

	now       int64
	access    Access
	begun     struct{ hits, noticed int64 } // Stats when the command began; see mayWait
	deadlines heap.Heap[*Object]
	reviews   heap.Heap[*Object] // of streams; see stream_upkeep.go
	suspended bool               // see SuspendExpiry

	residency
	narrowing

	journal journal
	changes changes
	saver   saver
	scratch streamScratch
	touched byte // keeps the compiler from removing the reads of LookAhead
}

// New returns an empty keyspace, whose cold values and stream blocks come from the store.
func New(store checkpoint.Store, opts Options) *Keyspace {
	k := &Keyspace{
		store:      store,
		residency:  residency{ceiling: unlimited, packFrom: opts.PackFrom, fetches: map[uint64]*Fetch{}},
		catalog:    map[string][]byte{},
		nextNumber: 1,
		format:     Format1,
		skips:      map[*Object][]skip{},
		cache:      stream.NewCache(store, opts.CacheBytes, opts.BlockBytes),
		observe:    func(int, string, config.Events, string) {},
		replayed:   ReplayObserver{func(int, string) {}, func() {}, func(Message) {}},
	}
	k.SetLimits(opts.Limits)
	return k
}

// Discard ends the use of k, and lets go of its data. Sessions and reused buffers
// keep stray pointers to its databases, each of which would otherwise hold all of it in memory.
func (k *Keyspace) Discard() {
	for _, db := range k.dbs {
		*db = DB{}
	}
	*k = Keyspace{}
}

// Observe sets the one observer.
func (k *Keyspace) Observe(observer Observer) { k.observe = observer }

// ObserveReplay sets the one observer of Apply.
func (k *Keyspace) ObserveReplay(observer ReplayObserver) { k.replayed = observer }

// Cache returns the cache of stream blocks.
func (k *Keyspace) Cache() *stream.Cache { return k.cache }

// Access says how lookups are accounted for.
type Access uint8

// The bits of an Access.
const (
	CountHits Access = 1 << iota // as hits and misses
	NoTouch                      // not as uses, for OBJECT IDLETIME
	MayWait                      // a cold value is not read on the spot: see Object.Load
)

// BeginCommand sets the time, in Unix ms, that keys expire by.
func (k *Keyspace) BeginCommand(now int64, access Access) {
	k.now, k.access = now, access
	k.begun.hits, k.begun.noticed = k.Stats.Hits, k.Stats.Effects+k.Stats.Misses
}

// EndCommand may Evict, so that a long script or pipeline of reads cannot fill the memory.
func (k *Keyspace) EndCommand() {
	k.access &^= MayWait
	if k.wantsRelief {
		k.Evict()
	}
}

// DB returns the database with this index, which the caller has checked.
func (k *Keyspace) DB(index int) *DB {
	for index >= len(k.dbs) {
		k.dbs = append(k.dbs, &DB{keyspace: k, index: len(k.dbs), space: len(k.dbs)})
	}
	return k.dbs[index]
}

// DBs returns the databases that were ever used, by index. The caller must not
// change the slice.
func (k *Keyspace) DBs() []*DB { return k.dbs }

// Swap exchanges the contents of two databases.
func (k *Keyspace) Swap(i, j int) {
	k.recordForAll(opSwap).Size(i).Size(j)
	a, b := k.DB(i), k.DB(j)
	k.dbs[i], k.dbs[j] = b, a
	a.index, b.index = j, i
}

// Keys counts the keys of all databases, with those that are about to be expired.
func (k *Keyspace) Keys() (n int) {
	for _, db := range k.dbs {
		n += db.Len()
	}
	return n
}

// Empty reports whether there is neither a key nor a library, nor the marks of restored data.
func (k *Keyspace) Empty() bool {
	for name := range k.catalog {
		if IsLibraryEntry(name) {
			return false
		}
	}
	return k.Keys() == 0 && k.AsOf() == 0 && k.catalog[CopiedEntry] == nil
}
