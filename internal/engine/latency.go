package engine

import (
	"time"

	"github.com/millrace/millrace/internal/engine/trace"
	"github.com/millrace/millrace/internal/system/latency"
)

// The events of LATENCY: what can hold up the loop.
const (
	EventCommand     = "command"
	EventFastCommand = "fast-command"
	EventExpiry      = "expire-cycle"
	EventCommit      = "commit"
	EventCheckpoint  = "checkpoint"
)

// TimeEvent runs work, and records the event if that passes latency-monitor-threshold.
func (e *Engine) TimeEvent(event string, work func()) {
	if e.Config.LatencyMonitorThreshold == 0 {
		work()
		return
	}
	start := e.host.Elapsed()
	work()
	e.noteLatency(event, e.host.Elapsed()-start)
}

func (e *Engine) noteLatency(event string, took time.Duration) {
	if threshold := e.Config.LatencyMonitorThreshold; threshold > 0 && took.Milliseconds() >= threshold {
		e.Spikes.Add(event, trace.Spike{UnixTime: e.host.Now().Unix(), Took: took})
	}
}

// timeCall accounts for the time of a call that has finished.
func (e *Engine) timeCall(c *Call, took time.Duration) {
	command, event := c.Command, EventCommand
	if command.Stats.Latency == nil {
		command.Stats.Latency = new(latency.Histogram)
	}
	command.Stats.Latency.Observe(took)
	if command.Has(SkipSlowlog) {
		return
	}
	if threshold := e.Config.SlowlogLogSlowerThan; threshold >= 0 && took.Microseconds() >= threshold {
		e.logSlow(c, took)
	}
	if took >= time.Millisecond {
		if command.Has(Fast) {
			event = EventFastCommand
		}
		e.noteLatency(event, took)
	}
}

func (e *Engine) logSlow(c *Call, took time.Duration) {
	entry := trace.SlowEntry{At: e.UnixTime(), Took: took}
	if c.Origin != InScript {
		entry.Addr, entry.ClientName = c.Session.conn.Info().Addr, c.Session.Name
	}
	e.Stats.Slow.add(took)
	c.Command.Stats.Slow.add(took)
	e.Slowlog.Add(entry, c.Command.FullName, c.Args, e.Config)
}
