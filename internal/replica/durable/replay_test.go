package durable

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/list"
	"github.com/millrace/millrace/internal/state/stream"
	"github.com/millrace/millrace/internal/storage/store"
	"github.com/millrace/millrace/internal/testkit/must"
)

// Replay may depend on the log alone. So keyspaces that differ in everything
// else must agree after each entry, down to the positions of stream entries.
func TestReplayDependsOnTheLogAlone(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			author := &logAuthor{member: newMember(t, rng), rng: rng}
			author.data.Upgrade()
			followers := []*member{newMember(t, rng), newMember(t, rng), newMember(t, rng)}
			for entry := range 300 {
				for range 1 + rng.IntN(6) {
					author.change()
				}
				effects, want := author.data.TakeEffects(), must.Get(author.data.Digest())
				author.maybeCheckpoint(rng)
				for _, f := range followers {
					must.Succeed(t, f.data.Apply(effects))
					f.maybeCheckpoint(rng)
					if must.Get(f.data.Digest()) != want {
						t.Fatalf("after entry %d, a follower with %+v differs from the author, with %+v", entry, f.options, author.options)
					}
				}
			}
		})
	}
}

// A member is a keyspace with settings and habits of its own.
type member struct {
	data             *keyspace.Keyspace
	store            *store.Store
	options          keyspace.Options
	checkpointChance float64
}

func newMember(t *testing.T, rng *rand.Rand) *member {
	m := &member{
		store:            must.Get(store.Create(store.Options{FS: vfs.NewMem(), Dir: "store", Logger: slog.New(slog.DiscardHandler)})),
		options:          keyspace.Options{BlockBytes: 128 << rng.IntN(8), CacheBytes: rng.IntN(2) << 20},
		checkpointChance: []float64{0, 0.03, 0.3}[rng.IntN(3)],
	}
	t.Cleanup(func() { must.Succeed(t, m.store.Close()) })
	m.data = keyspace.New(m.store, m.options)
	return m
}

// maybeCheckpoint also restarts from some of its checkpoints, with another block size.
func (m *member) maybeCheckpoint(rng *rand.Rand) {
	if rng.Float64() >= m.checkpointChance {
		return
	}
	batch := m.store.NewBatch()
	for m.data.BeginCheckpoint(batch); !m.data.ContinueCheckpoint(); {
	}
	must.Do(m.store.Apply(batch, nil))
	m.data.CheckpointStored()
	if rng.IntN(3) == 0 {
		m.options.BlockBytes = 128 << rng.IntN(8)
		m.data = keyspace.New(m.store, m.options)
		must.Do(m.data.Load(context.Background()))
	}
}

// A logAuthor makes random changes, as commands could.
type logAuthor struct {
	*member
	rng *rand.Rand
	now int64
}

func (a *logAuthor) name(prefix string, choices int) []byte {
	return fmt.Appendf(nil, "%s%d", prefix, a.rng.IntN(choices))
}

func (a *logAuthor) change() {
	a.now += a.rng.Int64N(3)
	db := a.data.DB(0)
	s := must.Get(db.Stream(a.name("s", 2)))
	switch roll := a.rng.IntN(100); {
	case roll < 20:
		a.changeCollection(db)
	case !s.Exists() || roll == 20:
		a.replaceStream(db)
	case roll < 70:
		a.changeEntries(s)
	default:
		a.changeGroup(s)
	}
}

func (a *logAuthor) replaceStream(db *keyspace.DB) {
	key, original := a.name("s", 2), db.Peek(a.name("s", 2))
	if original == nil || original.Key() == string(key) {
		db.CreateStream(key)
		return
	}
	if old := db.Peek(key); old != nil {
		old.Delete()
	}
	original.CopyTo(db, key)
}

// fields mostly repeats long names, which a run stores once, so that an entry's
// size depends on where the last checkpoint cut its block.
func (a *logAuthor) fields() (f stream.Fields) {
	f.Pack([][]byte{a.name(strings.Repeat("n", 150), 1+a.rng.IntN(2)), a.name("value", 1000)})
	return f
}

func (a *logAuthor) changeEntries(s keyspace.Stream) {
	var cursor stream.Cursor
	cursor.Open(s.Stream)
	counters := s.Counters()
	switch roll := a.rng.IntN(20); {
	case roll < 12 || s.Len() == 0:
		id := stream.ID{Ms: counters.LastID.Ms + 1 + a.rng.Uint64N(3)}
		s.Add(id, a.fields())
		if roll == 0 {
			s.Remember(a.name("producer", 2), a.name("iid", 4), id)
		}
	case roll < 16:
		cursor.IDAt(max(s.Len()-1-a.rng.IntN(3), 0))
		s.DeleteEntry(cursor.Position(), len(cursor.Values()))
	case roll < 18:
		counters.LastID = cursor.IDAt(s.Len() - 1)
		s.SetCounters(counters)
	case roll < 19:
		s.TrimCounting(1 + a.rng.IntN(min(s.Len(), 3)))
	default:
		s.DropReferences([]stream.ID{cursor.IDAt(a.rng.IntN(s.Len()))})
	}
}

func (a *logAuthor) changeGroup(s keyspace.Stream) {
	name, id := a.name("g", 3), stream.ID{Ms: 1 + a.rng.Uint64N(s.Counters().LastID.Ms+1)}
	g := s.Group(name)
	if !g.Exists() {
		s.CreateGroup(name, id)
		return
	}
	consumerName := a.name("c", 3)
	consumer := g.Consumer(consumerName)
	if consumer == nil {
		consumer = g.CreateConsumer(consumerName, a.now)
	}
	deliveries := []stream.Delivery{{ID: id, Count: a.rng.Int64N(4)}}
	switch roll := a.rng.IntN(24); {
	case roll < 7:
		g.Assign(consumer, a.now-a.rng.Int64N(5), deliveries)
	case roll < 9:
		g.Assign(nil, 0, deliveries)
	case roll < 12:
		g.Requeue(deliveries)
		g.KeepCopy(id, a.fields())
	case roll < 16 && g.PendingCount() > 0:
		first, _ := g.PendingBounds()
		g.Acknowledge([]stream.ID{first})
	case roll < 19:
		g.SetLastID(id)
	case roll < 20:
		g.DeleteConsumer(consumer)
	case roll < 21:
		g.SetPolicy(stream.Policy{AckWait: a.rng.Int64N(2)})
	case roll < 23:
		s.Schedule(a.now, a.fields())
	default:
		g.Destroy()
	}
}

// changeCollection grows values past the sizes at which their layouts change, and
// gives many hash fields the same expiry, of which an effect removes only some.
func (a *logAuthor) changeCollection(db *keyspace.DB) {
	h, z, set, l := must.Get(db.Hash([]byte("h"))), must.Get(db.ZSet([]byte("z"))), must.Get(db.Set([]byte("set"))), must.Get(db.List([]byte("l")))
	if !h.Exists() {
		h, z, set, l = db.CreateHash([]byte("h")), db.CreateZSet([]byte("z")), db.CreateSet([]byte("set")), db.CreateList([]byte("l"))
	}
	for range 1 + a.rng.IntN(8) {
		member, expiry := a.name("", 400), 1+a.rng.Int64N(2)
		h.Set(member, a.name("v", 10), keyspace.ClearExpiry)
		h.SetExpiry(member, expiry)
		z.Put(member, float64(a.rng.IntN(5)))
		set.Add(member)
		l.Push(list.End(a.rng.IntN(2)), member)
	}
	if h.Len() > 3 {
		h.DeleteDue(3, 1+a.rng.IntN(2))
	}
	z.Remove(a.name("", 400))
	set.Remove(a.name("", 400))
	l.Remove(a.name("", 400), list.Right, 1)
}
