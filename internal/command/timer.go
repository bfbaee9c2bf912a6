package command

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/state/heap"
	"github.com/millrace/millrace/internal/system/clock"
)

// expiryBudget bounds the keys that expire in one turn of the server, beside one for
// each of its commands: long pipelines would otherwise make them faster than they go.
const expiryBudget = 1000

// A timer calls fire once, between commands.
type timer struct {
	handle heap.Handle
	fire   func()
}

// Tick reads both clocks. Call it before running commands, if time has passed
// since the last one. In between, each command's end is the next one's start.
func (e *Engine) Tick() {
	e.elapsed = e.host.Elapsed()
	e.epoch = time.Duration(e.host.Now().UnixNano()) - e.elapsed
}

// unixTime returns the last reading of the clock, since the Unix epoch.
func (e *Engine) unixTime() time.Duration { return e.epoch + e.elapsed }

// startTimer sets t to fire when e.elapsed reaches at, whether or not it was set.
func (e *Engine) startTimer(t *timer, at time.Duration) { e.timers.Set(&t.handle, int64(at), t) }

func (e *Engine) stopTimer(t *timer) { e.timers.Remove(&t.handle) }

// RunTimers does the work that no client asks for: timeouts, expiry, upkeep,
// and commands that were postponed.
func (e *Engine) RunTimers() {
	e.stats.commandRate.sample(e.elapsed, e.stats.commands)
	e.serveWaiters() // any that a full turn left, before the writes that came after
	e.resumePostponed()
	e.EndCopyWaits()
	// Before the timers: a reader gets what fell due before it times out, and the
	// clients that a pause held are heard before anyone is taken for silent.
	e.keepUp()
	e.serveWaiters()
	for e.timers.Len() > 0 {
		at, t := e.timers.Min()
		if time.Duration(at) > e.elapsed {
			break
		}
		e.timers.Pop()
		t.fire()
	}
	e.keyspace.BeginCommand(e.unixTime().Milliseconds(), 0)
	e.keyspace.SuspendExpiry(!e.leading || e.pause.mode != notPaused)
	e.keyspace.ExpireDue(expiryBudget + int(max(e.stats.commands-e.commandsAtExpiry, 0)))
	e.commandsAtExpiry = e.stats.commands
	e.evictTracked(evictionBudget)
	e.broadcastChanges()
	e.serveWaiters()
}

// NextTimer returns how long RunTimers will have nothing to do, counted from
// the last Tick.
func (e *Engine) NextTimer() time.Duration {
	next := e.untilUpkeep()
	if len(e.ready) > 0 || len(e.tracker.changes) > 0 { // by the leader's effects
		return 0
	}
	if slices.ContainsFunc(e.postponed, func(s *Session) bool { return !e.mustPostpone(s, s.wait.command) }) {
		return 0
	}
	if e.timers.Len() > 0 {
		at, _ := e.timers.Min()
		next = min(next, time.Duration(at)-e.elapsed)
	}
	if due := e.keyspace.ExpireDue(0); due != 0 {
		// The time of day may jump, so look again within a second.
		next = min(next, clock.Milliseconds(due-e.unixTime().Milliseconds())+time.Millisecond, time.Second)
	}
	return max(next, 0)
}
