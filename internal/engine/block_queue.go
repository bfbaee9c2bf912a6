package engine

// maxIdleQueues is how many empty queues may wait for Sweep, beyond one for each that is in use.
const maxIdleQueues = 16 << 10

// waitQueues has a queue for each key that is waited for. An empty one stays for a while,
// since a client mostly waits for the same keys again.
type waitQueues struct {
	byName map[keyName]*waitQueue
	inUse  int
	ready  []*waitQueue // whose key has changed since it was last served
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

// A cohort is the waiters in one queue that have the same BlockSpec.Cohort.
type cohort struct {
	name       string
	waiters    int
	emptyRound uint64 // the last round in which one of them found nothing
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
		q.dropped = q.length == 0
		if q.dropped {
			delete(all.byName, name)
		}
	}
}

func (all *waitQueues) join(s *Session, key, cohort []byte) {
	b := &s.wait.blocked
	if b.count == len(b.places) {
		b.places = append(b.places, &waiter{})
	}
	w := b.places[b.count]
	q := all.open(s.DB, key, w.queue)
	if q.last != nil && q.last.session == s {
		return // the key is named twice
	}
	b.count++
	*w = waiter{session: s, queue: q, cohort: q.joinCohort(cohort), prev: q.last}
	q.length++
	if q.length == 1 {
		all.inUse++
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
	c := q.cohorts[string(name)]
	if c == nil {
		c = &cohort{name: string(name)}
		if q.cohorts == nil {
			q.cohorts = map[string]*cohort{}
		}
		q.cohorts[c.name] = c
	}
	c.waiters++
	return c
}

func (q *waitQueue) leaveCohort(c *cohort) {
	if c == nil {
		return
	}
	c.waiters--
	if c.waiters == 0 {
		delete(q.cohorts, c.name)
	}
}

func (all *waitQueues) leave(s *Session) {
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
		q.length--
		if q.length == 0 {
			all.inUse--
		}
		*w = waiter{queue: q}
	}
	b.count = 0
}

// markReady has the key's waiters look again when the current command ends.
func (all *waitQueues) markReady(name keyName) {
	if q := all.find(name); q != nil && !q.ready {
		q.ready = true
		all.ready = append(all.ready, q)
	}
}

// releaseHeld follows the end of a pause or a handover.
func (all *waitQueues) releaseHeld() {
	for _, q := range all.held {
		q.held = false
		all.markReady(q.name)
	}
	all.held = nil
}
