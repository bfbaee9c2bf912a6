package command

import (
	"slices"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/keyspace"
	"github.com/millrace/millrace/internal/resp"
	"github.com/millrace/millrace/internal/stream"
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

// apply trims, and returns how many entries went.
func (o *trimOptions) apply(c *Call, s keyspace.Stream) int {
	excess, upTo, before := s.Len(), stream.MaxID, s.Len()
	if o.strategy == byLength {
		excess -= int(min(o.maxLen, int64(s.Len())))
	} else if last, ok := o.minID.Prev(); ok {
		upTo = last
	} else {
		return 0
	}
	if o.approximate && !o.mindsGroups() {
		excess = s.WholeBlocks(excess, upTo)
	} else if o.strategy == byID {
		excess = s.CountUpTo(upTo)
	}
	switch excess = min(excess, limitOf(o.limit)); {
	case excess == 0:
		return 0
	case o.references == onlyAcknowledged:
		c.trimAcknowledged(s, excess, upTo)
	case o.references == deleteReferences:
		c.trimWithReferences(s, excess)
	default:
		s.TrimCounting(excess)
	}
	if s.Len() < before {
		c.changed(s.Object, config.EventStream, "xtrim")
	}
	return before - s.Len()
}

// trimWithReferences removes the n oldest entries, from the pending lists too.
func (c *Call) trimWithReferences(s keyspace.Stream, n int) {
	ids, cursor := c.engine.streams.ids[:0], c.cursor(s)
	for _, g := range s.Groups() {
		if g.PendingCount() == 0 {
			continue
		}
		first, last := cursor.IDAt(0), cursor.IDAt(n-1)
		for p := range g.PendingFrom(first, nil) {
			if last.Less(p.ID) {
				break
			}
			if stillThere(s, cursor, p.ID) {
				ids = append(ids, p.ID)
			}
		}
	}
	c.engine.streams.ids = ids
	slices.SortFunc(ids, stream.ID.Compare)
	s.TrimCounting(n)
	s.DropReferences(slices.Compact(ids))
}

// leadingUnneeded counts the entries from first, the oldest, up to an ID that come
// before any that a group needs. It also lowers that ID to the lowest cursor.
func leadingUnneeded(s keyspace.Stream, first, upTo stream.ID) (int, stream.ID) {
	upTo = upTo.Min(lowestCursor(s))
	unneeded := upTo
	for _, g := range s.Groups() {
		for p := range g.PendingFrom(first, nil) {
			before, _ := p.ID.Prev()
			unneeded = unneeded.Min(before)
			break
		}
	}
	return s.CountUpTo(unneeded), upTo
}

// trimAcknowledged removes up to n of the oldest entries that no group needs
// and that are not above upTo.
func (c *Call) trimAcknowledged(s keyspace.Stream, n int, upTo stream.ID) {
	// Everything before the first entry that a group needs goes in one step.
	first := c.cursor(s).IDAt(0)
	leading, upTo := leadingUnneeded(s, first, upTo)
	leading = min(n, leading)
	s.Trim(leading)
	if n -= leading; n == 0 {
		return
	}
	n = min(n, c.engine.roomToWrite()/effectOverhead) // the others take an effect each
	for t := range s.Stretches(first, upTo) {
		victims := c.listUnneeded(s, t, n, upTo)
		s.DeleteEntries(victims)
		if n -= len(victims); n == 0 {
			return
		}
	}
}

// goesWhole reports whether a trim of n more entries, up to an ID, takes all of t.
func goesWhole(t stream.Stretch, n int, upTo stream.ID) bool {
	return t.Pending == 0 && t.Live <= n && !upTo.Less(t.IDs.Last)
}

// listUnneeded returns up to n entries of t that no group needs. It reads the
// block only if part of it stays.
func (c *Call) listUnneeded(s keyspace.Stream, t stream.Stretch, n int, upTo stream.ID) []stream.Victim {
	victims := c.engine.streams.victims[:0]
	switch {
	case t.AllPending():
	case goesWhole(t, n, upTo):
		victims = s.AppendVictims(victims, t)
	default:
		cursor := c.cursor(s)
		t.IDs.Last = t.IDs.Last.Min(upTo)
		for cursor.Select(t.IDs); len(victims) < n && cursor.Next(); {
			if !isNeeded(s, cursor.ID()) {
				victims = append(victims, stream.Victim{Position: cursor.Position(), Size: len(cursor.Fields().Values)})
			}
		}
	}
	c.engine.streams.victims = victims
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
	c.Out.Int(o.apply(c, s))
	return nil
}
