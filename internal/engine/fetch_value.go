package engine

import "github.com/millrace/millrace/internal/state/keyspace"

// A valueFetcher brings cold values into memory in the background. Like a command that
// waits for blocks, one that waits for a value does so once, and reads any other on the spot.
type valueFetcher struct {
	waiting      map[*keyspace.Fetch][]waitRef
	readingAhead bool
}

// awaitValue makes the command wait for a fetch, and returns what the command is to return.
func (c *Call) awaitValue(f *keyspace.Fetch) error {
	e, s, all := c.Engine, c.Session, &c.Engine.waits.fetcher.values
	s.startWaiting(waitingForBlocks, c.Command, c.Args)
	s.wait.failed = nil
	if all.waiting == nil {
		all.waiting = map[*keyspace.Fetch][]waitRef{}
	}
	all.waiting[f] = append(all.waiting[f], s.waitRef())
	if len(all.waiting[f]) == 1 {
		e.host.Background(f.Run, func() { e.finishValueFetch(f) })
	}
	return errWaiting
}

func (e *Engine) finishValueFetch(f *keyspace.Fetch) {
	waiting := e.waits.fetcher.values.waiting[f]
	delete(e.waits.fetcher.values.waiting, f)
	f.Admit()
	for _, waiter := range waiting {
		if !waiter.over() {
			waiter.session.dispatch(waiter.session.wait.saved.args, AfterFetch)
			e.serveWaiters()
		}
	}
}

// readAhead starts reading the values and pages that consumers are heading for.
func (e *Engine) readAhead() {
	all := &e.waits.fetcher.values
	if all.readingAhead {
		return
	}
	if work := e.keyspace.TakeReadAhead(); work != nil {
		all.readingAhead = true
		e.host.Background(work, func() { all.readingAhead = false })
	}
}
