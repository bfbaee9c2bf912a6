package server

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/replica/membership"
	"github.com/millrace/millrace/internal/system/clock"
	"github.com/millrace/millrace/internal/transfer/migrate"
)

const (
	// readSize is the most that one turn reads from one connection.
	readSize = 256 << 10
	// maxTurnEffects ends a turn's reading early, which bounds a log entry.
	maxTurnEffects = 8 << 20
	// A turn looks this many more times for commands before it commits, unless it
	// has so many effects that the sync is the smaller cost.
	maxExtraPolls       = 4
	maxExtraPollEffects = 256 << 10
	// sweepInterval is how often idle clients are timed out, and their buffers freed.
	sweepInterval = time.Second
)

// An event says what a connection is ready for.
type event struct {
	conn               *conn
	readable, writable bool
	hungUp             bool // it will send no more
	failed             bool // nor receive any more
}

// forgetIfGone sees that a blocked client that has hung up is handed nothing
// that the rest of the turn adds.
func (e event) forgetIfGone() {
	if e.hungUp && !e.conn.closed && e.conn.client.Session().Blocked() {
		e.conn.endInput()
	}
}

// turnBuffers is the memory that one turn reads into.
type turnBuffers struct {
	events []event
	input  []byte
}

type loop struct {
	clock.Clock
	replica.Replicator
	config *config.Config
	runID  string
	log    *slog.Logger
	state  *durable.State
	group  *membership.Manager
	engine *command.Engine
	poller poller

	follower *migrate.Follower
	dumper   *migrate.Dumper
	network  Network
	peerTLS  *tls.Config // nil if peers speak plain TCP

	conns        map[*conn]struct{}
	active       []*conn // may have output to hold or send
	held         int     // of those, how many only wait for the group
	runnable     []*conn // have input left to run
	buffers      turnBuffers
	spare        turnBuffers // for turns inside a script, whose arguments are in buffers
	released     uint64
	lastIndex    uint64        // what the replies so far wait for
	leaderSeenAt time.Duration // when it last had a leader, if it has none now
	sweepAt      time.Duration
	tasksDue     bool // the inbox rang, and its tasks have yet to run
	stopping     bool
	fault        error

	sockets     socketCount
	commitTimer commitTimer

	background sync.WaitGroup
	jobs       sync.WaitGroup // of Background, which may read the store
	inbox      struct {
		sync.Mutex
		tasks         []func()
		links         []*pumpedLink // with an event to report
		woken, closed bool
	}
}

func newLoop(opts Options) (l *loop, err error) {
	l = &loop{Clock: opts.Clock, runID: newRunID(), config: opts.Config, log: opts.Logger, conns: map[*conn]struct{}{}}
	if l.config.PeersUseTLS() {
		if l.peerTLS, err = newPeerTLSConfig(&l.config.TLS); err != nil {
			return nil, err
		}
	}
	if l.network = opts.Network; l.network != nil {
		l.poller = newBellPoller()
		return l, nil
	}
	l.network = &systemNetwork{}
	l.poller, err = newPoller()
	return l, err
}

func (l *loop) run() error {
	var sleep time.Duration
	for !l.stopping {
		l.gatherLatecomers(l.gather(&l.buffers, sleep))
		l.engine.RunTimers()
		l.resumeRunnable()
		// Busy here means that a script was dropped half done. Nobody may see its writes.
		if !l.commit() || l.engine.Busy() {
			break
		}
		l.sendAll(endOfTurn)
		sleep = l.maintain()
	}
	return l.fault
}

// gather waits up to timeout for anything to do, and runs the tasks and then the
// commands that came. It returns how many connections were ready.
func (l *loop) gather(buffers *turnBuffers, timeout time.Duration) int {
	events := l.poll(buffers, timeout)
	if l.tasksDue {
		l.tasksDue = false
		l.runTasks()
	}
	return l.serve(events, buffers.input)
}

// poll returns the events of the clients that are ready within timeout.
func (l *loop) poll(buffers *turnBuffers, timeout time.Duration) []event {
	if buffers.input == nil {
		buffers.input = make([]byte, readSize)
	}
	events, woken, err := l.poller.wait(buffers.events[:0], timeout)
	if err != nil {
		l.fail(err)
	}
	if woken {
		events, l.tasksDue = l.takeEvents(events), true
	}
	buffers.events = events
	l.engine.Tick()
	events = l.serveTunnels(events, buffers.input)
	for _, e := range events {
		e.forgetIfGone()
	}
	return events
}

// serve runs the commands that events bring, and returns how many events there were.
func (l *loop) serve(events []event, input []byte) int {
	for _, e := range events {
		if e.writable {
			e.conn.activate()
		}
		if e.failed && !e.conn.reading {
			e.conn.Kill()
		} else if e.readable && l.hasRoomInTurn() {
			e.conn.receive(input)
			e.forgetIfGone()
		}
	}
	clear(events)
	return len(events)
}

// gatherLatecomers lets the commands that arrived while the others ran share
// their sync, or their writes to subscribers. Either costs far more than looking.
func (l *loop) gatherLatecomers(served int) {
	for range maxExtraPolls {
		size, fansOut := l.state.Keyspace().EffectBytes(), len(l.active)-l.held > served
		if (size == 0 && !fansOut) || size >= maxExtraPollEffects || l.stopping {
			return
		}
		more := l.serve(l.poll(&l.buffers, 0), l.buffers.input)
		if served += more; more == 0 {
			return
		}
	}
}

func (l *loop) hasRoomInTurn() bool {
	return l.state.Keyspace().EffectBytes() < maxTurnEffects || l.engine.Busy()
}

// resumeRunnable gives one turn to each client that has input left.
func (l *loop) resumeRunnable() {
	for n := len(l.runnable); n > 0 && len(l.runnable) > 0; n-- {
		c := l.runnable[0]
		l.runnable[0], l.runnable = nil, l.runnable[1:]
		if c.resume(); !l.hasRoomInTurn() {
			return
		}
	}
}

// commit makes the turn's effects durable. It reports whether replies may go out.
func (l *loop) commit() bool {
	l.startCommitTimer()
	if l.engine.Written() {
		l.state.Claim()
	}
	if l.fault == nil {
		if err := l.step(); err != nil {
			l.fail(err)
		}
	}
	l.checkCommitTimer()
	return l.fault == nil
}

// The values of duringScript.
const (
	endOfTurn = false
	midScript = true
)

// sendAll sends what may be sent. During a script that excludes the output of
// the script's own client, and any that the script may have caused.
func (l *loop) sendAll(duringScript bool) {
	// Those that asked go first, and send their next requests while the woken are written to.
	for _, woken := range [...]bool{false, true} {
		l.active = slices.DeleteFunc(l.active, func(c *conn) bool {
			if c.woken != woken || duringScript && (c.woken || c.client.Session().Busy()) {
				return false
			}
			c.active = c.send()
			return !c.active
		})
	}
	l.held = len(l.active)
}

// maintain does the work between turns, and returns how long the loop may sleep.
func (l *loop) maintain() time.Duration {
	sleep, err := l.state.Maintain(l.Now())
	if err != nil {
		l.fail(err)
	}
	l.engine.Tick()
	if len(l.conns) > 0 {
		now := l.Elapsed()
		if now >= l.sweepAt {
			l.sweepAt = now + sweepInterval
			l.engine.Sweep()
			for c := range l.conns {
				c.sweep()
			}
		}
		sleep = min(sleep, l.sweepAt-now)
	}
	if l.tasksDue || len(l.runnable) > 0 || len(l.active) > l.held {
		return 0
	}
	return min(sleep, l.engine.NextTimer(), l.group.NextTimer())
}

// fail stops the server, without sending any reply that is still held.
func (l *loop) fail(err error) {
	l.stopping, l.fault = true, errors.Join(l.fault, err)
}

// close releases everything, once nothing accepts connections any more.
func (l *loop) close() error {
	l.stopping = true
	for c := range l.conns {
		c.close()
	}
	l.follower.Close()
	l.dumper.Close()
	l.group.Close()
	for pending := true; pending; pending = l.runTasks() {
		l.background.Wait()
		l.jobs.Wait()
	}
	return errors.Join(l.state.Close(), l.closePoller())
}
