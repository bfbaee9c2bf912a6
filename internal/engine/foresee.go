package engine

import (
	"iter"
	"slices"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

const (
	// maxForeseenValues bounds the values that one transaction or script waits for.
	maxForeseenValues = 1024
	// maxPipelineValues bounds those that are read for a pipeline, since whoever needs one waits for them all.
	maxPipelineValues = 32
)

// A foresight is the cold data that a transaction or script is likely to read. Neither can wait
// once it has begun, so it waits for this beforehand, and reads anything else on the spot.
type foresight struct {
	plan       stream.Plan
	values     []*keyspace.Fetch
	valueBytes int
}

func (e *Engine) newForesight() *foresight {
	f := &e.waits.fetcher.foresight
	*f = foresight{plan: stream.Plan{Needed: f.plan.Needed[:0]}}
	return f
}

// PrefetchKeys is Prefetch for a script that is about to run: it waits for the values of its declared keys.
func (c *Call) PrefetchKeys() error {
	if !c.mayForesee() || c.Keyspace().ColdKeys() == 0 {
		return nil
	}
	f := c.Engine.newForesight()
	f.addKeys(c, c.Command, c.Args)
	return f.await(c)
}

// prefetchQueued is Prefetch for a transaction. It goes by the data as it is before the first command.
func (c *Call) prefetchQueued(queue []queuedCommand) error {
	if !c.mayForesee() {
		return nil
	}
	e := c.Engine
	f, inner := e.newForesight(), &e.atomic.inner
	for i := 0; i < len(queue) && queue[i].command.Name != "select"; i++ {
		switch command, args := queue[i].command, queue[i].args; {
		case command.Foresee != nil:
			*inner = *c
			inner.Command, inner.Args, inner.Origin = command, args, InTransaction
			command.Foresee(inner, &f.plan)
		case e.keyspace.ColdKeys() > 0:
			f.addKeys(c, command, args)
		}
	}
	return f.await(c)
}

// await lets go of the values, which a fetch will fill.
func (f *foresight) await(c *Call) error {
	values := f.values
	f.values = nil
	return c.awaitFetches(&f.plan, values...)
}

// mayForesee is false under MONITOR, which shows a command on its first run, and so would show these out of order.
func (c *Call) mayForesee() bool { return c.Origin == FromClient && len(c.Engine.monitors) == 0 }

// addKeys adds the cold values of a command's keys, as far as they may be fetched at once.
func (f *foresight) addKeys(c *Call, command *Command, args [][]byte) {
	for key := range keysToLoad(command, args) {
		if f.valueBytes >= c.Engine.maxFetchBytes() || len(f.values) == maxForeseenValues {
			return
		}
		if value := c.DB.Foresee(key); value != nil && !slices.Contains(f.values, value) {
			f.values, f.valueBytes = append(f.values, value), f.valueBytes+c.Engine.fetchBytes(value)
		}
	}
}

// keysToLoad yields the keys whose values a command is likely to read.
func keysToLoad(command *Command, args [][]byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if command.Has(ReadOnly) && command.Has(Fast) && command.Categories&acl.Keyspace != 0 {
			return // The likes of EXISTS and TTL read no value.
		}
		for i, flags := range command.KeyIndexes(args) {
			reads := flags&(KeyOW|KeyRM|KeyNotKey) == 0 || flags&KeyAccess != 0
			if reads && !yield(args[i]) {
				return
			}
		}
	}
}

// WaitsForStore reports whether the session's command waits for cold data.
func (s *Session) WaitsForStore() bool { return s.wait.reason == waitingForStore }

// PrefetchPipeline starts reading the cold values of the requests behind one that WaitsForStore,
// so that they do not each wait in turn. It keeps none of the requests.
func (s *Session) PrefetchPipeline(requests iter.Seq[[][]byte]) {
	e, f := s.engine, new(fetch)
	if e.keyspace.ColdKeys() == 0 {
		return
	}
	var command *Command
	for args := range requests {
		var err error
		command, err = s.table.Resolve(args, command)
		if err != nil || command.Name == "select" || !s.addAhead(f, command, args) {
			break
		}
	}
	if len(f.values) > 0 {
		e.startFetch(f)
	}
}

// addAhead adds a command's cold values to f, and reports whether they all fit. Nobody
// waits for them yet, so they leave half of the room to the values that are needed now.
func (s *Session) addAhead(f *fetch, command *Command, args [][]byte) bool {
	e, inFlight := s.engine, s.engine.waits.fetcher.values
	for key := range keysToLoad(command, args) {
		value := s.Keys().Foresee(key)
		if value == nil || inFlight[value] != nil {
			continue
		}
		bytes := f.bytes + int64(e.fetchBytes(value))
		if len(f.values) == maxPipelineValues || e.accounts.fetching+bytes > int64(e.maxFetchBytes()/2) {
			value.Cancel()
			return false
		}
		inFlight[value], f.values, f.bytes = f, append(f.values, value), bytes
	}
	return true
}
