package streams

import (
	"math"

	"github.com/millrace/millrace/internal/command/entries"
	"github.com/millrace/millrace/internal/command/queue"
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
		case resp.Is(option, "force"):
			o.force = true
			continue
		case resp.Is(option, "justid"):
			o.justID = true
			continue
		case len(args) > 1 && resp.Is(option, "idle"):
			var idle int64
			idle, err = resp.IntArgOr(args[1], resp.Error("ERR Invalid IDLE option argument for XCLAIM"))
			o.deliveredAt = now - idle
		case len(args) > 1 && resp.Is(option, "time"):
			o.deliveredAt, err = resp.IntArgOr(args[1], resp.Error("ERR Invalid TIME option argument for XCLAIM"))
		case len(args) > 1 && resp.Is(option, "retrycount"):
			o.setCount, err = resp.IntArgOr(args[1], resp.Error("ERR Invalid RETRYCOUNT option argument for XCLAIM"))
		case len(args) > 1 && resp.Is(option, "lastid"):
			o.lastID, err = entries.ParseID(args[1])
		default:
			return resp.Errorf("Unrecognized XCLAIM option '%s'", resp.Quoted(option))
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
	case !queue.IsSpent(g, p.Count), o.justID && p.Owner != nil && p.Owner.Name() == string(claimant):
		return false
	case o.setCount >= 0:
		return queue.IsSpent(g, o.setCount-1)
	}
	return true
}

// checkOrder refuses a claim that would take or skip entries out of turn.
func (o *claimOptions) checkOrder(g keyspace.Group, ids []stream.ID) error {
	switch {
	case g.HasOrdering() && g.LastID().Less(o.lastID):
		return queue.ErrBreaksOrder("LASTID")
	case o.force:
		return checkForce(g, ids)
	}
	return nil
}

// checkForce refuses to make entries pending out of turn.
func checkForce(g keyspace.Group, ids []stream.ID) error {
	for i := 0; i < len(ids) && g.IsOrdered(); i++ {
		if _, pending := g.FindPending(ids[i]); !pending {
			return queue.ErrBreaksOrder("FORCE")
		}
	}
	return nil
}

// allowance returns how many entries RATE lets the claim take. JUSTID delivers none.
func (o *claimOptions) allowance(g keyspace.Group, now int64) int {
	if o.justID {
		return stream.NoLimit
	}
	return g.Allowance(now)
}

// conclude notes that a consumer has claimed n entries.
func (o *claimOptions) conclude(g keyspace.Group, consumer *stream.Consumer, now int64, n int) {
	if n > 0 {
		g.Activate(consumer, now)
	}
	if !o.justID {
		g.Spend(now, n)
	}
}

// prepare waits for the blocks of ids, and returns the inline argument for writeClaimed.
func (o *claimOptions) prepare(c *entries.Call, s keyspace.Stream, ids []stream.ID, sequential bool) (inline bool, err error) {
	if o.justID {
		return true, c.PrefetchIDs(s, ids)
	}
	plan := c.NewPlan()
	if inline, err = c.PlanIDs(plan, s, ids, sequential); err != nil {
		return false, err
	}
	return inline, c.Prefetch(plan)
}

// load reads the blocks that claiming ids will, and lists the entries that are spent.
func (o *claimOptions) load(c *entries.Call, s keyspace.Stream, g keyspace.Group, ids []stream.ID, inline bool) {
	scratch, cursor := &c.Scratch, c.GroupCursor(s, g)
	for _, id := range ids {
		p, pending := g.FindPending(id)
		switch {
		case !pending && o.force:
			cursor.Find(id)
		case !pending || !entries.StillThere(s, cursor, id) || !idleEnough(p, o.minIdle, c.Now):
		case o.refuses(g, p, c.Args[3]):
			queue.NoteSpent(scratch, p)
		case inline && !o.justID:
			cursor.Find(id)
		}
	}
	queue.LoadDeadLetters(c, s, g, scratch.Spent)
}

func (o *claimOptions) writeClaimed(c *entries.Call, s keyspace.Stream, g keyspace.Group, ids []stream.ID, inline bool) {
	if o.justID {
		c.WriteIDs(ids)
	} else {
		c.WriteByIDs(s, g, ids, inline)
	}
}

func xclaim(c *entries.Call) error {
	s, g, err := c.ExistingGroup()
	if err != nil {
		return err
	}
	o := claimOptions{deliveredAt: c.Now, setCount: -1}
	o.minIdle, err = resp.IntArgOr(c.Args[4], resp.Error("ERR Invalid min-idle-time argument for XCLAIM"))
	if err != nil {
		return err
	}
	c.Scratch.ClearLists()
	ids := c.Scratch.IDs
	for _, arg := range c.Args[5:] {
		id, err := entries.ParseID(arg)
		if err != nil {
			break // the options begin
		}
		ids = append(ids, id)
	}
	c.Scratch.IDs = ids
	if err := o.parse(c.Args[5+len(ids):], c.Now); err != nil {
		return err
	}
	if err := o.checkOrder(g, ids); err != nil {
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
	queue.Retire(c, s, g, c.Scratch.Spent, c.MaxMoveBytes())
	c.Wake(s.Object)
	return nil
}

// claimEach returns those of ids that it claimed, in the same memory.
func (o *claimOptions) claimEach(c *entries.Call, s keyspace.Stream, g keyspace.Group, ids []stream.ID) []stream.ID {
	consumer, cursor, claimed := seeConsumer(c, s, g, c.Args[3]), c.GroupCursor(s, g), ids[:0]
	allowance := o.allowance(g, c.Now)
	for _, id := range ids {
		p, pending := g.FindPending(id)
		switch {
		case len(claimed) == allowance: // RATE allows no more
			continue
		case pending && !entries.StillThere(s, cursor, id):
			g.Settle([]stream.ID{id}, stream.DeletedPending)
			continue
		case !pending && o.force && !g.IsOrdered() && cursor.Find(id):
			p = stream.Pending{ID: id, Count: 1}
		case !pending || !idleEnough(p, o.minIdle, c.Now) || o.refuses(g, p, c.Args[3]):
			continue
		}
		g.Assign(consumer, o.deliveredAt, []stream.Delivery{o.delivery(p)})
		claimed = append(claimed, id)
	}
	o.conclude(g, consumer, c.Now, len(claimed))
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
	a.minIdle, err = resp.IntArgOr(args[0], resp.Error("ERR Invalid min-idle-time argument for XAUTOCLAIM"))
	if err != nil {
		return err
	}
	a.start, err = entries.ParseStart(args[1])
	if err != nil {
		return err
	}
	for args = args[2:]; len(args) > 0; args = args[1:] {
		switch {
		case len(args) > 1 && resp.Is(args[0], "count"):
			args = args[1:]
			a.count, err = resp.IntArg(args[0])
			if err != nil || a.count < 1 || a.count > maxAutoClaimCount {
				return resp.Error("ERR COUNT must be > 0")
			}
		case resp.Is(args[0], "justid"):
			a.justID = true
		default:
			return resp.ErrSyntax
		}
	}
	return nil
}

// survey collects the pending entries that the claim may get to, with the one
// after them, and returns the IDs of those that it will need to read.
func (a *autoClaim) survey(c *entries.Call, s keyspace.Stream, g keyspace.Group) (toRead []stream.ID) {
	scratch := &c.Scratch
	scratch.Pending, scratch.IDs = scratch.Pending[:0], scratch.IDs[:0]
	wanted, attempts := a.count, a.count*autoClaimAttempts
	for p := range g.PendingFrom(a.start, nil) {
		scratch.Pending = append(scratch.Pending, p)
		if wanted == 0 || attempts == 0 {
			break
		}
		attempts--
		idle := idleEnough(p, a.minIdle, c.Now)
		if idle {
			wanted--
		}
		if (idle && (!a.justID || a.refuses(g, p, c.Args[3]))) || !s.Vouches(p.ID) {
			scratch.IDs = append(scratch.IDs, p.ID)
		}
	}
	return scratch.IDs
}

// decide sorts the surveyed entries into the claimed, the spent and the gone, and
// returns where the next call is to start.
func (a *autoClaim) decide(c *entries.Call, s keyspace.Stream, g keyspace.Group) (next stream.ID) {
	scratch, cursor := &c.Scratch, c.GroupCursor(s, g)
	scratch.ClearLists()
	refused, allowance := 0, a.allowance(g, c.Now)
	for i, p := range scratch.Pending {
		switch {
		case int64(len(scratch.IDs)+len(scratch.Gone)+refused) == a.count || int64(i) == a.count*autoClaimAttempts || len(scratch.IDs) == allowance:
			return p.ID
		case !entries.StillThere(s, cursor, p.ID):
			scratch.Gone = append(scratch.Gone, p.ID)
		case !idleEnough(p, a.minIdle, c.Now):
		case a.refuses(g, p, c.Args[3]):
			queue.NoteSpent(scratch, p)
			refused++
		default:
			scratch.IDs, scratch.Deliveries = append(scratch.IDs, p.ID), append(scratch.Deliveries, a.delivery(p))
		}
	}
	return stream.ID{}
}

func xautoclaim(c *entries.Call) error {
	var a autoClaim
	if err := a.parse(c.Args[4:]); err != nil {
		return err
	}
	s, g, err := c.ExistingGroup()
	if err != nil {
		return err
	}
	inline, err := a.prepare(c, s, a.survey(c, s, g), true)
	if err != nil {
		return err
	}
	scratch, next := &c.Scratch, a.decide(c, s, g)
	queue.LoadDeadLetters(c, s, g, scratch.Spent)
	c.Out.Array(3)
	c.WriteID(next)
	a.writeClaimed(c, s, g, scratch.IDs, inline)
	c.WriteIDs(scratch.Gone)

	consumer := seeConsumer(c, s, g, c.Args[3])
	g.Settle(scratch.Gone, stream.DeletedPending)
	g.Assign(consumer, c.Now, scratch.Deliveries)
	a.conclude(g, consumer, c.Now, len(scratch.Deliveries))
	queue.Retire(c, s, g, scratch.Spent, c.MaxMoveBytes())
	return nil
}
