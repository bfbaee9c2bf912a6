package engine

import (
	"time"

	"github.com/millrace/millrace/internal/state/heap"
	"github.com/millrace/millrace/internal/system/clock"
)

// A timeline is the engine's last reading of the clock, and the timers that wait for later ones.
type timeline struct {
	elapsed time.Duration
	epoch   time.Duration // the Unix time at which elapsed was 0
	timers  heap.Heap[*timer]
	upkeep  Call // whose memory each turn reuses
}

// A timer calls fire once, between commands.
type timer struct {
	handle heap.Handle
	fire   func()
}

// start sets t to fire when elapsed reaches at, whether or not it was set.
func (l *timeline) start(t *timer, at time.Duration) { l.timers.Set(&t.handle, int64(at), t) }

func (l *timeline) stop(t *timer) { l.timers.Remove(&t.handle) }

// untilNext returns how long the first timer has left.
func (l *timeline) untilNext() time.Duration {
	if l.timers.Len() == 0 {
		return clock.Never
	}
	at, _ := l.timers.Min()
	return time.Duration(at) - l.elapsed
}

func (l *timeline) fireDue() {
	for l.untilNext() <= 0 {
		_, t := l.timers.Min()
		l.timers.Pop()
		t.fire()
	}
}

// Tick reads both clocks. Call it before running commands, if time has passed
// since the last one. In between, each command's end is the next one's start.
func (e *Engine) Tick() {
	e.time.elapsed = e.host.Elapsed()
	e.time.epoch = time.Duration(e.host.Now().UnixNano()) - e.time.elapsed
}

// Elapsed returns the last reading of the clock that never jumps.
func (e *Engine) Elapsed() time.Duration { return e.time.elapsed }

// UnixTime returns the last reading of the clock, since the Unix epoch.
func (e *Engine) UnixTime() time.Duration { return e.time.epoch + e.time.elapsed }
