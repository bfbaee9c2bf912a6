package process

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The garbage that may pile up between collections: a share of the live heap,
// and at least a fixed amount.
const (
	garbagePercent  = 33
	minGarbageBytes = 24 << 20
	// minLiveBytes is the heap that Go assumes when there is less.
	minLiveBytes = 4 << 20
)

// PaceCollector sets the collector's target after each collection, for the life
// of the process. Go's default would double a large heap, which here is data
// that makes little garbage, and would collect a small one all the time.
func PaceCollector() { pace(0) }

func pace(current int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := max(garbagePercent, int(100*minGarbageBytes/max(live[0].Value.Uint64(), minLiveBytes)))
	// Setting it stops the world, so small changes are not worth it.
	if percent > current+current/8 || percent < current-current/8 {
		debug.SetGCPercent(percent)
		current = percent
	}
	runtime.AddCleanup(new(*byte), pace, current)
}

// LimitHeap has the collector work harder rather than let the heap pass so many bytes.
func LimitHeap(bytes int64) { debug.SetMemoryLimit(bytes) }

// minProcs covers the event loop, a checkpoint and the garbage collector.
const minProcs = 3

// SpareTheLoop lets that many goroutines run at once, however few the processors.
// With fewer, the loop comes back from a sync and waits for up to 10 ms until Go
// preempts one of the others. The kernel shares processors far more promptly.
func SpareTheLoop() {
	if runtime.GOMAXPROCS(0) < minProcs {
		runtime.GOMAXPROCS(minProcs)
	}
}
