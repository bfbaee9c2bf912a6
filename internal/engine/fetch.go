package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
	"github.com/millrace/millrace/internal/system/process"
)

// maxReadAheadBlocks bounds the blocks in flight that nobody waits for yet.
const maxReadAheadBlocks = 128

// A fetcher brings cold blocks and values into memory in the background. All waiting for the store
// goes through it. A command waits only once: whatever it still lacks, it reads on the spot.
type fetcher struct {
	blocks       map[checkpoint.BlockKey]*fetch
	values       map[*keyspace.Fetch]*fetch
	plan         stream.Plan // whose memory each command reuses
	foresight    foresight
	readingAhead bool
}

// A fetch is some cold blocks, or some cold values, on the way into memory.
type fetch struct {
	keys   []checkpoint.BlockKey
	blocks [][]byte
	parts  [][]checkpoint.Part // nil unless the plan was sparse
	values []*keyspace.Fetch

	bytes   int64 // as charged to the budget
	waiting []waitRef
	reviews []keyspace.Stream // whose upkeep waits
	stale   bool              // the keyspace was replaced meanwhile
}

// forget is for a keyspace that has been replaced.
func (all *fetcher) forget() {
	for _, f := range all.blocks {
		f.stale, f.reviews = true, nil
	}
	all.blocks, all.values = map[checkpoint.BlockKey]*fetch{}, map[*keyspace.Fetch]*fetch{}
}

// NewPlan returns an empty plan, which is valid until the next.
func (c *Call) NewPlan() *stream.Plan {
	plan := &c.Engine.waits.fetcher.plan
	*plan = stream.Plan{Needed: plan.Needed[:0], Ahead: plan.Ahead[:0]}
	return plan
}

// Prefetch starts reading the plan's blocks in the background. If the command needs any,
// it must return Prefetch's error, and is run again when they are in.
func (c *Call) Prefetch(plan *stream.Plan) (err error) {
	e := c.Engine
	switch {
	case c.Origin == FromClient:
		if err = c.awaitFetches(plan); err != nil && c.Session.wait.reason == waitingPostponed {
			return err // Memory is short.
		}
	case plan.Sparse && c.Nested():
		e.keyspace.Cache().LoadOutlined(plan.Needed[0])
	}
	if n := min(len(plan.Ahead), maxReadAheadBlocks-len(e.waits.fetcher.blocks)); n > 0 {
		e.fetchBlocks(plan.Ahead[:n], 0, false)
	}
	return err
}

// awaitFetches makes the command wait for the plan's needed blocks and for the values, if
// there are any. It returns what the command is to return.
func (c *Call) awaitFetches(plan *stream.Plan, values ...*keyspace.Fetch) error {
	if len(plan.Needed) == 0 && len(values) == 0 {
		return nil
	}
	e, all, f := c.Engine, &c.Engine.waits.fetcher, new(fetch)
	for _, value := range values {
		if all.values[value] == nil {
			f.values, f.bytes = append(f.values, value), f.bytes+int64(e.fetchBytes(value))
		}
	}
	if !c.waitToFetch(plan.ColdBytes + int(f.bytes)) {
		for _, value := range f.values {
			value.Cancel()
		}
		return errWaiting
	}
	e.fetchBlocks(plan.Needed, plan.ColdBytes, plan.Sparse)
	for _, key := range plan.Needed {
		all.blocks[key].addWaiter(c.Session)
	}
	for _, value := range values {
		all.values[value] = cmp.Or(all.values[value], f)
		all.values[value].addWaiter(c.Session)
	}
	if len(f.values) > 0 {
		e.startFetch(f)
	}
	return errWaiting
}

// fetchBytes is what the fetch of a value is charged.
func (e *Engine) fetchBytes(value *keyspace.Fetch) int {
	switch {
	case value.MaxBytes() > 0:
		return value.MaxBytes()
	case value.HasParts(): // Its size is unknown, so no other command's fits beside it.
		return e.maxFetchBytes()/2 + 1
	default:
		return SmallBytes
	}
}

// waitToFetch begins the command's wait, and reports whether it may fetch so many bytes. If not, it is postponed.
func (c *Call) waitToFetch(coldBytes int) bool {
	s := c.Session
	if !c.Engine.mayFetch(coldBytes) {
		s.shortfall.coldBytes = coldBytes
		s.postpone(c.Command, c.Args)
		return false
	}
	s.startWaiting(waitingForStore, c.Command, c.Args)
	s.shortfall.coldBytes, s.wait.fetches, s.wait.failed = 0, 0, nil
	return true
}

func (f *fetch) addWaiter(s *Session) {
	if len(f.waiting) == 0 || f.waiting[len(f.waiting)-1] != s.waitRef() {
		f.waiting = append(f.waiting, s.waitRef())
		s.wait.fetches++
	}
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
	started = c.Engine.fetchBlocks([]checkpoint.BlockKey{block}, 0, false)
	if f := c.Engine.waits.fetcher.blocks[block]; !slices.Contains(f.reviews, s) {
		f.reviews = append(f.reviews, s)
	}
	return started
}

// fetchBlocks reads those of keys that are not on their way already, and reports whether there are any.
func (e *Engine) fetchBlocks(keys []checkpoint.BlockKey, bytes int, sparse bool) bool {
	inFlight := e.waits.fetcher.blocks
	first := slices.IndexFunc(keys, func(key checkpoint.BlockKey) bool { return inFlight[key] == nil })
	if first < 0 {
		return false
	}
	f := &fetch{bytes: int64(bytes)}
	for _, key := range keys[first:] {
		if inFlight[key] == nil {
			inFlight[key], f.keys = f, append(f.keys, key)
		}
	}
	if sparse {
		f.parts = make([][]checkpoint.Part, len(f.keys))
	}
	e.startFetch(f)
	return true
}

func (e *Engine) startFetch(f *fetch) {
	e.accounts.fetching += f.bytes
	store := e.keyspace.Cache().Store()
	e.host.Background(func() {
		for _, value := range f.values {
			value.Run()
		}
		for i, key := range f.keys {
			if i > 0 {
				process.Yield() // or the loop and its clients may wait for the whole batch
			}
			var block []byte
			var err error
			if f.parts == nil {
				block, err = store.ReadBlock(key)
			} else {
				block, f.parts[i], err = store.LocateBlock(key)
			}
			if err != nil {
				block = nil // The command that needs it will meet the error itself.
			}
			f.blocks = append(f.blocks, block)
		}
	}, func() { e.finishFetch(f) })
}

func (e *Engine) finishFetch(f *fetch) {
	e.accounts.fetching -= f.bytes
	for _, value := range f.values {
		delete(e.waits.fetcher.values, value)
		value.Admit()
	}
	cache := e.keyspace.Cache()
	var failed []checkpoint.BlockKey
	for i := 0; i < len(f.keys) && !f.stale; i++ {
		delete(e.waits.fetcher.blocks, f.keys[i])
		if f.parts != nil {
			cache.AdmitParts(f.keys[i], f.blocks[i], f.parts[i])
		}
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

// readAhead starts reading the values and chunks that consumers are heading for.
func (e *Engine) readAhead() {
	all := &e.waits.fetcher
	if all.readingAhead {
		return
	}
	if ahead := e.keyspace.TakeReadAhead(); ahead != nil {
		all.readingAhead = true
		e.host.Background(ahead.Run, func() {
			all.readingAhead = false
			ahead.Admit()
		})
	}
}
