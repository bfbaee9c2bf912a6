package command

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
	"github.com/millrace/millrace/internal/system/clock"
)

// A blockSpec says what a command that found nothing is waiting for.
type blockSpec struct {
	keys    [][]byte
	kind    keyspace.Kind // it runs again when one of the keys holds this
	timeout time.Duration // 0 is for ever

	// alsoWhenGone runs it again when a key loses that kind, so that it can fail.
	alsoWhenGone bool
	// cohort, if not empty, is shared by the commands that want the same
	// things: once one of them finds nothing, the others need not look.
	cohort []byte
	// retryAfter, unless 0, is when it may find something with no change at all.
	retryAfter time.Duration
	// timeoutReply, if not nil, replaces the null array.
	timeoutReply func(*resp.Writer)
}

// blockedOn is the part of a blockSpec that a blocked session keeps.
type blockedOn struct {
	places       []*waiter
	count        int // of places in use
	kind         keyspace.Kind
	alsoWhenGone bool
	consumers    []*stream.Consumer // that it reads as
	deadline     time.Duration
	timeoutReply func(*resp.Writer)
}

// block makes the command wait for its keys, and returns what it is to return.
// Where it cannot wait, and when its time is up, the reply is a null array.
func (c *Call) block(spec blockSpec) error {
	if c.nested() {
		c.Out.NullArray()
		return nil
	}
	e, s, b := c.engine, c.session, &c.session.wait.blocked
	if c.origin != afterWakeUp { // which keeps its place and its deadline
		b.kind, b.alsoWhenGone, b.timeoutReply = spec.kind, spec.alsoWhenGone, spec.timeoutReply
		if b.deadline = clock.Never; spec.timeout > 0 {
			b.deadline = e.elapsed + spec.timeout
		}
		for _, key := range spec.keys {
			e.joinQueue(s, key, spec.cohort)
		}
		s.startWaiting(waitingForKeys, c.Command, c.Args)
	}
	wakeAt := b.deadline
	if spec.retryAfter > 0 {
		wakeAt = min(wakeAt, e.elapsed+spec.retryAfter)
	}
	if wakeAt < clock.Never {
		e.startTimer(&s.wait.timer, wakeAt)
	}
	return errWaiting
}

// timeOut is what a session's timer does. It leaves running the command again to
// serveQueue, which knows when that is allowed.
func (s *Session) timeOut() {
	e, b := s.engine, &s.wait.blocked
	switch {
	case e.elapsed < b.deadline:
		e.markReady(b.places[0].queue.name)
		if b.deadline < clock.Never {
			e.startTimer(&s.wait.timer, b.deadline)
		}
	case e.turnIsFull() && slices.ContainsFunc(b.places[:b.count], func(w *waiter) bool { return w.queue.ready }):
		e.startTimer(&s.wait.timer, e.elapsed+1) // what came in time for it is served in the next turn
	default:
		s.unblock(nil)
	}
}

// errUnblocked is what CLIENT UNBLOCK ERROR gives.
const errUnblocked = resp.Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")

// unblock ends a Blocked session's command with err, or with nil as a timeout.
func (s *Session) unblock(err error) {
	s.finishWaiting(func(c *Call) error {
		if reply := s.wait.blocked.timeoutReply; reply != nil {
			reply(c.Out)
		} else {
			c.Out.NullArray()
		}
		return err
	})
}
