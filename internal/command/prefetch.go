package command

import (
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// maxReadAheadBlocks bounds the blocks in flight that nobody waits for yet.
const maxReadAheadBlocks = 128

// A fetch is cold blocks on their way into the cache.
type fetch struct {
	keys    []checkpoint.BlockKey
	blocks  [][]byte
	waiting []fetchWaiter
	reviews []keyspace.Stream // whose upkeep waits
	stale   bool              // the keyspace was replaced meanwhile
}

type fetchWaiter struct {
	session *Session
	serial  uint64
}

// newPlan returns an empty plan, valid until the next.
func (c *Call) newPlan() *stream.Plan {
	plan := &c.engine.streams.plan
	*plan = stream.Plan{Needed: plan.Needed[:0], Ahead: plan.Ahead[:0]}
	return plan
}

// prefetch starts reading the plan's blocks in the background. If the command
// needs any, it returns errWaiting, and runs the command again when they are in.
// A command waits only once: whatever it still lacks, it reads on the spot.
func (c *Call) prefetch(plan *stream.Plan) error {
	e, s := c.engine, c.session
	wait := len(plan.Needed) > 0 && c.origin == fromClient
	if wait {
		s.startWaiting(waitingForBlocks, c.Command, c.Args)
		e.startFetch(plan.Needed)
		s.wait.fetches, s.wait.failed = 0, nil
		me := fetchWaiter{s, s.wait.serial}
		for _, key := range plan.Needed {
			if f := e.fetches[key]; len(f.waiting) == 0 || f.waiting[len(f.waiting)-1] != me {
				f.waiting = append(f.waiting, me)
				s.wait.fetches++
			}
		}
	}
	if n := min(len(plan.Ahead), maxReadAheadBlocks-len(e.fetches)); n > 0 {
		e.startFetch(plan.Ahead[:n])
	}
	if wait {
		return errWaiting
	}
	return nil
}

// rereadFailed reads on the spot those of the plan's blocks that its fetch could not.
func (c *Call) rereadFailed(plan *stream.Plan) {
	for _, key := range c.session.wait.failed {
		if slices.Contains(plan.Needed, key) {
			c.engine.keyspace.Cache().Load(key)
		}
	}
}

// prefetchFor runs read, which changes nothing, and finds out by trying which
// block to wait for.
func (c *Call) prefetchFor(read func()) error {
	unread, missed := errors.AsType[*stream.ReadError](c.engine.keyspace.Cache().WithoutWaiting(read))
	if !missed {
		return nil
	}
	plan := c.newPlan()
	plan.Needed = append(plan.Needed, unread.Block)
	err := c.prefetch(plan)
	if err == nil {
		read()
	}
	return err
}

// startFetch reads those of keys that are not on their way already.
func (e *Engine) startFetch(keys []checkpoint.BlockKey) {
	first := slices.IndexFunc(keys, func(key checkpoint.BlockKey) bool { return e.fetches[key] == nil })
	if first < 0 {
		return
	}
	f := &fetch{}
	for _, key := range keys[first:] {
		if e.fetches[key] == nil {
			e.fetches[key] = f
			f.keys = append(f.keys, key)
		}
	}
	archive := e.keyspace.Cache().Archive()
	e.host.Background(func() {
		for _, key := range f.keys {
			block, err := archive.ReadBlock(key)
			if err != nil {
				block = nil // the command that needs it will meet the error itself
			}
			f.blocks = append(f.blocks, block)
		}
	}, func() { e.finishFetch(f) })
}

func (e *Engine) finishFetch(f *fetch) {
	cache := e.keyspace.Cache()
	var failed []checkpoint.BlockKey
	for i, key := range f.keys {
		if f.stale {
			break
		}
		delete(e.fetches, key)
		if len(f.blocks[i]) > 0 {
			cache.Admit(key, f.blocks[i])
		} else {
			failed = append(failed, key)
		}
	}
	for _, s := range f.reviews {
		s.Review()
	}
	for _, waiter := range f.waiting {
		w := &waiter.session.wait
		if w.serial != waiter.serial {
			continue
		}
		w.failed = append(w.failed, failed...)
		w.fetches--
		if w.fetches == 0 {
			waiter.session.dispatch(w.saved.args, afterFetch)
			e.serveWaiters()
		}
	}
	cache.Evict()
}
