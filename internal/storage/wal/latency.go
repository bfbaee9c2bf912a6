package wal

import (
	"sync"
	"time"

	"github.com/millrace/millrace/internal/system/latency"
)

// syncTimer times the syncs of the log's owner and of its background worker.
type syncTimer struct {
	mu    sync.Mutex
	times latency.Histogram
}

func (t *syncTimer) observeSince(start time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.times.Observe(time.Since(start))
}

// SyncLatency returns how long the syncs since Open took.
func (l *Log) SyncLatency() latency.Histogram {
	l.syncTimer.mu.Lock()
	defer l.syncTimer.mu.Unlock()
	return l.syncTimer.times
}
