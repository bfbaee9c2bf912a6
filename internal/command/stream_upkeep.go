package command

import (
	"errors"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
	"github.com/millrace/millrace/internal/system/clock"
)

// Upkeep is the work that policies, retention and schedules ask of the server.
// It is made of chores. A chore looks at the state and the time, does a slice of
// what is due, through effects, and says when it is next due. It owes nothing to
// its last run, so a restart or a new leader just runs it again.

// Bounds that keep upkeep from delaying clients.
const (
	choreEntries   = 256       // that one chore moves
	choreBytes     = 512 << 10 // of effects, past which one chore moves no more
	turnChores     = 1024      // run in one turn of the server
	turnEffects    = 4096      // past which a turn takes on no further stream
	maxChoreMisses = 4         // after which cold blocks are read on the spot
	choreRetryMs   = 1000      // after a failure
)

// upkeep is the Engine's part of that work.
type upkeep struct {
	// listeningSince is the server's start or its election, in Unix ms. No
	// consumer could be heard before then.
	listeningSince int64
	lastNow        int64
	chores         int // run in this turn
	call           Call
}

// mayKeepUp reports whether the server may make changes of its own now.
func (e *Engine) mayKeepUp() bool {
	return e.leading && e.pause.mode == notPaused && e.atomic == nil && !e.host.Behind()
}

// untilUpkeep returns how long keepUp will have nothing to do.
func (e *Engine) untilUpkeep() time.Duration {
	_, at := e.keyspace.NextReview()
	if at == stream.Never || !e.mayKeepUp() {
		return clock.Never
	}
	// The time of day may jump, so look again within a second.
	now := e.unixTime()
	return min(clock.Milliseconds(at-now.Milliseconds())-now%time.Millisecond, time.Second)
}

// keepUp does one turn's share of the upkeep that is due.
func (e *Engine) keepUp() {
	k, u, now := e.keyspace, &e.upkeep, e.unixTime().Milliseconds()
	if _, at := k.NextReview(); at == stream.Never || !e.mayKeepUp() {
		return
	}
	k.BeginCommand(now, keyspace.NoTouch)
	k.SuspendExpiry(false)
	if now < u.lastNow-1 { // the two clocks are not read at quite the same instant
		k.ReviewAll()
	}
	u.listeningSince, u.lastNow, u.chores = min(u.listeningSince, now), now, 0
	effects, bytes := k.Stats.Effects, k.EffectBytes()
	for u.chores < turnChores && k.Stats.Effects-effects < turnEffects && k.EffectBytes()-bytes < choreBytes {
		s, at := k.NextReview()
		if at > now {
			return
		}
		if u.chores++; s.DB().PeekString(s.Key()) != nil { // unless it has just expired
			u.call = Call{DB: s.DB(), Now: now, engine: e}
			s.ReviewAt(max(u.call.review(s), now))
		}
	}
}

// review runs a stream's chores, each before those that it can make work for,
// and returns when the first is next due.
func (c *Call) review(s keyspace.Stream) int64 {
	r := review{Call: c, stream: s, next: stream.Never}
	effects := c.engine.keyspace.Stats.Effects
	if s.ScheduledCount() > 0 {
		r.run(func() int64 { return c.addScheduled(s) })
	}
	for i := range s.Groups() {
		if g := s.GroupAt(i); g.Enforcement() != nil {
			r.enforce(g)
		}
	}
	if s.Retention().Limited() {
		r.run(func() int64 { return c.retain(s) })
	}
	if u := s.Upkeep(); !r.missed || c.engine.keyspace.Stats.Effects != effects {
		u.Misses = 0
	} else if r.fetched {
		u.Misses++
	}
	return r.next
}

// A review is one run of a stream's chores.
type review struct {
	*Call
	stream          keyspace.Stream
	next            int64
	missed, fetched bool  // a chore met a cold block; that was not yet on its way
	unreadable      error // why the last chore could not read a block
}

func (r *review) enforce(g keyspace.Group) {
	policy := g.Enforcement()
	if policy.ConsumerTTL > 0 {
		r.run(func() int64 { return r.removeSilent(r.stream, g) })
	}
	if policy.DeadLetter != "" {
		if r.run(func() int64 { return r.deadLetterDue(r.stream, g) }); r.unreadable != nil {
			r.noteDeadLetterFailure(r.stream, g, errCannotRead(r.unreadable))
		}
	}
	r.run(func() int64 { return r.wakeForDue(r.stream, g) })
}

// run runs a chore, which stops at the first cold block that it needs. The
// stream is then reviewed again once that is in.
func (r *review) run(chore func() (next int64)) {
	e, next := r.engine, int64(stream.Never)
	e.upkeep.chores++
	r.unreadable = nil
	var err error
	if work := func() { next = chore() }; r.stream.Upkeep().Misses < maxChoreMisses {
		err = e.keyspace.Cache().WithoutWaiting(work)
	} else {
		err = stream.Guard(work) // the cache cannot hold all that it needs at once
	}
	if err != nil {
		if unread, _ := errors.AsType[*stream.ReadError](err); errors.Is(err, stream.ErrCold) {
			r.fetch(unread.Block)
			return
		}
		e.log.Error("cannot read stream entries; run millrace check", "key", r.stream.Key(), "error", err)
		next, r.unreadable = r.Now+choreRetryMs, err
	}
	r.next = min(r.next, next)
}

func (r *review) fetch(block checkpoint.BlockKey) {
	e := r.engine
	r.missed, r.fetched = true, r.fetched || e.fetches[block] == nil
	e.startFetch([]checkpoint.BlockKey{block})
	if f := e.fetches[block]; !slices.Contains(f.reviews, r.stream) {
		f.reviews = append(f.reviews, r.stream)
	}
}

// again is what a chore returns when it has more to do at once.
func (c *Call) again() int64 { return c.Now }

// wakeForDue is the chore that has blocked readers look again when the group has
// something for them that no command announced.
func (c *Call) wakeForDue(s keyspace.Stream, g keyspace.Group) int64 {
	if g.Enforcement().MaxPending > 0 && g.Room() > 0 && g.LastID().Less(s.Counters().LastID) {
		c.wakeReaders(s)
	}
	if !g.Redelivers() {
		return stream.Never
	}
	if due := g.NextDue(stream.ForRedelivery, c.Now); due > c.Now {
		return due
	}
	if c.engine.waiters.find(keyName{c.DB.Index(), s.Key()}) != nil {
		// A woken reader cannot wait for blocks, so its first ones are fetched here.
		const warmed = 16
		cursor := c.groupCursor(s, g)
		for _, d := range c.listDue(g, stream.ForRedelivery, warmed) {
			cursor.Find(d.ID)
		}
		c.wakeReaders(s)
	}
	return stream.Never // until a read takes some
}

// listDue returns the first due entries, in memory that the next command reuses.
func (c *Call) listDue(g keyspace.Group, order stream.Order, limit int) []stream.Delivery {
	scratch := &c.engine.streams
	scratch.deliveries = scratch.deliveries[:0]
	for p := range g.Due(order, c.Now, &scratch.byAge) {
		if scratch.deliveries = append(scratch.deliveries, stream.Delivery{ID: p.ID, Count: p.Count}); len(scratch.deliveries) == limit {
			break
		}
	}
	return scratch.deliveries
}
