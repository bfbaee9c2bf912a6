// Package engine runs commands against one shard's keyspace. It admits and
// dispatches requests, and has sessions, waiting and transactions. The commands
// themselves are in the packages under command.
//
// Everything here runs on one goroutine, and touches no socket, data file or clock:
// the Host does that. Replies are only written into each Session's buffer.
// Holding them until their effects are committed is the caller's duty.
//
// A command either finishes or, having changed nothing that it would not
// change again, waits and is run again from the start. So an immediate read
// and a woken one are the same code.
package engine

import (
	"log/slog"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine/pubsub"
	"github.com/millrace/millrace/internal/engine/settings"
	"github.com/millrace/millrace/internal/engine/trace"
	"github.com/millrace/millrace/internal/engine/tracking"
	"github.com/millrace/millrace/internal/engine/users"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
	"github.com/millrace/millrace/internal/system/clock"
	"github.com/millrace/millrace/internal/system/memory"
)

// A Host is the shard around an Engine.
type Host interface {
	clock.Clock
	// Background runs work on another goroutine, and then done on the engine's.
	Background(work, done func())
	// DiskLow reports whether commands that add data must be refused.
	DiskLow() bool
	// Behind reports whether writers must wait for a checkpoint.
	Behind() bool
	// CatchUp is as in replica.Replicator.
	CatchUp(limit time.Duration, done func(current bool))
	// Delegate has a command run one step nearer to the leader of the control shard.
	// It calls done as replica.Replicator.AskLeader does.
	Delegate(command []string, done func(resp.Reply, error))
}

// Shared is what an engine is given by its node. All shards share the budget, and have their own copy of the rest.
type Shared struct {
	Config    *config.Config
	Log       *slog.Logger
	Memory    *memory.Budget
	Users     *users.Registry
	Settings  *settings.Keeper
	RunID     string // differs at each start
	StartedAt time.Time
	// Clients of the Sentinel port have channels of their own.
	Broker, SentinelBroker *pubsub.Broker
}

// An Engine is the state that a shard's sessions share.
type Engine struct {
	Shared
	Table   *Table
	Stats   Stats
	Slowlog trace.Slowlog
	Spikes  trace.Spikes
	Tracker tracking.Tracker
	// LoadedKeys is the number of keys at the start.
	LoadedKeys int

	host     Host
	keyspace *keyspace.Keyspace
	role     role
	routing  routing
	mail     Mail
	time     timeline

	sessions  map[int64]*Session
	probation []*Session // those of them that came beyond maxclients, oldest first
	ids       clientIDs
	current   *Session // the one whose request is running, if any
	atomic    atomicRun
	written   bool
	accounts  accounts

	destructions destructions

	waits    waits
	watchers map[keyName]watchers
	monitors []*Session
}

// A keyName is a key in a database, whether or not it exists.
type keyName struct {
	db  int
	key string
}

// New returns an engine that runs the table's commands against data. It leads until SetStatus says otherwise.
func New(shared Shared, table *Table, data *keyspace.Keyspace, host Host) *Engine {
	_ = table.Rename(shared.Config.Renames) // A server has checked them before it starts.
	e := &Engine{Shared: shared, Table: table, Spikes: trace.Spikes{}, LoadedKeys: data.Keys(), host: host, sessions: map[int64]*Session{}, watchers: map[keyName]watchers{}}
	e.Tracker = tracking.New(e.receiver)
	e.waits.queues.byName = map[keyName]*waitQueue{}
	e.Tick()
	e.role.leadingSince = e.UnixTime().Milliseconds()
	e.updateWritable()
	e.SetKeyspace(data)
	e.AccountData(0)
	return e
}

// Keyspace returns the data.
func (e *Engine) Keyspace() *keyspace.Keyspace { return e.keyspace }

// SetKeyspace replaces the data, after a rebuild or a snapshot.
func (e *Engine) SetKeyspace(data *keyspace.Keyspace) {
	e.keyspace = data
	data.Observe(e.observe)
	data.ObserveReplay(keyspace.ReplayObserver{
		Key:      func(db int, key string) { e.touchedBy(keyName{db, key}, nil) },
		Database: e.touchedEverything,
		Message:  func(m keyspace.Message) { e.Deliver(m) },
	})
	data.SuspendExpiry(!e.MayWrite())
	e.touchedEverything()
	e.waits.fetcher.forget()
}

// Sweep frees the memory that the largest recent command left for reuse, and
// closes the clients whose time over a soft output limit is up.
func (e *Engine) Sweep() {
	for _, sweep := range e.Table.sweeps {
		sweep()
	}
	e.waits.fetcher.plan = stream.Plan{}
	e.waits.queues.dropIdle()
	e.reviewProbation()
	for _, s := range e.sessions {
		s.reviewOutput()
	}
}

// Uptime returns the time since the process started.
func (e *Engine) Uptime() time.Duration { return e.host.Now().Sub(e.StartedAt) }

// Sessions returns the open sessions by their IDs. The caller must not change the map.
func (e *Engine) Sessions() map[int64]*Session { return e.sessions }

// receiver finds where a tracking client's invalidations go. The Sentinel port shows no keys.
func (e *Engine) receiver(id int64) tracking.Receiver {
	if s := e.sessions[id]; s != nil && !s.sentinel {
		return s
	}
	return nil
}
