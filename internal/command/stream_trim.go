package command

import (
	"slices"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// defaultTrimLimit bounds an approximate trim without LIMIT, as in Redis.
const defaultTrimLimit = 10000

type trimStrategy uint8

const (
	noTrim trimStrategy = iota
	byLength
	byID
)

// A referenceMode says what deleting an entry means for the groups that need it.
type referenceMode uint8

const (
	unsetReferences referenceMode = iota // acts as keepReferences
	keepReferences
	deleteReferences
	onlyAcknowledged
)

// parse takes arg if it names a mode and none is set yet.
func (m *referenceMode) parse(arg []byte) bool {
	switch {
	case *m != unsetReferences:
		return false
	case is(arg, "keepref"):
		*m = keepReferences
	case is(arg, "delref"):
		*m = deleteReferences
	case is(arg, "acked"):
		*m = onlyAcknowledged
	}
	return *m != unsetReferences
}

// trimOptions are the arguments that XADD and XTRIM share.
type trimOptions struct {
	strategy              trimStrategy
	references            referenceMode
	approximate, hasLimit bool
	replayed              bool // Redis has made the threshold exact
	maxLen, limit         int64
	minID                 stream.ID
}

// parseOption returns how many arguments the first option takes, or 0 if there is none.
func (o *trimOptions) parseOption(args [][]byte) (used int, err error) {
	switch {
	case len(args) > 1 && is(args[0], "maxlen"):
		return o.parseThreshold(byLength, args)
	case len(args) > 1 && is(args[0], "minid"):
		return o.parseThreshold(byID, args)
	case len(args) > 1 && is(args[0], "limit"):
		o.hasLimit = true
		if o.limit, err = parseInt(args[1]); o.limit < 0 {
			err = resp.Error("ERR The LIMIT argument must be >= 0.")
		}
		return 2, err
	case o.references.parse(args[0]):
		return 1, nil
	}
	return 0, nil
}

func (o *trimOptions) parseThreshold(strategy trimStrategy, args [][]byte) (used int, err error) {
	if o.strategy != noTrim {
		return 0, resp.Error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")
	}
	o.strategy, used = strategy, 2
	if len(args) > 2 && (string(args[1]) == "~" || string(args[1]) == "=") {
		o.approximate, used = args[1][0] == '~', 3
	}
	if strategy == byID {
		o.minID, err = parseID(args[used-1])
	} else if o.maxLen, err = parseInt(args[used-1]); o.maxLen < 0 {
		err = resp.Error("ERR The MAXLEN argument must be >= 0.")
	}
	return used, err
}

func (o *trimOptions) check(required bool) error {
	switch {
	case o.replayed:
		o.approximate, o.limit = false, 0
	case o.limit != 0 && o.strategy == noTrim:
		return resp.Error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case required && o.strategy == noTrim:
		return resp.Error("ERR syntax error, XTRIM must be called with a trimming strategy")
	case o.hasLimit && !o.approximate:
		return resp.Error("ERR syntax error, LIMIT cannot be used without the special ~ option")
	case o.approximate && !o.hasLimit:
		o.limit = defaultTrimLimit
	}
	return nil
}

func (o *trimOptions) mindsGroups() bool { return o.references > keepReferences }

// needsEntries reports whether the trim takes more than the stream's index.
func (o *trimOptions) needsEntries() bool {
	return o.strategy != noTrim && (o.mindsGroups() || (o.strategy == byID && !o.approximate))
}

// plan lists the blocks that the trim will look into, as far as can be told without reading any.
func (o *trimOptions) plan(c *Call, s keyspace.Stream) *stream.Plan {
	plan, n, upTo := c.newPlan(), limitOf(o.limit), stream.MaxID
	if o.strategy == byID {
		s.Plan(plan, stream.Only(o.minID), c.maxInlineBytes(), false)
		upTo = o.minID
	} else {
		n = int(min(int64(n), int64(s.Len())+1-o.maxLen)) // XADD has yet to add its entry
	}
	if !o.mindsGroups() || len(s.Groups()) == 0 || n <= 0 {
		return plan
	}
	s.Plan(plan, stream.After(stream.ID{}, 1), c.maxInlineBytes(), true)
	sparing := o.references == onlyAcknowledged
	if sparing {
		upTo = upTo.Min(lowestCursor(s))
	}
	for t := range s.Stretches(stream.ID{}, upTo) {
		reads, goes := !t.Vouched || t.Live >= n, t.Live
		if sparing {
			reads, goes = !t.AllPending() && !goesWhole(t, n, upTo), max(t.Live-t.Pending, 0)
		}
		if reads {
			s.Plan(plan, t.IDs, c.maxInlineBytes(), false)
		}
		if n -= goes; n <= 0 {
			break
		}
	}
	return plan
}

func lowestCursor(s keyspace.Stream) stream.ID {
	lowest := stream.MaxID
	for _, g := range s.Groups() {
		lowest = lowest.Min(g.LastID())
	}
	return lowest
}

// A cut is what a trim removes. Deciding on it reads blocks, and making it does not
// depend on any. Its lists are in memory that the next command reuses.
type cut struct {
	oldest     int
	spares     bool        // no group needs any of its entries
	references []stream.ID // to take off the pending lists

	scattered []stream.Victim // that lie between entries that stay
	blockEnds []int           // divides those by block
	incoming  stream.ID       // unless zero, the entry that XADD adds goes too
}

// decide changes nothing. incoming, unless zero, is an entry that is added before the cut is made.
func (o *trimOptions) decide(c *Call, s keyspace.Stream, incoming stream.ID) cut {
	upTo := stream.MaxID
	if o.strategy == byID {
		last, ok := o.minID.Prev()
		if !ok {
			return cut{}
		}
		upTo = last
	}
	excess := s.Len()
	if o.strategy == byID && o.needsEntries() {
		excess = s.CountUpTo(upTo)
	}
	if incoming != (stream.ID{}) && !upTo.Less(incoming) {
		excess++
	}
	if o.strategy == byLength {
		excess -= int(min(o.maxLen, int64(excess)))
	}
	if o.approximate && !o.mindsGroups() {
		excess = s.WholeBlocks(excess, upTo)
	}
	excess = min(excess, limitOf(o.limit))
	switch {
	case excess > 0 && o.references == onlyAcknowledged:
		return c.cutAcknowledged(s, excess, upTo, incoming)
	case excess > 0 && o.references == deleteReferences:
		return c.cutWithReferences(s, excess, incoming)
	}
	return cut{oldest: excess}
}

// trim makes a cut for XADD or XTRIM, and returns how many entries went.
func (c *Call) trim(s keyspace.Stream, decided *cut) int {
	before := s.Len()
	c.makeCut(s, decided)
	if s.Len() < before {
		c.changed(s.Object, config.EventStream, "xtrim")
	}
	return before - s.Len()
}

func (c *Call) makeCut(s keyspace.Stream, decided *cut) {
	if decided.spares {
		s.Trim(decided.oldest)
	} else if decided.oldest > 0 {
		s.TrimCounting(decided.oldest)
	}
	if len(decided.references) > 0 {
		s.DropReferences(decided.references)
	}
	from := 0
	for _, end := range decided.blockEnds {
		s.DeleteEntries(decided.scattered[from:end])
		from = end
	}
	if decided.incoming != (stream.ID{}) {
		cursor := c.cursor(s)
		cursor.Find(decided.incoming) // it is new, and so in memory
		s.DeleteEntry(cursor.Position(), len(cursor.Values()))
	}
}

// cutWithReferences takes the n oldest entries, from the pending lists too.
func (c *Call) cutWithReferences(s keyspace.Stream, n int, incoming stream.ID) cut {
	ids, cursor := c.engine.streams.ids[:0], c.cursor(s)
	for _, g := range s.Groups() {
		if g.PendingCount() == 0 || s.Len() == 0 {
			continue
		}
		first, last := cursor.IDAt(0), cursor.IDAt(min(n, s.Len())-1)
		for p := range g.PendingFrom(first, nil) {
			if last.Less(p.ID) {
				break
			}
			if stillThere(s, cursor, p.ID) {
				ids = append(ids, p.ID)
			}
		}
	}
	if n > s.Len() {
		ids = append(ids, incoming)
	}
	c.engine.streams.ids = ids
	slices.SortFunc(ids, stream.ID.Compare)
	return cut{oldest: n, references: slices.Compact(ids)}
}

// lastUnneeded returns an ID, at most upTo, such that no group needs an entry from
// first, the oldest, up to it. It also lowers upTo to the lowest cursor.
func lastUnneeded(s keyspace.Stream, first, upTo stream.ID) (unneeded, lowered stream.ID) {
	upTo = upTo.Min(lowestCursor(s))
	unneeded = upTo
	for _, g := range s.Groups() {
		for p := range g.PendingFrom(first, nil) {
			before, _ := p.ID.Prev()
			unneeded = unneeded.Min(before)
			break
		}
	}
	return unneeded, upTo
}

// cutAcknowledged takes up to n of the oldest entries that no group needs and that
// are not above upTo.
func (c *Call) cutAcknowledged(s keyspace.Stream, n int, upTo, incoming stream.ID) cut {
	first := incoming
	if s.Len() > 0 {
		first = c.cursor(s).IDAt(0)
	}
	// Everything before the first entry that a group needs goes in one step.
	unneeded, upTo := lastUnneeded(s, first, upTo)
	decided := cut{oldest: min(n, s.CountUpTo(unneeded)), spares: true}
	if n > s.Len() && !unneeded.Less(incoming) {
		decided.oldest++
		return decided
	}
	n = min(n-decided.oldest, c.engine.roomToWrite()/effectOverhead) // the others take an effect each
	rest, more := unneeded.Next()
	if n <= 0 || !more {
		return decided
	}
	scratch := &c.engine.streams
	scratch.victims, scratch.blockEnds = scratch.victims[:0], scratch.blockEnds[:0]
	for t := range s.Stretches(rest, upTo) {
		scratch.victims = c.appendUnneeded(scratch.victims, s, t, n-len(scratch.victims), upTo)
		scratch.blockEnds = append(scratch.blockEnds, len(scratch.victims))
		if len(scratch.victims) == n {
			break
		}
	}
	decided.scattered, decided.blockEnds = scratch.victims, scratch.blockEnds
	if len(scratch.victims) < n && !upTo.Less(incoming) && !isNeeded(s, incoming) {
		decided.incoming = incoming
	}
	return decided
}

// goesWhole reports whether a trim of n more entries, up to an ID, takes all of t.
func goesWhole(t stream.Stretch, n int, upTo stream.ID) bool {
	return t.Pending == 0 && t.Live <= n && !upTo.Less(t.IDs.Last)
}

// appendUnneeded appends up to n entries of t that no group needs. It reads the
// block only if part of it stays.
func (c *Call) appendUnneeded(victims []stream.Victim, s keyspace.Stream, t stream.Stretch, n int, upTo stream.ID) []stream.Victim {
	switch {
	case t.AllPending():
	case goesWhole(t, n, upTo):
		victims = s.AppendVictims(victims, t)
	default:
		cursor, full := c.cursor(s), len(victims)+n
		t.IDs.Last = t.IDs.Last.Min(upTo)
		for cursor.Select(t.IDs); len(victims) < full && cursor.Next(); {
			if !isNeeded(s, cursor.ID()) {
				victims = append(victims, stream.Victim{Position: cursor.Position(), Size: len(cursor.Fields().Values)})
			}
		}
	}
	return victims
}

// isNeeded reports whether some group has yet to read or acknowledge the entry.
func isNeeded(s keyspace.Stream, id stream.ID) bool {
	for _, g := range s.Groups() {
		if _, pending := g.FindPending(id); pending || g.LastID().Less(id) {
			return true
		}
	}
	return false
}

// stillThere reports whether a pending entry is still in its stream.
func stillThere(s keyspace.Stream, cursor *stream.Cursor, id stream.ID) bool {
	return s.Vouches(id) || cursor.Find(id)
}

func xtrim(c *Call) error {
	o := trimOptions{replayed: c.origin == inReplay}
	for args := c.Args[2:]; len(args) > 0; {
		used, err := o.parseOption(args)
		if err != nil {
			return err
		}
		if args = args[used:]; used == 0 {
			return errSyntax
		}
	}
	if err := o.check(true); err != nil {
		return err
	}
	s, err := c.DB.Stream(c.Args[1])
	if err != nil || !s.Exists() {
		c.Out.Int(0)
		return err
	}
	if o.needsEntries() {
		if err := c.prefetch(o.plan(c, s)); err != nil {
			return err
		}
	}
	decided := o.decide(c, s, stream.ID{})
	c.Out.Int(c.trim(s, &decided))
	return nil
}
