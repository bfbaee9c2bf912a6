package command

import (
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// changed is how a command tells everyone who cares that it changed or deleted
// a key: watchers, blocked clients, and subscribers to the keyspace event.
func (c *Call) changed(o *keyspace.Object, class config.Events, event string) {
	c.engine.changed(keyName{o.DB().Index(), o.Key()}, class, event)
}

// announce only publishes the keyspace event, for a change that does not break
// a WATCH in Redis.
func (c *Call) announce(o *keyspace.Object, class config.Events, event string) {
	c.engine.announce(keyName{o.DB().Index(), o.Key()}, class, event)
}

// delete removes a key, with the event that DEL gives.
func (c *Call) delete(o *keyspace.Object) {
	o.Delete()
	c.changed(o, config.EventGeneric, "del")
}

func (e *Engine) changed(name keyName, class config.Events, event string) {
	e.touched(name)
	e.announce(name, class, event)
}

// touched is changed without the event.
func (e *Engine) touched(name keyName) { e.touchedBy(name, e.current) }

// touchedBy takes nil for a change that no client asked for.
func (e *Engine) touchedBy(name keyName, by *Session) {
	e.invalidate(name.key, by)
	e.breakWatches(name)
	e.markReady(name)
}

// touchedAll precedes FLUSHDB, and both precedes and follows SWAPDB: it treats
// each key that the database holds as changed.
func (e *Engine) touchedAll(db *keyspace.DB) {
	for name := range e.watchers {
		if name.db == db.Index() && db.PeekString(name.key) != nil {
			e.breakWatches(name)
		}
	}
	for name := range e.waiters.byName {
		if name.db == db.Index() {
			e.markReady(name)
		}
	}
}

// touchedEverything is for data that is replaced as a whole, and not by a command.
func (e *Engine) touchedEverything() {
	for name := range e.watchers {
		e.breakWatches(name)
	}
	for name := range e.waiters.byName {
		e.markReady(name)
	}
	e.invalidateAll()
}

// listenTo has the engine hear of the changes that no command of its own makes.
func (e *Engine) listenTo(ks *keyspace.Keyspace) {
	ks.Observe(e.observe)
	ks.ObserveReplay(keyspace.ReplayObserver{
		Key:      func(db int, key string) { e.touchedBy(keyName{db, key}, nil) },
		Database: e.touchedEverything,
	})
}

// announce publishes a keyspace event.
func (e *Engine) announce(name keyName, class config.Events, event string) {
	if e.config.NotifyKeyspaceEvents.Publishes(class) {
		e.publishEvent(name, event)
	}
}

// observe is the keyspace's Observer.
func (e *Engine) observe(db int, key string, class config.Events, event string) {
	if class != config.EventKeyMiss && class != config.EventNew {
		e.touchedBy(keyName{db, key}, nil)
	}
	e.announce(keyName{db, key}, class, event)
}
