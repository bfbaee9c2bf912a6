package engine

import (
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// maxReadAheadBlocks bounds the blocks in flight that nobody waits for yet.
const maxReadAheadBlocks = 128

// A fetcher brings cold blocks into the cache in the background. All waiting for the store goes through it.
type fetcher struct {
	inFlight map[checkpoint.BlockKey]*fetch
	plan     stream.Plan // whose memory each command reuses
	values   valueFetcher
}

// A fetch is cold blocks on their way into the cache.
type fetch struct {
	keys    []checkpoint.BlockKey
	blocks  [][]byte
	bytes   int64 // as charged to the budget
	waiting []waitRef
	reviews []keyspace.Stream // whose upkeep waits
	stale   bool              // the keyspace was replaced meanwhile
}

// forget is for a keyspace that has been replaced.
func (all *fetcher) forget() {
	for _, f := range all.inFlight {
		f.stale, f.reviews = true, nil
	}
	all.inFlight = map[checkpoint.BlockKey]*fetch{}
}

// NewPlan returns an empty plan, which is valid until the next.
func (c *Call) NewPlan() *stream.Plan {
	plan := &c.Engine.waits.fetcher.plan
	*plan = stream.Plan{Needed: plan.Needed[:0], Ahead: plan.Ahead[:0]}
	return plan
}

// Prefetch starts reading the plan's blocks in the background. If the command needs any,
// it must return Prefetch's error, and is run again when they are in. A command
// waits only once: whatever it still lacks, it reads on the spot.
func (c *Call) Prefetch(plan *stream.Plan) (err error) {
	e, s, inFlight := c.Engine, c.Session, c.Engine.waits.fetcher.inFlight
	if len(plan.Needed) > 0 && c.Origin == FromClient {
		if !e.mayFetch(plan.ColdBytes) {
			s.shortfall.coldBytes = plan.ColdBytes
			s.postpone(c.Command, c.Args)
			return errWaiting
		}
		s.shortfall.coldBytes = 0
		s.startWaiting(waitingForBlocks, c.Command, c.Args)
		if e.startFetch(plan.Needed) {
			inFlight[plan.Needed[len(plan.Needed)-1]].bytes += int64(plan.ColdBytes)
			e.accounts.fetching += int64(plan.ColdBytes)
		}
		s.wait.fetches, s.wait.failed, err = 0, nil, errWaiting
		for _, key := range plan.Needed {
			if f := inFlight[key]; len(f.waiting) == 0 || f.waiting[len(f.waiting)-1] != s.waitRef() {
				f.waiting = append(f.waiting, s.waitRef())
				s.wait.fetches++
			}
		}
	}
	if n := min(len(plan.Ahead), maxReadAheadBlocks-len(inFlight)); n > 0 {
		e.startFetch(plan.Ahead[:n])
	}
	return err
}

// RereadFailed reads on the spot those of the plan's blocks that the command's fetch
// could not, so that they fail the command now, and not a reply in pieces later.
func (c *Call) RereadFailed(plan *stream.Plan) {
	for _, key := range c.Session.wait.failed {
		if slices.Contains(plan.Needed, key) {
			c.Keyspace().Cache().Load(key)
		}
	}
}

// PrefetchFor runs read, which changes nothing, and finds out by trying which block to wait for.
func (c *Call) PrefetchFor(read func()) error {
	unread, missed := errors.AsType[*stream.ReadError](c.Keyspace().Cache().WithoutWaiting(read))
	if !missed {
		return nil
	}
	plan := c.NewPlan()
	plan.Needed = append(plan.Needed, unread.Block)
	err := c.Prefetch(plan)
	if err == nil {
		read()
	}
	return err
}

// FetchForReview has a stream's upkeep looked at again once a block is in. It reports
// whether the block was not on its way already.
func (c *Call) FetchForReview(s keyspace.Stream, block checkpoint.BlockKey) (started bool) {
	started = c.Engine.startFetch([]checkpoint.BlockKey{block})
	if f := c.Engine.waits.fetcher.inFlight[block]; !slices.Contains(f.reviews, s) {
		f.reviews = append(f.reviews, s)
	}
	return started
}

// startFetch reads those of keys that are not on their way already, and reports whether there are any.
func (e *Engine) startFetch(keys []checkpoint.BlockKey) bool {
	inFlight := e.waits.fetcher.inFlight
	first := slices.IndexFunc(keys, func(key checkpoint.BlockKey) bool { return inFlight[key] == nil })
	if first < 0 {
		return false
	}
	f := &fetch{}
	for _, key := range keys[first:] {
		if inFlight[key] == nil {
			inFlight[key], f.keys = f, append(f.keys, key)
		}
	}
	archive := e.keyspace.Cache().Archive()
	e.host.Background(func() {
		for _, key := range f.keys {
			block, err := archive.ReadBlock(key)
			if err != nil {
				block = nil // The command that needs it will meet the error itself.
			}
			f.blocks = append(f.blocks, block)
		}
	}, func() { e.finishFetch(f) })
	return true
}

func (e *Engine) finishFetch(f *fetch) {
	e.accounts.fetching -= f.bytes
	cache := e.keyspace.Cache()
	var failed []checkpoint.BlockKey
	for i := 0; i < len(f.keys) && !f.stale; i++ {
		delete(e.waits.fetcher.inFlight, f.keys[i])
		if len(f.blocks[i]) > 0 {
			cache.Admit(f.keys[i], f.blocks[i])
		} else {
			failed = append(failed, f.keys[i])
		}
	}
	for _, s := range f.reviews {
		s.Review()
	}
	for _, waiter := range f.waiting {
		if waiter.over() {
			continue
		}
		w := &waiter.session.wait
		w.failed = append(w.failed, failed...)
		w.fetches--
		if w.fetches == 0 {
			waiter.session.dispatch(w.saved.args, AfterFetch)
			e.serveWaiters()
		}
	}
	cache.Evict()
}
