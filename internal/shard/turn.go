package shard

import (
	"cmp"
	"time"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/network/client"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/membership"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/system/clock"
	"github.com/millrace/millrace/internal/system/latency"
	"github.com/millrace/millrace/internal/system/memory"
)

const (
	// maxTurnEffects ends a turn's reading early, which bounds a log entry.
	maxTurnEffects = 8 << 20
	// overlappedTurnEffects does that on a slow disk, which can then begin on some clients' writes while the others' run.
	overlappedTurnEffects = 32 << 10
	// A turn looks this many more times for commands before it commits, unless it
	// has so many effects that the sync is the smaller cost.
	maxExtraPolls       = 4
	maxExtraPollEffects = 256 << 10
)

// turnBuffers is the memory that one turn reads into.
type turnBuffers struct {
	events []event
	left   []event // of those, which a full turn has left for the next
	input  []byte
	began  time.Duration // after the wait
}

// Run is the loop. It returns after Shutdown, or with the fault that has stopped it.
func (s *Shard) Run() error {
	var sleep time.Duration
	for !s.stopping {
		s.gatherLatecomers(s.gather(&s.buffers, sleep))
		s.engine.RunTimers()
		s.clients.resumeRunnable()
		s.commit()
		// Busy here means that a script was dropped half done. Nobody may see its writes.
		if s.fault != nil || s.engine.Busy() {
			return s.fault
		}
		s.clients.sendAll()
		sleep = s.maintain()
		s.engine.CountTurn(s.buffers.began)
	}
	s.answerLast()
	return s.fault
}

// answerLast sends the replies that wait only for this server's disk, since their writes will outlast the stop.
func (s *Shard) answerLast() {
	if node := s.state.Node(); s.fault != nil || !node.Alone() || !node.Syncing() {
		return
	}
	_ = s.state.Settle() // The commit reports its failure.
	s.commit()
	if s.fault == nil {
		s.clients.sendAll()
	}
}

// gather waits up to timeout for anything to do, and runs the tasks and then the
// commands that came. It returns how many connections were ready.
func (s *Shard) gather(buffers *turnBuffers, timeout time.Duration) int {
	s.clients.turnEffects = maxTurnEffects
	if s.state.Overlapping() {
		s.clients.turnEffects = overlappedTurnEffects
	}
	if len(buffers.left) == 0 {
		buffers.left = s.poll(buffers, timeout)
	} else {
		s.engine.Tick()
	}
	buffers.began = s.engine.Elapsed()
	if s.tasksDue {
		s.tasksDue = false
		s.inbox.runTasks()
	}
	return s.serve(buffers)
}

func (s *Shard) serve(buffers *turnBuffers) (ready int) {
	ready = len(buffers.left)
	buffers.left = s.clients.serve(buffers.left, buffers.input)
	return ready
}

// poll returns the events of the clients that are ready within timeout.
func (s *Shard) poll(buffers *turnBuffers, timeout time.Duration) []event {
	if buffers.input == nil {
		buffers.input = make([]byte, client.MaxReceive)
	}
	events, woken, err := s.clients.poller.Wait(buffers.events[:0], timeout)
	if err != nil {
		s.fail(err)
	}
	buffers.events, s.tasksDue = events, s.tasksDue || woken
	s.engine.Tick()
	return sortOut(events, buffers.input)
}

// gatherLatecomers lets the commands that arrived while the others ran share
// their sync, or their writes to subscribers. Either costs far more than looking.
func (s *Shard) gatherLatecomers(served int) {
	for range maxExtraPolls {
		size, fansOut := s.engine.Keyspace().EffectBytes(), s.clients.sendable() > served
		if (size == 0 && !fansOut) || size >= min(maxExtraPollEffects, s.clients.turnEffects) || len(s.buffers.left) > 0 || s.stopping {
			return
		}
		s.buffers.left = s.poll(&s.buffers, 0)
		more := s.serve(&s.buffers)
		if more == 0 {
			return
		}
		served += more
	}
}

// commit makes the turn's effects a log entry, and learns which replies may go out.
func (s *Shard) commit() {
	if s.fault != nil {
		return
	}
	e := s.engine
	if e.Keyspace().EffectBytes() > 0 && !e.Busy() {
		s.commitTimer.start(s.clock)
	}
	if e.Written() {
		s.state.Claim()
		if data := e.Keyspace(); data.CatalogEntry(keyspace.ShardableEntry) != nil && e.MayWrite() && !e.Sharded() {
			data.SetCatalog(keyspace.ShardableEntry, nil) // It has clients now, which shards could break.
		}
	}
	if !s.member.Idle() {
		s.requireLeadership()
	}
	var ready membership.Ready
	var err error
	e.TimeEvent(engine.EventCommit, func() { ready, err = s.member.step() })
	s.clients.ticket, s.clients.progress = ready.Ticket, client.Progress{Confirmed: ready.Confirmed, Committed: ready.Released}
	if ready.Keyspace != nil {
		e.SetKeyspace(ready.Keyspace)
	}
	if ready.Status != e.Status() {
		s.setStatus(ready.Status)
	}
	e.AccountData(s.state.UnflushedBytes())
	e.SetInTouchUntil(ready.InTouchUntil)
	e.FollowCatalog()
	e.CheckConditions()
	s.commitTimer.check(ready, s.clock)
	if err != nil {
		s.fail(err)
	} else if e.Sharded() || e.Keyspace().Sharded() {
		s.takePart(ready)
	}
}

func (s *Shard) requireLeadership() {
	if s.clients.haveOutput(engine.OnLeadership) {
		s.state.HurryLeadership()
	} else if s.clients.haveOutput(engine.OnCommit) {
		s.state.RequireLeadership()
	}
}

func (s *Shard) setStatus(next replica.Status) {
	s.engine.Tick()
	s.engine.NumberClientsFor(s.state.Node().ID())
	s.engine.SetStatus(next)
	s.clients.reroute()
}

// maintain does the work between turns, and returns how long the loop may sleep.
func (s *Shard) maintain() (sleep time.Duration) {
	var err error
	s.state.LeaveToOthers(s.engine.Memory.Others(memory.Data))
	s.engine.TimeEvent(engine.EventCheckpoint, func() { sleep, err = s.state.Maintain(s.clock.Now()) })
	if err != nil {
		s.fail(err)
	}
	if s.archiver.Step() {
		sleep = 0
	}
	s.engine.Tick()
	sleep = min(sleep, s.clients.sweepIfDue())
	s.engine.AccountData(s.state.UnflushedBytes())
	s.clients.relieveMemory()
	if s.tasksDue || len(s.clients.runnable) > 0 || s.clients.sendable() > 0 {
		return 0
	}
	return min(sleep, s.engine.NextTimer(), s.member.NextTimer())
}

// A commitTimer times one log entry at a time, from its proposal to its commit.
// That is every entry while they go one by one, and otherwise a sample.
type commitTimer struct {
	times   latency.Histogram
	since   time.Duration
	index   uint64 // 0 until the entry is proposed
	running bool
}

func (t *commitTimer) start(now clock.Clock) {
	if !t.running {
		t.running, t.since, t.index = true, now.Elapsed(), 0
	}
}

func (t *commitTimer) check(ready membership.Ready, now clock.Clock) {
	if !t.running {
		return
	}
	t.index = cmp.Or(t.index, ready.Ticket)
	switch {
	case ready.Status.Role != replica.Leader:
		t.running = false
	case ready.Released >= t.index:
		t.running = false
		t.times.Observe(now.Elapsed() - t.since)
	}
}
