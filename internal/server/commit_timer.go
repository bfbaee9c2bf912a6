package server

import (
	"time"

	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/system/latency"
)

// A commitTimer times one log entry at a time, from its proposal to its commit.
// That is every entry on a lone server, and a sample in a busy group.
type commitTimer struct {
	times   latency.Histogram
	since   time.Duration
	index   uint64 // 0 until the entry is proposed
	running bool
}

func (l *loop) startCommitTimer() {
	if t := &l.commitTimer; !t.running && l.state.Keyspace().EffectBytes() > 0 && !l.engine.Busy() {
		t.running, t.since, t.index = true, l.Elapsed(), 0
	}
}

func (l *loop) checkCommitTimer() {
	t := &l.commitTimer
	if !t.running {
		return
	}
	if t.index == 0 {
		t.index = l.lastIndex
	}
	switch {
	case l.engine.Standing().Role != replica.Leader:
		t.running = false
	case l.released >= t.index:
		t.running = false
		t.times.Observe(l.Elapsed() - t.since)
	}
}
