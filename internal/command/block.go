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
	consumers    []*stream.Consumer // that it reads as
	deadline     time.Duration
	timeoutReply func(*resp.Writer)
}

// A waitQueue is the sessions blocked on one key, first come first served.
type waitQueue struct {
	name         keyName
	first, last  *waiter
	length       int
	alsoWhenGone int // how many of them
	rivalries    map[string]*rivalry
	servings     uint64 // times that it has been served
	ready        bool
}

// A rivalry is the waiters in one queue that have the same blockSpec.rivals.
type rivalry struct {
	name      string
	waiters   int
	unluckyIn uint64 // the last serving in which one of them found nothing
}

// A waiter is a session's place in one waitQueue.
type waiter struct {
	session    *Session
	queue      *waitQueue // or the last one, if it is not in use
	rivalry    *rivalry   // or nil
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
		b.kind, b.alsoWhenGone, b.timeoutReply = spec.kind, spec.alsoWhenGone, spec.timeoutReply
		if b.deadline = Never; spec.timeout > 0 {
			b.deadline = e.elapsed + spec.timeout
		}
		for _, key := range spec.keys {
			e.joinQueue(s, key, spec.rivals)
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

func (e *Engine) joinQueue(s *Session, key, rivals []byte) {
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
	*w = waiter{session: s, queue: q, rivalry: q.joinRivalry(rivals), prev: q.last}
	q.length++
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

func (q *waitQueue) joinRivalry(name []byte) *rivalry {
	if len(name) == 0 {
		return nil
	}
	r := q.rivalries[string(name)]
	if r == nil {
		if r = (&rivalry{name: string(name)}); q.rivalries == nil {
			q.rivalries = map[string]*rivalry{}
		}
		q.rivalries[r.name] = r
	}
	r.waiters++
	return r
}

func (q *waitQueue) leaveRivalry(r *rivalry) {
	if r == nil {
		return
	}
	if r.waiters--; r.waiters == 0 {
		delete(q.rivalries, r.name)
	}
}

// queueFor finds or makes a key's queue. A client mostly waits for the same keys
// as last time, so the queue that it left then spares a search, or a new name.
func (e *Engine) queueFor(db int, key []byte, left *waitQueue) *waitQueue {
	var name keyName
	switch {
	case left == nil || left.name.db != db || left.name.key != string(key):
		name = keyName{db, string(key)}
	case left.length > 0:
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
		q.leaveRivalry(w.rivalry)
		if q.length--; q.length == 0 {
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
	q.servings++
	unlucky := 0 // waiters whose rival found nothing: once that is all of them, a crowd is not walked
	for w, o := q.first, db.PeekString(q.name.key); w != nil && unlucky < q.length && (o != nil || q.alsoWhenGone > 0); {
		if e.turnIsFull() {
			e.markReady(q.name)
			return
		}
		s, b, r := w.session, &w.session.wait.blocked, w.rivalry
		w = w.next
		if (r != nil && r.unluckyIn == q.servings) || (!b.alsoWhenGone && (o == nil || o.Kind() != b.kind)) {
			continue
		}
		if s.dispatch(s.wait.saved.args, afterWakeUp); s.Blocked() && r != nil {
			r.unluckyIn, unlucky = q.servings, unlucky+r.waiters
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
