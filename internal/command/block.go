package command

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/keyspace"
	"github.com/millrace/millrace/internal/resp"
	"github.com/millrace/millrace/internal/stream"
)

// A blockSpec says what a command that found nothing is waiting for.
type blockSpec struct {
	keys    [][]byte
	kind    keyspace.Kind // it runs again when one of the keys holds this
	timeout time.Duration // 0 is for ever

	// alsoWhenGone runs it again when a key loses that kind, so that it can fail.
	alsoWhenGone bool
	// rivals, if not empty, is shared by the commands that want the same
	// things: once one of them finds nothing, the others need not look.
	rivals []byte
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
	rivals       []byte
	consumers    []*stream.Consumer // that it reads as
	deadline     time.Duration
	timeoutReply func(*resp.Writer)
}

// A waitQueue is the sessions blocked on one key, first come first served.
type waitQueue struct {
	name         keyName
	first, last  *waiter
	alsoWhenGone int // how many of them
	ready        bool
}

// A waiter is a session's place in one waitQueue.
type waiter struct {
	session    *Session
	queue      *waitQueue // or the last one, if it is not in use
	prev, next *waiter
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
		b.kind, b.alsoWhenGone, b.rivals = spec.kind, spec.alsoWhenGone, append(b.rivals[:0], spec.rivals...)
		b.timeoutReply = spec.timeoutReply
		if b.deadline = Never; spec.timeout > 0 {
			b.deadline = e.elapsed + spec.timeout
		}
		for _, key := range spec.keys {
			e.joinQueue(s, key)
		}
		s.startWaiting(waitingForKeys, c.Command, c.Args)
	}
	wakeAt := b.deadline
	if spec.retryAfter > 0 {
		wakeAt = min(wakeAt, e.elapsed+spec.retryAfter)
	}
	if wakeAt < Never {
		e.startTimer(&s.wait.timer, wakeAt)
	}
	return errWaiting
}

func (e *Engine) joinQueue(s *Session, key []byte) {
	b := &s.wait.blocked
	if b.count == len(b.places) {
		b.places = append(b.places, &waiter{})
	}
	w := b.places[b.count]
	q := e.queueFor(s.db, key, w.queue)
	if q.last != nil && q.last.session == s {
		return // the key is named twice
	}
	b.count++
	*w = waiter{session: s, queue: q, prev: q.last}
	if q.last == nil {
		q.first = w
	} else {
		q.last.next = w
	}
	q.last = w
	if b.alsoWhenGone {
		q.alsoWhenGone++
	}
}

// queueFor finds or makes a key's queue. A client mostly waits for the same keys
// as last time, so the queue that it left then spares a search, or a new name.
func (e *Engine) queueFor(db int, key []byte, left *waitQueue) *waitQueue {
	var name keyName
	switch {
	case left == nil || left.name.db != db || left.name.key != string(key):
		name = keyName{db, string(key)}
	case left.first != nil:
		return left
	default:
		name = left.name
	}
	q := e.waiters[name]
	if q == nil {
		q = &waitQueue{name: name}
		e.waiters[name] = q
	}
	return q
}

func (e *Engine) leaveQueues(s *Session) {
	b := &s.wait.blocked
	for _, w := range b.places[:b.count] {
		q := w.queue
		if w.prev == nil {
			q.first = w.next
		} else {
			w.prev.next = w.next
		}
		if w.next == nil {
			q.last = w.prev
		} else {
			w.next.prev = w.prev
		}
		if b.alsoWhenGone {
			q.alsoWhenGone--
		}
		if q.first == nil {
			delete(e.waiters, q.name)
		}
		*w = waiter{queue: q}
	}
	b.count = 0
	s.releaseConsumers()
}

// markReady has the key's waiters look again when the current command ends.
func (e *Engine) markReady(name keyName) {
	if len(e.waiters) == 0 {
		return
	}
	if q := e.waiters[name]; q != nil && !q.ready {
		q.ready = true
		e.ready = append(e.ready, q)
	}
}

func (e *Engine) serveWaiters() {
	if len(e.ready) == 0 || e.atomic != nil {
		return
	}
	served := 0
	for ; served < len(e.ready) && !e.turnIsFull(); served++ { // serving one key may make another ready
		e.serveQueue(e.ready[served])
	}
	e.ready = slices.Delete(e.ready, 0, served)
}

func (e *Engine) serveQueue(q *waitQueue) {
	q.ready = false
	db := e.keyspace.DB(q.name.db)
	var unlucky []byte
	for w, o := q.first, db.PeekString(q.name.key); w != nil && (o != nil || q.alsoWhenGone > 0); {
		if e.turnIsFull() {
			e.markReady(q.name)
			return
		}
		s, b := w.session, &w.session.wait.blocked
		w = w.next
		if (len(unlucky) > 0 && string(b.rivals) == string(unlucky)) || (!b.alsoWhenGone && (o == nil || o.Kind() != b.kind)) {
			continue
		}
		if s.dispatch(s.wait.saved.args, afterWakeUp); s.Blocked() {
			unlucky = b.rivals
		}
		o = db.PeekString(q.name.key)
	}
}

// timeOut is what a session's timer does.
func (s *Session) timeOut() {
	if s.engine.elapsed < s.wait.blocked.deadline {
		s.dispatch(s.wait.saved.args, afterWakeUp)
	} else {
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
