package engine

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
	"github.com/millrace/millrace/internal/system/clock"
)

// A BlockSpec says what a command that found nothing is waiting for.
type BlockSpec struct {
	Keys    [][]byte
	Kind    keyspace.Kind // it runs again when one of the keys holds this
	Timeout time.Duration // 0 is for ever

	// AlsoWhenGone runs it again when a key loses that kind, so that it can fail.
	AlsoWhenGone bool
	// Cohort, if not empty, is shared by the commands that want the same
	// things: once one of them finds nothing, the others need not look.
	Cohort []byte
	// RetryAfter, unless 0, is when it may find something with no change at all.
	RetryAfter time.Duration
	// Until, if not nil, ends the wait as a timeout does. It must hold whoever leads.
	Until func() bool
	// TimeoutReply, if not nil, replaces the null array.
	TimeoutReply func(*resp.Writer)
}

// blockedOn is the part of a BlockSpec that a blocked session keeps.
type blockedOn struct {
	places       []*waiter
	count        int // of places in use
	kind         keyspace.Kind
	alsoWhenGone bool
	consumers    []*stream.Consumer // that it reads as
	deadline     time.Duration
	timeoutReply func(*resp.Writer)
}

// A condition is a blocked command's BlockSpec.Until.
type condition struct {
	waitRef
	holds func() bool
}

// Block makes the command wait, and returns what it is to return. Where it cannot
// wait, and when its time is up, the reply is a null array.
func (c *Call) Block(spec BlockSpec) error {
	if c.Nested() {
		c.Out.NullArray()
		return nil
	}
	e, s, b := c.Engine, c.Session, &c.Session.wait.blocked
	s.releaseConsumers()
	if c.Origin != AfterWakeUp { // A command that runs again keeps its place and its deadline.
		b.kind, b.alsoWhenGone, b.timeoutReply, b.deadline = spec.Kind, spec.AlsoWhenGone, spec.TimeoutReply, clock.Never
		if spec.Timeout > 0 {
			b.deadline = e.time.elapsed + spec.Timeout
		}
		for _, key := range spec.Keys {
			e.waits.queues.join(s, key, spec.Cohort)
		}
		s.startWaiting(waitingForKeys, c.Command, c.Args)
	}
	if spec.Until != nil {
		e.waits.conditions = append(e.waits.conditions, condition{s.waitRef(), spec.Until})
	}
	wakeAt := b.deadline
	if spec.RetryAfter > 0 {
		wakeAt = min(wakeAt, e.time.elapsed+spec.RetryAfter)
	}
	if wakeAt < clock.Never {
		e.time.start(&s.wait.timer, wakeAt)
	}
	return errWaiting
}

// BlockAs keeps a consumer from being taken for silent while the command is blocked.
func (c *Call) BlockAs(consumer *stream.Consumer) {
	consumer.Block()
	c.Session.wait.blocked.consumers = append(c.Session.wait.blocked.consumers, consumer)
}

func (s *Session) releaseConsumers() {
	b := &s.wait.blocked
	for i, consumer := range b.consumers {
		consumer.Unblock(s.engine.UnixTime().Milliseconds())
		b.consumers[i] = nil
	}
	b.consumers = b.consumers[:0]
}

// RewriteArg changes an argument of a blocked command, for when it runs again.
func (c *Call) RewriteArg(index int, arg []byte) { c.Session.wait.saved.args[index] = arg }

// Wake has the commands that are blocked on a key look again, once this one has ended.
func (c *Call) Wake(o *keyspace.Object) { c.Engine.waits.queues.markReady(nameOf(o)) }

// HasWaiters reports whether any command is blocked on a key.
func (c *Call) HasWaiters(o *keyspace.Object) bool {
	return c.Engine.waits.queues.find(nameOf(o)) != nil
}

// timeOut is what a session's timer does. It leaves running the command again to
// serveQueue, which knows when that is allowed.
func (s *Session) timeOut() {
	e, b := s.engine, &s.wait.blocked
	switch {
	case e.time.elapsed < b.deadline:
		e.waits.queues.markReady(b.places[0].queue.name)
		if b.deadline < clock.Never {
			e.time.start(&s.wait.timer, b.deadline)
		}
	case e.turnIsFull() && slices.ContainsFunc(b.places[:b.count], func(w *waiter) bool { return w.queue.ready }):
		e.time.start(&s.wait.timer, e.time.elapsed+1) // What came in time for it is served in the next turn.
	default:
		s.Unblock(nil)
	}
}

// Unblock ends a Blocked session's command with err, or with nil as a timeout.
func (s *Session) Unblock(err error) {
	mark := s.Out.Mark()
	if reply := s.wait.blocked.timeoutReply; reply != nil {
		reply(&s.Out)
	} else {
		s.Out.NullArray()
	}
	s.finishWaiting(mark, err)
}

// CheckConditions ends the waits whose BlockSpec.Until has come true.
func (e *Engine) CheckConditions() {
	e.waits.conditions = slices.DeleteFunc(e.waits.conditions, func(c condition) bool {
		if s := c.session; !c.over() && c.holds() {
			// The condition holds whoever leads, so the reply need not wait for another commit.
			s.usedData = s.usedData && s.Binding() != Free
			s.Unblock(nil)
		}
		return c.over()
	})
}

// serveWaiters is small enough to be inlined, since mostly nobody is ready.
func (e *Engine) serveWaiters() {
	if len(e.waits.queues.ready) > 0 {
		e.serveReady()
	}
}

func (e *Engine) serveReady() {
	if e.Busy() {
		return
	}
	e.keyspace.SuspendExpiry(!e.MayWrite()) // Looking at a key must not write either.
	all, served := &e.waits.queues, 0
	for ; served < len(all.ready) && !e.turnIsFull(); served++ { // Serving one key may make another ready.
		e.serveQueue(all.ready[served])
	}
	all.ready = slices.Delete(all.ready, 0, served)
}

func (e *Engine) serveQueue(q *waitQueue) {
	q.ready = false
	q.round++
	db := e.keyspace.DB(q.name.db)
	skipped := 0 // This counts the cohorts that have found nothing, so that a crowd is not walked.
	for w, o := q.first, db.PeekString(q.name.key); w != nil && skipped < q.length && (o != nil || q.alsoWhenGone > 0); {
		if e.turnIsFull() {
			e.waits.queues.markReady(q.name)
			return
		}
		s, b, cohort := w.session, &w.session.wait.blocked, w.cohort
		w = w.next
		if (cohort != nil && cohort.emptyRound == q.round) || (!b.alsoWhenGone && (o == nil || o.Kind() != b.kind)) {
			continue
		}
		if s.isHeld(s.wait.command) {
			e.waits.queues.hold(q)
			continue
		}
		s.dispatch(s.wait.saved.args, AfterWakeUp)
		if s.Blocked() && cohort != nil {
			cohort.emptyRound, skipped = q.round, skipped+cohort.waiters
		}
		o = db.PeekString(q.name.key)
	}
}
