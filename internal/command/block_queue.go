package command

import "slices"

// maxIdleQueues is how many empty queues may wait for Sweep, beyond one for each that is in use.
const maxIdleQueues = 16 << 10

// waitQueues has a queue for each key that is waited for. An empty one stays for a while,
// since a client mostly waits for the same keys again.
type waitQueues struct {
	byName map[keyName]*waitQueue
	inUse  int
	held   []*waitQueue // ready, but with a waiter that a pause or a handover holds
}

// A waitQueue is the sessions blocked on one key, first come first served.
type waitQueue struct {
	name         keyName
	first, last  *waiter
	length       int
	alsoWhenGone int // how many of them
	cohorts      map[string]*cohort
	round        uint64 // times that it has been served
	dropped      bool   // from waitQueues
	ready, held  bool
}

// A cohort is the waiters in one queue that have the same blockSpec.rivals.
type cohort struct {
	name       string
	waiters    int
	emptyRound uint64 // the last serving in which one of them found nothing
}

// A waiter is a session's place in one waitQueue.
type waiter struct {
	session    *Session
	queue      *waitQueue // or the last one, if it is not in use
	cohort     *cohort    // or nil
	prev, next *waiter
}

// find returns nil unless somebody waits for the key.
func (all *waitQueues) find(name keyName) *waitQueue {
	if all.inUse == 0 {
		return nil
	}
	if q := all.byName[name]; q != nil && q.length > 0 {
		return q
	}
	return nil
}

// open finds or makes a key's queue, which is likely to be the one that a waiter last left.
func (all *waitQueues) open(db int, key []byte, left *waitQueue) *waitQueue {
	if left != nil && !left.dropped && left.name.db == db && left.name.key == string(key) {
		return left
	}
	q := all.byName[keyName{db, string(key)}]
	if q == nil {
		if len(all.byName) > 2*all.inUse+maxIdleQueues {
			all.dropIdle()
		}
		q = &waitQueue{name: keyName{db, string(key)}}
		all.byName[q.name] = q
	}
	return q
}

func (all *waitQueues) hold(q *waitQueue) {
	if !q.held {
		q.held = true
		all.held = append(all.held, q)
	}
}

func (all *waitQueues) dropIdle() {
	if len(all.byName) == all.inUse {
		return
	}
	for name, q := range all.byName {
		if q.dropped = q.length == 0; q.dropped {
			delete(all.byName, name)
		}
	}
}

func (e *Engine) joinQueue(s *Session, key, rivals []byte) {
	b := &s.wait.blocked
	if b.count == len(b.places) {
		b.places = append(b.places, &waiter{})
	}
	w := b.places[b.count]
	q := e.waiters.open(s.db, key, w.queue)
	if q.last != nil && q.last.session == s {
		return // the key is named twice
	}
	b.count++
	*w = waiter{session: s, queue: q, cohort: q.joinCohort(rivals), prev: q.last}
	if q.length++; q.length == 1 {
		e.waiters.inUse++
	}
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

func (q *waitQueue) joinCohort(name []byte) *cohort {
	if len(name) == 0 {
		return nil
	}
	r := q.cohorts[string(name)]
	if r == nil {
		if r = (&cohort{name: string(name)}); q.cohorts == nil {
			q.cohorts = map[string]*cohort{}
		}
		q.cohorts[r.name] = r
	}
	r.waiters++
	return r
}

func (q *waitQueue) leaveCohort(r *cohort) {
	if r == nil {
		return
	}
	if r.waiters--; r.waiters == 0 {
		delete(q.cohorts, r.name)
	}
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
		q.leaveCohort(w.cohort)
		if q.length--; q.length == 0 {
			e.waiters.inUse--
		}
		*w = waiter{queue: q}
	}
	b.count = 0
	s.releaseConsumers()
}

// markReady has the key's waiters look again when the current command ends.
func (e *Engine) markReady(name keyName) {
	if q := e.waiters.find(name); q != nil && !q.ready {
		q.ready = true
		e.ready = append(e.ready, q)
	}
}

// releaseHeldWaiters follows the end of a pause or a handover.
func (e *Engine) releaseHeldWaiters() {
	for _, q := range e.waiters.held {
		q.held = false
		e.markReady(q.name)
	}
	e.waiters.held = nil
}

func (e *Engine) serveWaiters() {
	if len(e.ready) == 0 || e.atomic != nil {
		return
	}
	e.keyspace.SuspendExpiry(!e.leading || e.pause.mode != notPaused) // looking at a key must not write either
	served := 0
	for ; served < len(e.ready) && !e.turnIsFull(); served++ { // serving one key may make another ready
		e.serveQueue(e.ready[served])
	}
	e.ready = slices.Delete(e.ready, 0, served)
}

func (e *Engine) serveQueue(q *waitQueue) {
	q.ready = false
	db := e.keyspace.DB(q.name.db)
	q.round++
	unlucky := 0 // waiters whose rival found nothing: once that is all of them, a crowd is not walked
	for w, o := q.first, db.PeekString(q.name.key); w != nil && unlucky < q.length && (o != nil || q.alsoWhenGone > 0); {
		if e.turnIsFull() {
			e.markReady(q.name)
			return
		}
		s, b, r := w.session, &w.session.wait.blocked, w.cohort
		w = w.next
		if (r != nil && r.emptyRound == q.round) || (!b.alsoWhenGone && (o == nil || o.Kind() != b.kind)) {
			continue
		}
		if e.holds(s, s.wait.command) {
			e.waiters.hold(q)
			continue
		}
		s.dispatch(s.wait.saved.args, afterWakeUp)
		if s.Blocked() && r != nil {
			r.emptyRound, unlucky = q.round, unlucky+r.waiters
		}
		o = db.PeekString(q.name.key)
	}
}
