package engine

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
	"github.com/millrace/millrace/internal/system/clock"
)

// expiryBudget bounds the keys that expire in one turn of the server, beside one for
// each of its commands: long pipelines would otherwise make them faster than they go.
const expiryBudget = 1000

// trackerBudget bounds the keys that leave the tracker in one turn after its limit was lowered.
const trackerBudget = 1000

// RunTimers does the work that no client asks for: timeouts, expiry, upkeep,
// and commands that were postponed.
func (e *Engine) RunTimers() {
	e.Stats.sampleRates(e.time.elapsed)
	e.serveWaiters() // Any that a full turn has left go before the writes that came after.
	e.resumePostponed()
	e.CheckConditions()
	// Upkeep precedes the timers, so that a reader gets what fell due before it times out.
	// It follows the clients that a pause held, so that none of them is taken for silent.
	e.keepUp()
	e.serveWaiters()
	e.time.fireDue()
	e.expire()
	e.readAhead()
	e.Tracker.Evict(trackerBudget, e.Config.TrackingTableMaxKeys)
	e.broadcastChanges()
	e.serveWaiters()
}

// NextTimer returns how long RunTimers will have nothing to do, counted from the last Tick.
func (e *Engine) NextTimer() time.Duration {
	mayResume := func(s *Session) bool { return !s.mustPostpone(s.wait.command) }
	if len(e.waits.queues.ready) > 0 || e.Tracker.HasChanges() || slices.ContainsFunc(e.waits.postponed, mayResume) {
		return 0
	}
	next := min(e.time.untilNext(), e.untilUpkeep())
	if due := e.keyspace.ExpireDue(0); due != 0 {
		// The time of day may jump, so look again within a second.
		next = min(next, clock.Milliseconds(due-e.UnixTime().Milliseconds())+time.Millisecond, time.Second)
	}
	return max(next, 0)
}

// untilUpkeep returns how long the families' upkeep will have nothing to do.
func (e *Engine) untilUpkeep() time.Duration {
	_, at := e.keyspace.NextReview()
	if at == stream.Never || !e.MayWrite() || e.host.Behind() {
		return clock.Never
	}
	// The time of day may jump, so look again within a second.
	now := e.UnixTime()
	return min(clock.Milliseconds(at-now.Milliseconds())-now%time.Millisecond, time.Second)
}

func (e *Engine) keepUp() {
	if e.untilUpkeep() == clock.Never {
		return
	}
	now := e.UnixTime().Milliseconds()
	e.role.leadingSince = min(e.role.leadingSince, now) // The clock may have gone back.
	e.keyspace.BeginCommand(now, keyspace.NoTouch)
	e.keyspace.SuspendExpiry(false)
	e.time.upkeep = Call{Now: now, Config: e.Config, Engine: e}
	for _, upkeep := range e.Table.upkeep {
		upkeep(&e.time.upkeep)
	}
}

func (e *Engine) expire() {
	k, s, now := e.keyspace, &e.Stats, e.DataTime().Milliseconds()
	k.BeginCommand(now, 0)
	k.SuspendExpiry(!e.MayWrite())
	if due := k.ExpireDue(0); due != 0 && due < now {
		start, before := e.host.Elapsed(), k.Stats
		if due = k.ExpireDue(expiryBudget + int(max(s.Commands-s.commandsAtExpiry, 0))); due != 0 && due < now {
			s.Expiry.Capped++
		}
		took := e.host.Elapsed() - start
		s.Expiry.Keys += k.Stats.ExpiredKeys - before.ExpiredKeys
		s.Expiry.Fields += k.Stats.ExpiredFields - before.ExpiredFields
		s.Expiry.Elapsed += took
		e.noteLatency(EventExpiry, took)
	}
	s.commandsAtExpiry = s.Commands
}
