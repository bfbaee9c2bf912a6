package process

import "runtime"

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
