package command

import (
	"math"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// claimOptions are the arguments of XCLAIM, and some of XAUTOCLAIM.
type claimOptions struct {
	minIdle       int64
	deliveredAt   int64
	setCount      int64 // or negative to count the delivery
	force, justID bool
	lastID        stream.ID
}

func (o *claimOptions) parse(args [][]byte, now int64) (err error) {
	for ; len(args) > 0 && err == nil; args = args[1:] {
		switch option := args[0]; {
		case is(option, "force"):
			o.force = true
			continue
		case is(option, "justid"):
			o.justID = true
			continue
		case len(args) > 1 && is(option, "idle"):
			var idle int64
			idle, err = parseIntOr(args[1], resp.Error("ERR Invalid IDLE option argument for XCLAIM"))
			o.deliveredAt = now - idle
		case len(args) > 1 && is(option, "time"):
			o.deliveredAt, err = parseIntOr(args[1], resp.Error("ERR Invalid TIME option argument for XCLAIM"))
		case len(args) > 1 && is(option, "retrycount"):
			o.setCount, err = parseIntOr(args[1], resp.Error("ERR Invalid RETRYCOUNT option argument for XCLAIM"))
		case len(args) > 1 && is(option, "lastid"):
			o.lastID, err = parseID(args[1])
		default:
			return errorf("Unrecognized XCLAIM option '%s'", quoted(option))
		}
		args = args[1:]
	}
	if o.deliveredAt < 0 || o.deliveredAt > now {
		o.deliveredAt = now
	}
	return err
}

func (o *claimOptions) delivery(p stream.Pending) stream.Delivery {
	switch {
	case o.setCount >= 0:
		p.Count = o.setCount
	case !o.justID:
		p.Count = oneMore(p.Count)
	}
	return stream.Delivery{ID: p.ID, Count: p.Count}
}

// refuses reports whether p has no delivery left for this claim. Its owner may still
// extend the last one with JUSTID, and RETRYCOUNT may give deliveries back.
func (o *claimOptions) refuses(g keyspace.Group, p stream.Pending, claimant []byte) bool {
	switch {
	case !isSpent(g, p.Count), o.justID && p.Owner != nil && p.Owner.Name() == string(claimant):
		return false
	case o.setCount >= 0:
		return isSpent(g, o.setCount-1)
	}
	return true
}

// prepare waits for the blocks of ids, and returns the inline argument for writeClaimed.
func (o *claimOptions) prepare(c *Call, s keyspace.Stream, ids []stream.ID, sequential bool) (inline bool, err error) {
	if o.justID {
		return true, c.prefetchIDs(s, ids)
	}
	plan := c.newPlan()
	if inline, err = c.planIDs(plan, s, ids, sequential); err != nil {
		return false, err
	}
	return inline, c.prefetch(plan)
}

// load reads the blocks that claiming ids will, and lists the entries that are spent.
func (o *claimOptions) load(c *Call, s keyspace.Stream, g keyspace.Group, ids []stream.ID, inline bool) {
	scratch, cursor := &c.engine.streams, c.groupCursor(s, g)
	for _, id := range ids {
		p, pending := g.FindPending(id)
		switch {
		case !pending && o.force:
			cursor.Find(id)
		case !pending || !stillThere(s, cursor, id) || !idleEnough(p, o.minIdle, c.Now):
		case o.refuses(g, p, c.Args[3]):
			scratch.noteSpent(p)
		case inline && !o.justID:
			cursor.Find(id)
		}
	}
	c.loadDeadLetters(s, g, scratch.spent)
}

func (o *claimOptions) writeClaimed(c *Call, s keyspace.Stream, g keyspace.Group, ids []stream.ID, inline bool) {
	if o.justID {
		c.writeIDs(ids)
	} else {
		c.writeByIDs(s, g, ids, inline)
	}
}

func xclaim(c *Call) error {
	s, g, err := c.existingGroup()
	if err != nil {
		return err
	}
	o := claimOptions{deliveredAt: c.Now, setCount: -1}
	if o.minIdle, err = parseIntOr(c.Args[4], resp.Error("ERR Invalid min-idle-time argument for XCLAIM")); err != nil {
		return err
	}
	c.engine.streams.clearLists()
	ids := c.engine.streams.ids
	for _, arg := range c.Args[5:] {
		id, err := parseID(arg)
		if err != nil {
			break // the options begin
		}
		ids = append(ids, id)
	}
	c.engine.streams.ids = ids
	if err := o.parse(c.Args[5+len(ids):], c.Now); err != nil {
		return err
	}
	inline, err := o.prepare(c, s, ids, false)
	if err != nil {
		return err
	}
	o.load(c, s, g, ids, inline)
	if g.LastID().Less(o.lastID) {
		g.SetLastID(o.lastID)
	}
	o.writeClaimed(c, s, g, o.claimEach(c, s, g, ids), inline)
	c.retire(s, g, c.engine.streams.spent, c.engine.maxMoveBytes())
	c.wakeReaders(s)
	return nil
}

// claimEach returns those of ids that it claimed, in the same memory.
func (o *claimOptions) claimEach(c *Call, s keyspace.Stream, g keyspace.Group, ids []stream.ID) []stream.ID {
	consumer, cursor, claimed := c.seeConsumer(s, g, c.Args[3]), c.groupCursor(s, g), ids[:0]
	for _, id := range ids {
		p, pending := g.FindPending(id)
		switch {
		case pending && !stillThere(s, cursor, id):
			g.Settle([]stream.ID{id}, stream.DeletedPending)
			continue
		case !pending && o.force && cursor.Find(id):
			p = stream.Pending{ID: id, Count: 1}
		case !pending || !idleEnough(p, o.minIdle, c.Now) || o.refuses(g, p, c.Args[3]):
			continue
		}
		g.Assign(consumer, o.deliveredAt, []stream.Delivery{o.delivery(p)})
		claimed = append(claimed, id)
	}
	if len(claimed) > 0 {
		g.Activate(consumer, c.Now)
	}
	return claimed
}

const (
	defaultAutoClaimCount = 100
	maxAutoClaimCount     = math.MaxInt64 / 16
	// autoClaimAttempts is how many pending entries it looks at for each one wanted.
	autoClaimAttempts = 10
)

// autoClaim is one run of XAUTOCLAIM.
type autoClaim struct {
	claimOptions
	start stream.ID
	count int64
}

func (a *autoClaim) parse(args [][]byte) (err error) {
	a.setCount, a.count = -1, defaultAutoClaimCount
	if a.minIdle, err = parseIntOr(args[0], resp.Error("ERR Invalid min-idle-time argument for XAUTOCLAIM")); err != nil {
		return err
	}
	if a.start, err = parseStart(args[1]); err != nil {
		return err
	}
	for args = args[2:]; len(args) > 0; args = args[1:] {
		switch {
		case len(args) > 1 && is(args[0], "count"):
			args = args[1:]
			if a.count, err = parseInt(args[0]); err != nil || a.count < 1 || a.count > maxAutoClaimCount {
				return resp.Error("ERR COUNT must be > 0")
			}
		case is(args[0], "justid"):
			a.justID = true
		default:
			return errSyntax
		}
	}
	return nil
}

// survey collects the pending entries that the claim may get to, with the one
// after them, and returns the IDs of those that it will need to read.
func (a *autoClaim) survey(c *Call, s keyspace.Stream, g keyspace.Group) (toRead []stream.ID) {
	scratch := &c.engine.streams
	scratch.pending, scratch.ids = scratch.pending[:0], scratch.ids[:0]
	wanted, attempts := a.count, a.count*autoClaimAttempts
	for p := range g.PendingFrom(a.start, nil) {
		if scratch.pending = append(scratch.pending, p); wanted == 0 || attempts == 0 {
			break
		}
		attempts--
		idle := idleEnough(p, a.minIdle, c.Now)
		if idle {
			wanted--
		}
		if (idle && (!a.justID || a.refuses(g, p, c.Args[3]))) || !s.Vouches(p.ID) {
			scratch.ids = append(scratch.ids, p.ID)
		}
	}
	return scratch.ids
}

// decide sorts the surveyed entries into the claimed, the spent and the gone, and
// returns where the next call is to start.
func (a *autoClaim) decide(c *Call, s keyspace.Stream, g keyspace.Group) (next stream.ID) {
	scratch, cursor := &c.engine.streams, c.groupCursor(s, g)
	scratch.clearLists()
	refused := 0
	for i, p := range scratch.pending {
		switch {
		case int64(len(scratch.ids)+len(scratch.gone)+refused) == a.count || int64(i) == a.count*autoClaimAttempts:
			return p.ID
		case !stillThere(s, cursor, p.ID):
			scratch.gone = append(scratch.gone, p.ID)
		case !idleEnough(p, a.minIdle, c.Now):
		case a.refuses(g, p, c.Args[3]):
			scratch.noteSpent(p)
			refused++
		default:
			scratch.ids, scratch.deliveries = append(scratch.ids, p.ID), append(scratch.deliveries, a.delivery(p))
		}
	}
	return stream.ID{}
}

func xautoclaim(c *Call) error {
	var a autoClaim
	if err := a.parse(c.Args[4:]); err != nil {
		return err
	}
	s, g, err := c.existingGroup()
	if err != nil {
		return err
	}
	inline, err := a.prepare(c, s, a.survey(c, s, g), true)
	if err != nil {
		return err
	}
	scratch, next := &c.engine.streams, a.decide(c, s, g)
	c.loadDeadLetters(s, g, scratch.spent)
	c.Out.Array(3)
	c.writeID(next)
	a.writeClaimed(c, s, g, scratch.ids, inline)
	c.writeIDs(scratch.gone)

	consumer := c.seeConsumer(s, g, c.Args[3])
	g.Settle(scratch.gone, stream.DeletedPending)
	if len(scratch.deliveries) > 0 {
		g.Assign(consumer, c.Now, scratch.deliveries)
		g.Activate(consumer, c.Now)
	}
	c.retire(s, g, scratch.spent, c.engine.maxMoveBytes())
	return nil
}
