// Package membership makes a durable state one member of a replicated cluster. It finds
// or forms the cluster, keeps links to the peers, changes the membership and moves
// snapshots. Whatever the members must agree on is decided by Raft.
//
// Its invariants:
//   - A Manager belongs to the server's loop. Its goroutines only wait for sockets
//     and disks, and hand their results to the loop.
//   - A server's ID is on disk before any peer hears it, and goes with its data.
//     So a wiped server is a stranger, which cannot vote in its old name.
//   - Raft's messages pass only between servers of the same cluster.
//   - A lone server has no goroutine or timer here.
package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/internal/replica/topology"
)

// A Loop is the goroutine that owns a Manager.
type Loop interface {
	// Elapsed returns the time since some start.
	Elapsed() time.Duration
	// Post has the loop run task. Any goroutine may call it, and Wake.
	Post(task func())
	// Wake has the loop take a turn.
	Wake()
	// Background runs work, which may read the store, and then done on the loop.
	Background(work, done func())
	// Dialer has the credentials that are set now.
	Dialer() peer.Dialer
}

// A Manager is one server's part in replication.
type Manager struct {
	// AnswerAboutClients answers another member's AskAboutClients. The owner sets it before the first Step.
	AnswerAboutClients func(question []byte) (answer []byte)
	// Reader is set then too. Without one, followers answer no reads in the leader's place.
	Reader Reader

	loop      Loop
	shard     int
	neighbour Neighbour
	state     *durable.State
	config    *config.Config
	log       *slog.Logger

	// ctx ends all goroutines when the server stops.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	search     *search // while it has yet to join
	links      *links  // once it has
	operations []*operation
	spawned    int // goroutines whose results have yet to be taken
	results    struct {
		sync.Mutex
		list []func()
	}

	status     replica.Status
	touch      touch
	tickAt     time.Duration
	peersHeard bool
	failure    error
	upgraded   map[uint64]bool          // the servers that are known to apply the newest format
	warned     map[string]time.Duration // when each warning was last logged
}

// Start makes the server a lone one, a member or a candidate for joining, as the data
// folder and the settings say.
func Start(loop Loop, shard int, neighbour Neighbour, state *durable.State, cfg *config.Config, log *slog.Logger) (*Manager, error) {
	m := &Manager{loop: loop, shard: shard, neighbour: neighbour, state: state, config: cfg, log: log, upgraded: map[uint64]bool{}, warned: map[string]time.Duration{}}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.touch.asked = rand.Uint64N(1 << 62)
	if err := m.resume(); err != nil {
		m.Close()
		return nil, err
	}
	m.status = m.currentStatus()
	state.TakeKeyspace() // The caller starts with this keyspace, so the first Ready need not report it.
	return m, nil
}

func (m *Manager) resume() error {
	r, identity, data := &m.config.Replication, m.state.Identity(), m.state.Keyspace()
	switch {
	case data.Sharded() && data.Share().Shard != m.shard:
		return fmt.Errorf("this is the folder of shard %d of a cluster, and belongs in shards/%[1]d within its node's data folder", data.Share().Shard)
	case m.shard != topology.Control && !data.Sharded() && identity.Cluster == "":
		return m.beginSearch(nil, asVoter)
	case data.Sharded() && identity.Cluster == "" && len(r.Peers) > 0:
		return errors.New("a cluster is restored on one node: start it without peers, and then add the others with millrace cluster add")
	case identity.Cluster != "" && !m.state.Node().Alone() && m.config.AppendFsync != config.FsyncAlways:
		return fmt.Errorf("this server belongs to a cluster: %w", config.ErrLazySync)
	case identity.Cluster != "" && m.state.Node().Alone():
		m.enter()
		return m.checkPeersClusters(identity.Cluster)
	case identity.Cluster != "" && data.Sharded():
		m.enter()
		return m.checkAnyPeerIsOurs(identity.Cluster)
	case identity.Cluster != "":
		m.enter()
	case len(r.Peers) > 0 && m.isEmpty():
		return m.beginSearch(r.Peers, asVoter)
	case len(r.Peers) > 0:
		return m.startWithData(r.Peers)
	case r.ReplicaOf != "" && identity.Waiting(): // at first, the server finds out whether that is a Redis
		return m.beginSearch([]string{r.ReplicaOf}, asReplica)
	case identity.Waiting():
		return m.state.Detach()
	}
	return nil
}

var errNotEmpty = errors.New("this server has data or peers of its own, and only an empty one can join a cluster")

// isEmpty reports whether the server has nothing to lose by joining a cluster.
func (m *Manager) isEmpty() bool {
	return m.state.Keyspace().Empty() && !m.state.Keyspace().Sharded() && (m.state.Node().Alone() || m.state.Identity().Waiting())
}

// Close ends every goroutine and operation. The tasks that they have posted must
// still be run.
func (m *Manager) Close() {
	m.cancel()
	m.leave()
	for m.running.Wait(); m.spawned > 0; m.running.Wait() {
		m.takeResults()
	}
	operations := m.operations
	m.operations = nil
	for _, op := range operations {
		op.done(errStopping)
	}
}

// Idle reports whether the server is alone, with no search or operation under way.
func (m *Manager) Idle() bool {
	return m.links == nil && m.search == nil && len(m.operations) == 0 && m.failure == nil &&
		m.status.Role == replica.Leader && !m.state.Oversized() // refusing an entry changes the status
}

func (m *Manager) midScript() bool { return m.state.Keyspace().Holding() }

// fail makes the next Step stop the server. It reports whether there is an error.
func (m *Manager) fail(err error) bool {
	if err != nil {
		m.failure = errors.Join(m.failure, err)
	}
	return err != nil
}

// spawn runs work on another goroutine, and then done in a Step.
func (m *Manager) spawn(work, done func()) {
	m.spawned++
	m.running.Go(func() {
		work()
		m.results.Lock()
		m.results.list = append(m.results.list, done)
		m.results.Unlock()
		m.loop.Wake()
	})
}

func (m *Manager) takeResults() {
	m.results.Lock()
	list := m.results.list
	m.results.list = nil
	m.results.Unlock()
	for _, done := range list {
		m.spawned--
		done()
	}
}

const (
	warningInterval = 30 * time.Second
	maxWarnings     = 256
)

// warn logs a failure at most once in warningInterval, since the attempt is repeated often.
func (m *Manager) warn(message string, err error) {
	now, key := m.loop.Elapsed(), message
	if refusal, ok := errors.AsType[*peer.RefusedError](err); ok {
		key += refusal.Error()
	}
	if last, seen := m.warned[key]; seen && now-last < warningInterval || m.ctx.Err() != nil {
		return
	}
	if len(m.warned) >= maxWarnings {
		clear(m.warned)
	}
	m.warned[key] = now
	m.log.Warn(message, "reason", err)
}
