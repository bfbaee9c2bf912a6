package command

import (
	"cmp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/redis/acl"
)

// evictionBudget bounds the keys that leave the tracker in one turn of the
// server after its limit was lowered.
const evictionBudget = 1000

// A tracker knows which clients may have cached which keys. As in Redis, a key
// is its name, whatever the database.
type tracker struct {
	sessions map[*Session]struct{} // with tracking on
	readers  map[string][]int64    // by key, the IDs of sessions, sorted
	items    int                   // in all of readers
	changes  []change              // that are still to be broadcast
}

// A change is to a key, by a session or by the passing of time.
type change struct {
	key string
	by  *Session
}

// rememberReads follows a read by a session that has tracking on.
func (e *Engine) rememberReads(c *Call) {
	s, t := c.session, &c.session.tracking
	// The commands that a script runs count, and not the keys that it declares.
	if t.broadcast || t.optIn && !t.caching || t.optOut && t.caching || c.Command.Categories&acl.Scripting != 0 {
		return
	}
	for index := range c.Command.keyIndexes(c.Args) {
		key := c.Args[index]
		readers := e.tracker.readers[string(key)]
		if _, known := slices.BinarySearch(readers, s.id); known {
			continue
		}
		before := len(readers)
		if before == cap(readers) { // or a key that never changes would gather IDs for ever
			readers = slices.DeleteFunc(readers, func(id int64) bool { return e.sessions[id] == nil })
		}
		place, _ := slices.BinarySearch(readers, s.id)
		e.tracker.readers[string(key)] = slices.Insert(readers, place, s.id)
		e.tracker.items += len(readers) + 1 - before
		e.evictTracked(1)
	}
}

// evictTracked invalidates up to n keys at random, while there are too many.
func (e *Engine) evictTracked(n int) {
	limit := e.config.TrackingTableMaxKeys
	if n = min(n, len(e.tracker.readers)-limit); limit == 0 || n <= 0 {
		return
	}
	for key := range e.tracker.readers {
		e.invalidateReaders(key, nil)
		if n--; n == 0 {
			return
		}
	}
}

// invalidate tells those who may have cached the key. by may be nil.
func (e *Engine) invalidate(key string, by *Session) {
	if len(e.topics[prefixTopic].all) > 0 {
		e.tracker.changes = append(e.tracker.changes, change{key, by})
	}
	if len(e.tracker.readers) > 0 {
		e.invalidateReaders(key, by)
	}
}

func (e *Engine) invalidateReaders(key string, by *Session) {
	readers := e.tracker.readers[key]
	for _, id := range readers {
		if s := e.sessions[id]; s != nil && s.tracking.on && !s.tracking.broadcast && (s != by || !s.tracking.noLoop) {
			s.sendInvalidation([]string{key})
		}
	}
	e.tracker.items -= len(readers)
	delete(e.tracker.readers, key)
}

// invalidateAll follows a flush of any database.
func (e *Engine) invalidateAll() {
	for s := range e.tracker.sessions {
		s.sendInvalidation(nil)
	}
	e.tracker.readers, e.tracker.items = map[string][]int64{}, 0
}

// broadcastChanges sends one message for each prefix under which keys changed.
func (e *Engine) broadcastChanges() {
	if len(e.tracker.changes) == 0 || e.atomic != nil {
		return
	}
	changes := e.tracker.changes
	e.tracker.changes = nil
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.key, b.key) })
	var affected []*topic
	for _, prefix := range e.topics[prefixTopic].all {
		if len(changesUnder(changes, prefix.name)) > 0 {
			affected = append(affected, prefix)
		}
	}
	slices.SortFunc(affected, func(a, b *topic) int { return cmp.Compare(a.name, b.name) })
	var keys []string
	for _, prefix := range affected {
		under := changesUnder(changes, prefix.name)
		for _, s := range prefix.followers {
			keys = keys[:0]
			for _, c := range under {
				if c.by != s || !s.tracking.noLoop {
					keys = append(keys, c.key)
				}
			}
			if len(keys) > 0 {
				s.sendInvalidation(slices.Compact(keys))
			}
		}
	}
}

// changesUnder returns the part of the sorted changes whose keys have the prefix.
func changesUnder(changes []change, prefix string) []change {
	first, _ := slices.BinarySearchFunc(changes, prefix, func(c change, prefix string) int { return cmp.Compare(c.key, prefix) })
	end := first
	for end < len(changes) && strings.HasPrefix(changes[end].key, prefix) {
		end++
	}
	return changes[first:end]
}

// sendInvalidation names keys, or with nil all keys, to the session or to the
// one that it redirects to. In RESP2 only a subscriber can be told.
func (s *Session) sendInvalidation(keys []string) {
	e, to := s.engine, s
	if s.tracking.redirect != 0 {
		to = e.sessions[s.tracking.redirect]
	}
	if to == nil {
		s.reportBrokenRedirect()
		return
	}
	w := &e.messages.encoded
	switch w.RESP3 = to.Out.RESP3; {
	case w.RESP3:
		w.Push(2)
		w.BulkString("invalidate")
	case to.subscribed && s.tracking.redirect != 0:
		w.Push(3)
		w.Field("message").BulkString("__redis__:invalidate")
	default:
		return
	}
	if keys == nil {
		w.Null()
	} else {
		w.Strings(keys)
	}
	to.push(w.Buf)
	w.Buf = emptied(w.Buf)
}

func (s *Session) reportBrokenRedirect() {
	s.tracking.redirectBroken = true
	if w := &s.engine.messages.encoded; s.Out.RESP3 {
		w.RESP3 = true
		w.Push(2)
		w.Field("tracking-redir-broken").Int64(s.tracking.redirect)
		s.push(w.Buf)
		w.Buf = emptied(w.Buf)
	}
}
