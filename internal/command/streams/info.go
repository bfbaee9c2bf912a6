package streams

import (
	"github.com/millrace/millrace/internal/command/entries"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

func xinfoSubcommands(c *entries.Call) []engine.Command {
	return []engine.Command{
		{Name: "stream", Arity: -3, Flags: engine.ReadOnly, Keys: engine.KeyAt(2, engine.KeyRO|engine.KeyAccess), Run: c.Bind(xinfoStream),
			Syntax: "key [FULL [COUNT count]]", Summary: "Describes a stream."},
		{Name: "groups", Arity: 3, Flags: engine.ReadOnly, Keys: engine.KeyAt(2, engine.KeyRO|engine.KeyAccess), Run: c.Bind(xinfoGroups),
			Syntax: "key", Summary: "Lists a stream's groups, with their exact lag."},
		{Name: "consumers", Arity: 4, Flags: engine.ReadOnly, Keys: engine.KeyAt(2, engine.KeyRO|engine.KeyAccess), Run: c.Bind(xinfoConsumers),
			Syntax: "key group", Summary: "Lists a group's consumers."},
		engine.HelpSubcommand,
	}
}

// defaultInfoCount is how many entries XINFO STREAM FULL shows of each list.
const defaultInfoCount = 10

var (
	oldestEntry = stream.Range{Last: stream.MaxID, Limit: 1}
	newestEntry = stream.Range{Last: stream.MaxID, Limit: 1, Reverse: true}
)

func xinfoStream(c *entries.Call) error {
	s, err := c.ExistingStream(c.Args[2])
	if err != nil {
		return err
	}
	count := int64(defaultInfoCount)
	switch options := c.Args[3:]; {
	case len(options) == 0:
		return writeStreamSummary(c, s)
	case !resp.Is(options[0], "full") || (len(options) != 1 && (len(options) != 3 || !resp.Is(options[1], "count"))):
		return engine.ErrSubcommandSyntax(c.Call)
	case len(options) == 3:
		if count, err = resp.IntArg(options[2]); err != nil {
			return err
		}
	}
	if count < 0 {
		count = defaultInfoCount
	}
	return writeStreamInFull(c, s, entries.LimitOf(count))
}

func writeStreamSummary(c *entries.Call, s keyspace.Stream) error {
	plan := c.NewPlan()
	s.Plan(plan, oldestEntry, stream.NoLimit, false)
	s.Plan(plan, newestEntry, stream.NoLimit, false)
	if err := c.Prefetch(plan); err != nil {
		return err
	}
	writeStreamFacts(c, s, 3)
	c.Out.Field("groups").Int(len(s.Groups()))
	c.Out.Field("first-entry")
	writeOneEntry(c, s, oldestEntry)
	c.Out.Field("last-entry")
	writeOneEntry(c, s, newestEntry)
	return nil
}

func writeOneEntry(c *entries.Call, s keyspace.Stream, r stream.Range) {
	cursor := c.Cursor(s)
	cursor.Select(r)
	if cursor.Next() {
		c.Scratch.Writer.WriteEntry(c.Out, cursor, 0)
	} else {
		c.Out.Null()
	}
}

// writeStreamFacts starts the map of either form, which has extra more fields.
func writeStreamFacts(c *entries.Call, s keyspace.Stream, extra int) {
	var first stream.ID
	if s.Len() > 0 {
		first = c.Cursor(s).IDAt(0)
	}
	out, counters, idempotency := c.Out, s.Counters(), s.Idempotency()
	blocks, pages := s.Blocks()
	out.Map(13 + extra)
	out.Field("length").Int(s.Len())
	out.Field("radix-tree-keys").Int(blocks)
	out.Field("radix-tree-nodes").Int(pages + 1)
	out.Field("last-generated-id").BulkString(counters.LastID.String())
	out.Field("max-deleted-entry-id").BulkString(counters.MaxDeletedID.String())
	out.Field("entries-added").Int64(int64(counters.EntriesAdded))
	out.Field("recorded-first-entry-id").BulkString(first.String())
	out.Field("idmp-duration").Int64(idempotency.Seconds)
	out.Field("idmp-maxsize").Int64(idempotency.MaxSize)
	out.Field("pids-tracked").Int(idempotency.Producers)
	out.Field("iids-tracked").Int(idempotency.Tracked)
	out.Field("iids-added").Int64(idempotency.Added)
	out.Field("iids-duplicates").Int64(idempotency.Duplicates)
}

// planLags adds the blocks in which the groups' cursors lie.
func planLags(plan *stream.Plan, s keyspace.Stream) {
	for _, g := range s.Groups() {
		if next, ok := g.LastID().Next(); ok {
			s.Plan(plan, stream.Only(next), stream.NoLimit, false)
		}
	}
}

func writeProgress(c *entries.Call, s keyspace.Stream, g *stream.Group) {
	lag := int64(g.Lag())
	c.Out.Field("last-delivered-id").BulkString(g.LastDelivered().String())
	c.Out.Field("entries-read").Int64(int64(s.Counters().EntriesAdded) - lag)
	c.Out.Field("lag").Int64(lag)
}

func writeStreamInFull(c *entries.Call, s keyspace.Stream, limit int) error {
	plan, entries := c.NewPlan(), stream.After(stream.ID{}, limit)
	inline := c.PlanRange(plan, s, entries, false)
	s.Plan(plan, oldestEntry, stream.NoLimit, false)
	planLags(plan, s)
	if err := c.Prefetch(plan); err != nil {
		return err
	}
	writeStreamFacts(c, s, 2)
	c.Out.Field("entries")
	c.WriteRange(s, entries, inline)
	c.Out.Field("groups").Array(len(s.Groups()))
	for _, g := range s.Groups() {
		c.Out.Map(8)
		c.Out.Field("name").BulkString(g.Name())
		writeProgress(c, s, g)
		c.Out.Field("pel-count").Int(g.PendingCount())
		c.Out.Field("nacked-count").Int(g.ReleasedCount())
		writePendingInFull(c, g, nil, min(limit, g.PendingCount()))
		c.Out.Field("consumers").Array(g.ConsumerCount())
		for _, consumer := range g.Consumers() {
			c.Out.Map(5)
			c.Out.Field("name").BulkString(consumer.Name())
			c.Out.Field("seen-time").Int64(consumer.SeenAt())
			c.Out.Field("active-time").Int64(consumer.ActiveAt())
			c.Out.Field("pel-count").Int(consumer.Pending())
			writePendingInFull(c, g, consumer, min(limit, consumer.Pending()))
		}
	}
	return nil
}

// writePendingInFull lists the first n pending entries of owner, or with a nil
// owner those of the group, each with its owner's name.
func writePendingInFull(c *entries.Call, g *stream.Group, owner *stream.Consumer, n int) {
	c.Out.Field("pending").Array(n)
	for p := range g.PendingFrom(stream.ID{}, owner) {
		n--
		if n < 0 {
			return
		}
		if owner == nil {
			c.Out.Array(4)
			c.WriteID(p.ID)
			c.Out.BulkString(ownerName(p))
		} else {
			c.Out.Array(3)
			c.WriteID(p.ID)
		}
		c.Out.Int64(p.DeliveredAt)
		c.Out.Int64(p.Count)
	}
}

func xinfoGroups(c *entries.Call) error {
	s, err := c.ExistingStream(c.Args[2])
	if err != nil {
		return err
	}
	plan := c.NewPlan()
	planLags(plan, s)
	if err := c.Prefetch(plan); err != nil {
		return err
	}
	c.Out.Array(len(s.Groups()))
	for _, g := range s.Groups() {
		c.Out.Map(6)
		c.Out.Field("name").BulkString(g.Name())
		c.Out.Field("consumers").Int(g.ConsumerCount())
		c.Out.Field("pending").Int(g.PendingCount())
		writeProgress(c, s, g)
	}
	return nil
}

func xinfoConsumers(c *entries.Call) error {
	s, err := c.ExistingStream(c.Args[2])
	if err != nil {
		return err
	}
	g := s.Group(c.Args[3])
	if !g.Exists() {
		return entries.ErrNoGroup(c.Args[2], c.Args[3])
	}
	c.Out.Array(g.ConsumerCount())
	for _, consumer := range g.Consumers() {
		inactive := int64(-1)
		if consumer.ActiveAt() >= 0 {
			inactive = max(c.Now-consumer.ActiveAt(), 0)
		}
		c.Out.Map(4)
		c.Out.Field("name").BulkString(consumer.Name())
		c.Out.Field("pending").Int(consumer.Pending())
		c.Out.Field("idle").Int64(max(c.Now-consumer.SeenAt(), 0))
		c.Out.Field("inactive").Int64(inactive)
	}
	return nil
}
