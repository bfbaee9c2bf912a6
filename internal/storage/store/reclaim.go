package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/internal/storage/files"
)

const (
	sweepInterval = time.Second
	// After a sweep the reclaimer rests this many times as long as it took.
	restFactor  = 10
	longestRest = time.Minute
	// idleRest is added while the store does not change, since a node may have many.
	idleRest = 10 * time.Second
	// Sweeps that promise little rewrite no more table bytes a second than this.
	sweepBytesPerSecond = 256 << 10
	// A sweep is worth its price if one part in this many is thought to be dead.
	worthwhileShare = 8
	// sweepGrace is how long a stop lets a sweep run. Pebble 2.1 panics if a manual compaction
	// is cancelled in the instant in which it is picked, so only a slow or stuck one is.
	sweepGrace = 2 * time.Second
)

// A reclaimer gives back the space of deleted data. Pebble does so only as a
// side effect of further writes, so the reclaimer sweeps: it compacts a region
// that has had deletions down to the last level. A sweep rewrites tables but
// not blob files, so for blocks it costs a tiny share of what it can free.
type reclaimer struct {
	store           *Store
	records, blocks region
	urgent          atomic.Bool

	applied chan struct{} // gets a token with each batch
	stopped chan struct{}
	cancel  context.CancelFunc // of a sweep
	running sync.WaitGroup
}

type region struct {
	keys    span
	dirty   atomic.Bool
	sweptAt time.Time
}

func startReclaimer(s *Store) *reclaimer {
	// In a failed store, a sweep could wait behind a compaction that Pebble retries without end.
	ctx, cancel := context.WithCancel(s.health.broken)
	r := &reclaimer{store: s, applied: make(chan struct{}, 1), stopped: make(chan struct{}), cancel: cancel}
	r.records.keys, r.records.sweptAt = prefixSpan(metadataPrefix, recordPrefix), time.Now()
	r.blocks.keys, r.blocks.sweptAt = prefixSpan(piecePrefix, piecePrefix), time.Now()
	// The last process may have stopped between a deletion and its sweep.
	used := s.Stats().Files > 0
	r.noteDeletions(used, used)
	r.running.Go(func() { r.run(ctx) })
	return r
}

func (r *reclaimer) noteDeletions(records, blocks bool) {
	if records {
		r.records.dirty.Store(true)
	}
	if blocks {
		r.blocks.dirty.Store(true)
	}
	select {
	case r.applied <- struct{}{}:
	default:
	}
}

// SetDiskLow tells the store whether any space is worth a compaction.
func (s *Store) SetDiskLow(low bool) { s.reclaimer.urgent.Store(low) }

func (r *reclaimer) stop() {
	close(r.stopped)
	impatience := time.AfterFunc(sweepGrace, r.cancel)
	r.running.Wait()
	impatience.Stop()
	r.cancel()
}

func (r *reclaimer) run(ctx context.Context) {
	for rest := sweepInterval; ; {
		select {
		case <-r.stopped:
			return
		case <-time.After(rest):
		}
		began, before := time.Now(), r.store.Stats()
		garbage := r.store.measure().Table.Garbage
		dead := garbage.PointDeletionsBytesEstimate + garbage.RangeDeletionsBytesEstimate
		r.sweepIfDue(ctx, &r.blocks, dead)
		r.sweepIfDue(ctx, &r.records, dead)
		rest = min(max(sweepInterval, restFactor*time.Since(began)), longestRest)
		if r.store.Stats() == before && !r.blocks.dirty.Load() && !r.records.dirty.Load() {
			select {
			case <-r.stopped:
			case <-r.applied:
			case <-time.After(idleRest):
			}
		}
	}
}

func (r *reclaimer) sweepIfDue(ctx context.Context, region *region, deadBytes uint64) {
	if ctx.Err() != nil || !region.dirty.Load() || r.store.health.damaged.Load() || !r.due(region, deadBytes) {
		return
	}
	region.dirty.Store(false)
	if err := r.store.db.Compact(ctx, region.keys.start, region.keys.end, false); err != nil {
		region.dirty.Store(true) // health has logged it
	}
	region.sweptAt = time.Now()
	r.store.measure()
}

func (r *reclaimer) due(region *region, deadBytes uint64) bool {
	levels, err := r.store.db.SSTables(pebble.WithKeyRangeFilter(region.keys.start, region.keys.end))
	if err != nil {
		return false
	}
	var price uint64
	for _, tables := range levels {
		for _, table := range tables {
			price += table.Size
		}
	}
	if free, known := files.FreeBytes(r.store.fs, r.store.dir); known && price > deadBytes+free/2 {
		return false // the new tables would fill the disk before the old ones went
	}
	allowance := uint64(time.Since(region.sweptAt).Seconds() * sweepBytesPerSecond)
	return r.urgent.Load() || price <= allowance || deadBytes >= price/worthwhileShare
}
