// Package membership makes a durable state one member of a replicated group. It finds
// or forms the group, keeps links to the peers, changes the membership and moves
// snapshots. Raft decides all that must be agreed; this only brings it about.
//
// Its invariants:
//   - A Group belongs to the server's loop. Its goroutines only wait for sockets
//     and disks, and hand their results to the loop.
//   - A server's ID is on disk before any peer hears it, and goes with its data.
//     So a wiped server is a stranger, which cannot vote in its old name.
//   - Raft's messages pass only between servers of the same group.
//   - A lone server has no goroutine or timer here.
package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/system/clock"
)

// A Loop is the goroutine that owns a Group.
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
	loop   Loop
	state  *durable.State
	config *config.Config
	log    *slog.Logger

	// ctx ends all goroutines when the server stops.
	ctx     context.Context // a lifetime, not a request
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

	status   replica.Status
	tickAt   time.Duration
	failure  error
	upgraded map[uint64]bool          // the servers that are known to apply the newest format
	warned   map[string]time.Duration // when each warning was last logged
}

// A links is what a server needs as a member of one group.
type links struct {
	mesh     *peer.Mesh
	ctx      context.Context // ends with the membership
	cancel   context.CancelFunc
	messages []*raftpb.Message
	dialAt   map[uint64]time.Duration // when each peer may be dialed again

	committedAtTick uint64
	seekRoomAt      time.Duration
	snapshots
}

// Start takes up the place that the data folder and the settings call for.
func Start(loop Loop, state *durable.State, cfg *config.Config, log *slog.Logger) (*Manager, error) {
	g := &Manager{loop: loop, state: state, config: cfg, log: log, upgraded: map[uint64]bool{}, warned: map[string]time.Duration{}}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	if err := g.takePlace(); err != nil {
		g.Close()
		return nil, err
	}
	g.status = g.findStatus()
	state.TakeKeyspace() // the caller has yet to look at any
	return g, nil
}

func (g *Manager) takePlace() error {
	r, identity := &g.config.Replication, g.state.Identity()
	switch {
	case identity.Cluster != "" && !g.state.Node().Alone() && g.config.AppendFsync != config.FsyncAlways:
		return fmt.Errorf("this server belongs to a group: %w", config.ErrLazySync)
	case identity.Cluster != "" && g.state.Node().Alone():
		g.enter()
		return g.checkPeersGroups(identity.Cluster)
	case identity.Cluster != "":
		g.enter()
	case len(r.Peers) > 0 && g.isEmpty():
		return g.beginSearch(r.Peers, asVoter)
	case len(r.Peers) > 0:
		return g.startWithData(r.Peers)
	case r.ReplicaOf != "" && identity.Waiting(): // at first, the server finds out whether that is a Redis
		return g.beginSearch([]string{r.ReplicaOf}, asReplica)
	case identity.Waiting():
		return g.state.Detach()
	}
	return nil
}

var errNotEmpty = errors.New("this server has data or peers of its own, and only an empty one can join a group")

// isEmpty reports whether the server has nothing to lose by joining a group.
func (g *Manager) isEmpty() bool {
	return g.state.Keyspace().Keys() == 0 && (g.state.Node().Alone() || g.state.Identity().Waiting())
}

// enter starts work as a member.
func (g *Manager) enter() {
	node := g.state.Node()
	f := &links{mesh: peer.NewMesh(node.ID(), g.loop.Wake, node.Writing), dialAt: map[uint64]time.Duration{}}
	f.ctx, f.cancel = context.WithCancel(g.ctx)
	f.pins = map[uint64]uint64{}
	node.Connect(f.mesh.Send)
	g.links, g.tickAt = f, 0
}

// leave ends the search or the membership, as far as this process is concerned.
func (g *Manager) leave() {
	if g.search != nil {
		g.search.cancel()
	}
	if f := g.links; f != nil {
		f.cancel()
		f.mesh.Close()
	}
	g.search, g.links = nil, nil
}

// Close ends every goroutine and operation. The tasks that they have posted must
// still be run.
func (g *Manager) Close() {
	g.cancel()
	g.leave()
	for g.running.Wait(); g.spawned > 0; g.running.Wait() {
		g.takeResults()
	}
	operations := g.operations
	g.operations = nil
	for _, op := range operations {
		op.done(errStopping)
	}
}

// Idle reports whether the server is alone, and has no wish to be otherwise.
func (g *Manager) Idle() bool {
	return g.links == nil && g.search == nil && len(g.operations) == 0 && g.failure == nil &&
		g.status.Role == replica.Leader && !g.state.Oversized() // refusing an entry changes the status
}

func (g *Manager) midScript() bool { return g.state.Keyspace().Holding() }

// A Ready is what a Step has brought about. The shard must act on it before it runs another command.
type Ready struct {
	// Ticket is what the output so far must wait for. That may leave once Released has reached it.
	Ticket, Released uint64
	Status           replica.Status
	// Keyspace is nil unless it replaces the one before.
	Keyspace *keyspace.Keyspace
}

// Step commits the effects so far, and attends to the peers, the timers and the
// operations. The status and the keyspace change at no other time.
func (g *Manager) Step() (Ready, error) {
	var err error
	if g.Idle() && g.spawned == 0 {
		err = g.state.Commit()
	} else {
		err = g.stepWithPeers()
	}
	node := g.state.Node()
	return Ready{Ticket: node.Ticket(), Released: node.Released(), Status: g.status, Keyspace: g.state.TakeKeyspace()}, err
}

func (g *Manager) stepWithPeers() error {
	now := g.loop.Elapsed()
	// After a stall the missed ticks are dropped: the peers were not to blame.
	ticked := now >= g.tickAt
	if ticked {
		g.tickAt = now + consensus.TickInterval
	}
	if g.links != nil {
		g.receive(ticked)
	}
	if err := g.state.Commit(); err != nil {
		return err
	}
	g.takeResults()
	if g.links != nil {
		g.settleSnapshot()
	}
	if ticked && g.links != nil {
		g.dialPeers(now)
		g.keepLog()
		g.tendMembers()
		g.seekRoom(now)
	} else if ticked && g.search != nil {
		g.continueSearch(now)
	}
	g.advanceOperations(now)
	g.upgradeFormat()
	g.updateStatus()
	return g.failure
}

func (g *Manager) receive(tick bool) {
	f, node := g.links, g.state.Node()
	var lost []uint64
	f.messages, lost = f.mesh.Take(f.messages)
	for _, m := range f.messages {
		if node.Step(m) {
			g.fetchSnapshot(m.GetFrom())
		}
	}
	for _, id := range lost {
		node.Suspect(id)
	}
	if tick {
		node.Tick()
	}
	g.offerSnapshot()
}

// NextTimer returns how long Commit can be left uncalled.
func (g *Manager) NextTimer() time.Duration {
	if g.Idle() {
		return clock.Never
	}
	return max(0, g.tickAt-g.loop.Elapsed())
}

// fail makes the next Commit stop the server. It reports whether there is an error.
func (g *Manager) fail(err error) bool {
	if err != nil {
		g.failure = errors.Join(g.failure, err)
	}
	return err != nil
}

// spawn runs work on another goroutine, and then done in a Step.
func (g *Manager) spawn(work, done func()) {
	g.spawned++
	g.running.Go(func() {
		work()
		g.results.Lock()
		g.results.list = append(g.results.list, done)
		g.results.Unlock()
		g.loop.Wake()
	})
}

func (g *Manager) takeResults() {
	g.results.Lock()
	list := g.results.list
	g.results.list = nil
	g.results.Unlock()
	for _, done := range list {
		g.spawned--
		done()
	}
}

const (
	warningInterval = 30 * time.Second
	maxWarnings     = 256
)

// warn logs what is retried all the time, now and then.
func (g *Manager) warn(message string, err error) {
	now, key := g.loop.Elapsed(), message
	if refusal, ok := errors.AsType[*peer.RefusedError](err); ok {
		key += refusal.Error()
	}
	if last, seen := g.warned[key]; seen && now-last < warningInterval || g.ctx.Err() != nil {
		return
	}
	if len(g.warned) >= maxWarnings {
		clear(g.warned)
	}
	g.warned[key] = now
	g.log.Warn(message, "reason", err)
}

// hello introduces this server.
func (g *Manager) hello(purpose peer.Purpose) peer.Hello {
	address := g.address()
	if address == "" {
		port := g.config.Port
		if g.config.PeersUseTLS() {
			port = g.config.TLS.Port
		}
		address = net.JoinHostPort("", strconv.Itoa(port))
	}
	return peer.Hello{Format: durable.FormatVersion, Purpose: purpose, Cluster: g.state.Identity().Cluster, ID: g.state.Node().ID(), Address: address}
}

// redialInterval is the pause between attempts to link to a peer.
const redialInterval = 200 * time.Millisecond

// dialPeers links to every voter, and the leader to everyone. A replica thus
// works even where its primary cannot reach it or sign in to it.
func (g *Manager) dialPeers(now time.Duration) {
	f, node := g.links, g.state.Node()
	for _, member := range g.members().Members {
		if member.ID == node.ID() || member.Learner && !node.Serving() || f.mesh.Linked(member.ID) || now < f.dialAt[member.ID] {
			continue
		}
		f.dialAt[member.ID] = clock.Never
		hello, dialer := g.hello(peer.ToLink), g.loop.Dialer()
		hello.To = member.ID
		var conn *peer.Conn
		var answer peer.Answer
		var err error
		g.spawn(func() { conn, answer, err = dialer.Open(f.ctx, member.Address, hello) }, func() {
			g.noteFormat(answer.ID, answer.Format)
			f.dialAt[member.ID] = g.loop.Elapsed() + redialInterval
			switch {
			case err != nil:
				g.warn("cannot reach the peer "+member.Address, err)
			case g.links != f:
				conn.Drop()
			default:
				f.mesh.Add(conn, member.ID, member.Address, peer.Dialed)
			}
		})
	}
}
