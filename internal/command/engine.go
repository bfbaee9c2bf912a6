// Package command runs Redis's commands against a keyspace.
//
// Everything here runs on one goroutine, and touches no socket, file or clock:
// the Host does that. Replies are only written into each Session's buffer.
// Holding them until their effects are committed is the caller's duty.
//
// A command either finishes or, having changed nothing that it would not
// change again, waits and is run again from the start. So an immediate read
// and a woken one are the same code.
package command

import (
	"log/slog"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/heap"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/system/clock"
	"github.com/millrace/millrace/internal/system/latency"
)

// A Host is the server around an Engine.
type Host interface {
	clock.Clock
	Saver
	UserFile
	replica.Replicator
	// Background runs work on another goroutine, and then done on the engine's.
	Background(work, done func())
	// ServeBusy gives the other clients one turn, from inside a long script.
	ServeBusy()
	// Shutdown stops the server once the current turn is committed, and a leader has handed over.
	Shutdown()
	// Stopping reports whether the server is about to stop, so that a script must end.
	Stopping() bool
	// AcceptPeer gives a connection whose session is quitting to the group, instead of closing it.
	AcceptPeer(conn Conn)
	// Follow is JoinAsReplica for a transaction, which cannot wait for the primary to answer.
	Follow(address string) error
	// DiskLow reports whether commands that add data must be refused.
	DiskLow() bool
	// Behind reports whether writers must wait for a checkpoint.
	Behind() bool
	// RewriteConfig brings the configuration file up to date.
	RewriteConfig() error
	// Info describes the process and its storage.
	Info() HostInfo
}

// An Engine is the state that all sessions share.
type Engine struct {
	keyspace *keyspace.Keyspace
	config   *config.Config
	host     Host
	log      *slog.Logger
	table    *Table
	settings func() config.View
	runID    func() string

	standing   replica.Status
	upstream   *replica.Upstream // nil unless this server follows Redis
	leading    bool              // it may change the data now
	written    bool              // a client has changed the data since the start
	lastLeader string
	copyWaits  []copyWait

	sessions  map[int64]*Session
	lastID    int64
	startedAt time.Time
	stats     engineStats

	elapsed time.Duration // the last reading of the clock
	epoch   time.Duration // the Unix time at which elapsed was 0
	timers  heap.Heap[*timer]

	commandsAtExpiry int64 // stats.commands, when keys last expired

	current   *Session // the one whose request is running, if any
	atomic    *Session // the one in a transaction or script, if any
	waiters   waitQueues
	ready     []*waitQueue
	postponed []*Session
	watchers  map[keyName]watchers
	fetches   map[checkpoint.BlockKey]*fetch
	streams   streamScratch
	upkeep    upkeep

	topics         [topicKinds]topics
	sentinelTopics [topicKinds]topics
	messages       messageScratch
	users          users
	tracker        tracker

	pause    pause
	monitors []*Session
	slowlog  slowlog
	redactor redactor

	transactionCall Call
	scripting       scripting
}

// A keyName is a key in a database, whether or not it exists.
type keyName struct {
	db  int
	key string
}

type engineStats struct {
	commands, errorReplies          int64
	errorCodes                      map[string]int64
	connections, refusedConnections int64
	bytesIn, bytesOut               int64 // to be added to those of the open sessions
	denials                         [acl.Reasons]int64
	outputLimitDrops                int64
	commandRate                     rateMeter
	latency                         latency.Histogram
	peakHeap                        int64 // of the readings that INFO has taken
}

// NewEngine returns an engine over ks. It reads cfg, and CONFIG SET changes it.
func NewEngine(ks *keyspace.Keyspace, cfg *config.Config, host Host, log *slog.Logger) *Engine {
	e := &Engine{
		keyspace: ks, config: cfg, host: host, log: log, table: NewTable(), leading: true,
		sessions:  map[int64]*Session{},
		settings:  sync.OnceValue(cfg.View),
		runID:     sync.OnceValue(func() string { return host.Info().RunID }),
		startedAt: host.Now(),
		stats:     engineStats{errorCodes: map[string]int64{}},
		tracker:   tracker{sessions: map[*Session]struct{}{}, readers: map[string][]int64{}},
		waiters:   waitQueues{byName: map[keyName]*waitQueue{}},
		watchers:  map[keyName]watchers{},
		fetches:   map[checkpoint.BlockKey]*fetch{},
	}
	e.users = newUsers(e.table)
	e.listenTo(ks)
	e.Tick()
	e.upkeep.listeningSince = e.startedAt.UnixMilli()
	return e
}

// Sweep frees the memory that the largest recent command left for reuse, and
// closes the clients whose time over a soft output limit is up.
func (e *Engine) Sweep() {
	e.streams = streamScratch{}
	e.waiters.dropIdle()
	for _, s := range e.sessions {
		s.reviewOutput()
	}
}

// Busy reports whether a script or transaction is in the middle of running.
func (e *Engine) Busy() bool { return e.atomic != nil }
