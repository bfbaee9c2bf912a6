package queue

import (
	"github.com/millrace/millrace/internal/command/entries"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// defaultScheduledCount is how many rows XSCHEDULED gives without COUNT.
const defaultScheduledCount = 1000

func xschedule(c *entries.Call) error {
	if len(c.Args)%2 != 0 {
		return engine.ErrArity(c.Command)
	}
	due, err := parseDueTime(c.Args[2], c.Args[3], c.Now)
	if err != nil {
		return err
	}
	s, err := c.DB.Stream(c.Args[1])
	if err != nil {
		return err
	}
	if !s.Exists() {
		s = c.CreateStream(c.Args[1])
	}
	fields := &c.Scratch.Fields
	fields.Pack(c.Args[4:])
	c.WriteID(s.Schedule(due, *fields))
	c.Changed(s.Object, config.EventStream, "xschedule")
	return nil
}

func parseDueTime(keyword, arg []byte, now int64) (int64, error) {
	switch {
	case resp.Is(keyword, "in"):
		delay, err := parseDurationOption("IN", arg, 0)
		return max(now, 0) + delay, err
	case resp.Is(keyword, "at"):
		return parseLimitOption("AT", arg, stream.MaxScheduleMs, "milliseconds")
	}
	return 0, resp.Error("ERR syntax error, XSCHEDULE expects IN or AT after the key")
}

func xunschedule(c *entries.Call) error {
	s, err := c.DB.Stream(c.Args[1])
	token, invalid := entries.ParseID(c.Args[2])
	withdrawn := s.Exists() && invalid == nil && s.Unschedule(token)
	c.Out.Flag(withdrawn)
	if withdrawn {
		c.Changed(s.Object, config.EventStream, "xunschedule")
	}
	return err
}

func xscheduled(c *entries.Call) error {
	count, err := resp.ParseCountOption(c.Args[2:], 0, defaultScheduledCount)
	if err != nil {
		return err
	}
	s, err := c.DB.Stream(c.Args[1])
	c.Out.Array(2)
	if !s.Exists() {
		c.Out.Int(0)
		c.Out.Array(0)
		return err
	}
	count = min(count, s.ScheduledCount())
	c.Out.Int(s.ScheduledCount())
	c.Out.Array(count)
	fields := &c.Scratch.Fields
	for scheduled := range s.AllScheduled() {
		count--
		if count < 0 {
			break
		}
		c.Out.Array(3)
		c.WriteID(scheduled.Token)
		c.Out.Int64(scheduled.DueAt())
		scheduled.Unpack(fields)
		n, pairs := fields.Pairs()
		c.Out.Array(2 * n)
		for range n {
			c.Out.Bulk(pairs.Name())
			c.Out.Bulk(pairs.Value())
		}
	}
	return nil
}

// addScheduled is the chore that adds the entries whose time has come. It goes on
// when memory or disk is short: they were accepted, and they only change places.
func addScheduled(c *entries.Call, s keyspace.Stream) int64 {
	k, fields := c.Keyspace(), &c.Scratch.Fields
	for added, start := 0, k.EffectBytes(); s.ScheduledCount() > 0; added++ {
		next := s.NextScheduled()
		if next.DueAt() > c.Now || added == choreEntries || k.EffectBytes()-start > choreBytes {
			return next.DueAt()
		}
		next.Unpack(fields)
		if c.AddEntry(s, *fields) != nil {
			return c.Now + choreRetryMs // the stream has run out of IDs, until an XSETID
		}
		s.Unschedule(next.Token)
	}
	return stream.Never
}
