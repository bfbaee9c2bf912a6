package engine

import (
	"slices"

	"github.com/millrace/millrace/internal/redis/resp"
)

func watch(c *Call) error {
	e, s, t := c.Engine, c.Session, &c.Session.transaction
	if t.open {
		return resp.Error("ERR WATCH inside MULTI is not allowed")
	}
	t.watched = slices.Grow(t.watched, len(c.Args)-1)
	for _, key := range c.Args[1:] {
		c.DB.Peek(key) // a key that has already expired must not break the watch
		name := keyName{s.DB, string(key)}
		if w := e.watchers[name]; !w.has(s) {
			e.watchers[name] = w.with(s)
			t.watched = append(t.watched, name)
		}
	}
	c.Out.OK()
	return nil
}

func unwatch(c *Call) error {
	c.Session.stopWatching()
	c.Out.OK()
	return nil
}

func (s *Session) stopWatching() {
	e, t := s.engine, &s.transaction
	for _, name := range t.watched {
		if w := e.watchers[name].without(s); w.one == nil && len(w.others) == 0 {
			delete(e.watchers, name)
		} else {
			e.watchers[name] = w
		}
	}
	t.watched, t.broken = nil, false
}

func (e *Engine) breakWatches(name keyName) {
	if len(e.watchers) == 0 {
		return
	}
	w := e.watchers[name]
	if w.one != nil {
		w.one.transaction.broken = true
	}
	for s := range w.others {
		s.transaction.broken = true
	}
}

// watchers are the sessions that watch a key. Mostly there is one, which needs no map.
type watchers struct {
	one    *Session // may be nil though there are others
	others map[*Session]bool
}

func (w watchers) has(s *Session) bool { return w.one == s || w.others[s] }

func (w watchers) with(s *Session) watchers {
	switch {
	case w.one == nil:
		w.one = s
	case w.others == nil:
		w.others = map[*Session]bool{s: true}
	default:
		w.others[s] = true
	}
	return w
}

func (w watchers) without(s *Session) watchers {
	delete(w.others, s)
	if w.one == s {
		w.one = nil
	}
	return w
}
