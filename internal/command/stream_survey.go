package command

import (
	"errors"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

var surveyCommands = []Command{
	{Name: "xsurvey", Arity: -2, Flags: ReadOnly, run: xsurvey,
		Syntax: "cursor [COUNT count]", Summary: "Walks the streams as SCAN does, and tells how far behind each group is."},
}

// maxSurveyBlocks bounds the cold blocks that one XSURVEY has read, so that
// watching a server does not empty its cache.
const maxSurveyBlocks = 16

// xsurvey never reads from disk itself. It waits once for some cold blocks, as
// other reads do, and estimates whatever depends on the rest.
func xsurvey(c *Call) error {
	cursor, err := parseScanCursor(c.Args[1])
	if err != nil {
		return err
	}
	work, err := parseCountOption(c.Args[2:], 1, 100)
	if err != nil {
		return err
	}
	mark, plan, streams := c.Out.Mark(), c.newPlan(), 0
	visit := func(o *keyspace.Object) {
		if s := o.AsStream(); c.maySurvey(o) {
			c.surveyStream(s, plan)
			streams++
			work -= len(s.Stream.Groups())
		}
	}
	for more := true; more; more = cursor != 0 && work > 0 {
		cursor = c.DB.Scan(cursor, 1, visit)
		work--
	}
	if err := c.prefetch(plan); err != nil {
		return err
	}
	c.finishScan(mark, streams, cursor)
	return nil
}

// maySurvey reports whether o is a stream that the user may read.
func (c *Call) maySurvey(o *keyspace.Object) bool {
	if !o.Exists() || o.Kind() != keyspace.KindStream {
		return false
	}
	return c.session.user.Unrestricted || c.mayAlsoUse([]byte(o.Key()), acl.Reads)
}

func (c *Call) surveyStream(s keyspace.Stream, plan *stream.Plan) {
	groups := s.Stream.Groups()
	c.Out.Array(6)
	c.Out.BulkString(s.Key())
	c.Out.Int(s.Len())
	c.Out.Int64(s.Bytes())
	c.Out.Int64(int64(s.Counters().EntriesAdded))
	c.Out.Int(s.ScheduledCount())
	c.Out.Array(len(groups))
	for _, g := range groups {
		c.surveyGroup(s, g, plan)
	}
}

func (c *Call) surveyGroup(s keyspace.Stream, g *stream.Group, plan *stream.Plan) {
	var lag int
	var unread, pending stream.ID
	err := c.engine.keyspace.Cache().WithoutWaiting(func() { lag, unread = g.Backlog(c.cursor(s)) })
	cold, estimated := errors.AsType[*stream.ReadError](err)
	if estimated {
		if lag, unread = g.RoughBacklog(); len(plan.Needed) < maxSurveyBlocks {
			plan.Needed = append(plan.Needed, cold.Block)
		}
	}
	if g.PendingCount() > 0 {
		pending, _ = g.PendingBounds()
	}
	var policy stream.Enforcement
	var deadLetters int
	if g.Enforcement() != nil {
		policy = *g.Enforcement()
	}
	if policy.DeadLetter != "" {
		if dead := c.DB.PeekString(policy.DeadLetter); c.maySurvey(dead) {
			deadLetters = dead.AsStream().Len()
		}
	}
	totals := g.Totals()
	numbers := [...]int64{
		int64(g.ConsumerCount()), int64(lag), int64(g.PendingCount()),
		c.ageOf(unread, lag), c.ageOf(pending, g.PendingCount()),
		totals[stream.Delivered], totals[stream.Redelivered], totals[stream.Acknowledged],
		totals[stream.DeadLettered], totals[stream.TrimmedUnread],
		int64(deadLetters), int64(countTrue(policy.Failure != "")), int64(countTrue(g.Room() == 0)), int64(countTrue(estimated)),
	}
	c.Out.Array(2 + len(numbers))
	c.Out.BulkString(g.Name())
	c.Out.BulkString(policy.DeadLetter)
	for _, n := range numbers {
		c.Out.Int64(n)
	}
}

// ageOf returns the milliseconds since the time in the first of n IDs.
func (c *Call) ageOf(first stream.ID, n int) int64 {
	if n == 0 || first.Ms > uint64(c.Now) {
		return 0
	}
	return c.Now - int64(first.Ms)
}
