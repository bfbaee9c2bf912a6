package command

import (
	"bytes"
	"math"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/list"
)

var listCommands = []Command{
	{Name: "lpush", Arity: -3, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyInsert), run: atEnd(list.Left, push),
		Syntax: "key element [element ...]", Summary: "Adds elements at the head of a list."},
	{Name: "rpush", Arity: -3, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyInsert), run: atEnd(list.Right, push),
		Syntax: "key element [element ...]", Summary: "Adds elements at the tail of a list."},
	{Name: "lpushx", Arity: -3, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyInsert), run: atEnd(list.Left, pushx),
		Syntax: "key element [element ...]", Summary: "Adds elements at the head of a list that exists."},
	{Name: "rpushx", Arity: -3, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyInsert), run: atEnd(list.Right, pushx),
		Syntax: "key element [element ...]", Summary: "Adds elements at the tail of a list that exists."},
	{Name: "llen", Arity: 2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO), run: llen,
		Syntax: "key", Summary: "Counts the elements of a list."},
	{Name: "lindex", Arity: 3, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: lindex,
		Syntax: "key index", Summary: "Reads the element at an index."},
	{Name: "lrange", Arity: 4, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: lrange,
		Syntax: "key start stop", Summary: "Reads the elements between two indexes."},
	{Name: "lpos", Arity: -3, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: lpos,
		Syntax: "key element [RANK rank] [COUNT num-matches] [MAXLEN len]", Summary: "Finds the indexes of an element."},
	{Name: "lset", Arity: 4, Flags: Write | DenyOOM, Keys: keyAt(1, KeyRW|KeyUpdate), run: lset,
		Syntax: "key index element", Summary: "Replaces the element at an index."},
	{Name: "linsert", Arity: 5, Flags: Write | DenyOOM, Keys: keyAt(1, KeyRW|KeyInsert), run: linsert,
		Syntax: "key <BEFORE | AFTER> pivot element", Summary: "Adds an element next to another."},
	{Name: "lrem", Arity: 4, Flags: Write, Keys: keyAt(1, KeyRW|KeyDelete), run: lrem,
		Syntax: "key count element", Summary: "Removes occurrences of an element."},
	{Name: "ltrim", Arity: 4, Flags: Write, Keys: keyAt(1, KeyRW|KeyDelete), run: ltrim,
		Syntax: "key start stop", Summary: "Keeps only the elements between two indexes."},
}

var pushEvents = [...]string{list.Left: "lpush", list.Right: "rpush"}

// atEnd makes a command of one that works on either end of a list.
func atEnd(end list.End, run func(*Call, list.End) error) func(*Call) error {
	return func(c *Call) error { return run(c, end) }
}

func push(c *Call, end list.End) error {
	l, err := c.DB.List(c.Args[1])
	if err != nil {
		return err
	}
	if !l.Exists() {
		l = c.DB.CreateList(c.Args[1])
	}
	c.pushArgs(l, end)
	return nil
}

func pushx(c *Call, end list.End) error {
	l, err := c.DB.List(c.Args[1])
	if !l.Exists() {
		c.Out.Int(0)
		return err
	}
	c.pushArgs(l, end)
	return nil
}

func (c *Call) pushArgs(l keyspace.List, end list.End) {
	for _, element := range c.Args[2:] {
		l.Push(end, element)
	}
	c.Out.Int(l.Len())
	c.changed(l.Object, config.EventList, pushEvents[end])
}

// listShrank announces that elements left l, and deletes it if none remain.
func (c *Call) listShrank(l keyspace.List, event string) {
	c.shrank(l.Object, l.Len(), config.EventList, event)
}

func llen(c *Call) error {
	l, err := c.DB.List(c.Args[1])
	if l.Exists() {
		c.Out.Int(l.Len())
	} else {
		c.Out.Int(0)
	}
	return err
}

// parseListIndex reads an index, which counts from the tail if negative. It
// returns -1 if the list has no such element.
func parseListIndex(arg []byte, l keyspace.List) (int, error) {
	i, err := parseInt(arg)
	if i < 0 {
		i += int64(l.Len())
	}
	if i < 0 || i >= int64(l.Len()) {
		return -1, err
	}
	return int(i), err
}

func lindex(c *Call) error {
	l, err := c.DB.List(c.Args[1])
	i := -1
	if l.Exists() {
		i, err = parseListIndex(c.Args[2], l)
	}
	if i < 0 {
		c.Out.Null()
	} else {
		c.Out.Bulk(l.At(i))
	}
	return err
}

func lset(c *Call) error {
	l, err := c.DB.List(c.Args[1])
	if err != nil {
		return err
	}
	if !l.Exists() {
		return errNoSuchKey
	}
	i, err := parseListIndex(c.Args[2], l)
	if err != nil {
		return err
	}
	if i < 0 {
		return resp.Error("ERR index out of range")
	}
	l.Set(i, c.Args[3])
	c.changed(l.Object, config.EventList, "lset")
	c.Out.OK()
	return nil
}

// listRange reads "key start stop", and returns the first index and the number
// of elements that it selects.
func (c *Call) listRange() (l keyspace.List, first, n int, err error) {
	start, stop, err := parseIntPair(c.Args[2], c.Args[3])
	if err != nil {
		return l, 0, 0, err
	}
	if l, err = c.DB.List(c.Args[1]); !l.Exists() {
		return l, 0, 0, err
	}
	first, n = indexRange(start, stop, l.Len())
	return l, first, n, nil
}

func lrange(c *Call) error {
	l, first, n, err := c.listRange()
	c.replyElements(l, list.Left, first, n)
	return err
}

// replyElements writes an array of n elements, after skipping some at one end.
func (c *Call) replyElements(l keyspace.List, from list.End, skip, n int) {
	if c.Out.Array(n); n == 0 {
		return
	}
	for _, element := range l.Walk(from, skip) {
		c.Out.Bulk(element)
		if n--; n == 0 {
			break
		}
	}
}

func ltrim(c *Call) error {
	l, first, n, err := c.listRange()
	if l.Exists() {
		l.Drop(list.Left, first)
		l.Drop(list.Right, l.Len()-n)
		c.listShrank(l, "ltrim")
	}
	c.Out.OK()
	return err
}

func linsert(c *Call) error {
	after := is(c.Args[2], "after")
	if !after && !is(c.Args[2], "before") {
		return errSyntax
	}
	l, err := c.DB.List(c.Args[1])
	if !l.Exists() {
		c.Out.Int(0)
		return err
	}
	i := l.Index(c.Args[3], list.Left)
	if i < 0 {
		c.Out.Int(-1)
		return nil
	}
	if after {
		i++
	}
	l.Insert(i, c.Args[4])
	c.changed(l.Object, config.EventList, "linsert")
	c.Out.Int(l.Len())
	return nil
}

// parseDirectedCount reads a number whose sign chooses an end to count from.
func parseDirectedCount(arg []byte) (from list.End, n int64, err error) {
	if n, err = parseIntBetween(arg, -math.MaxInt64, math.MaxInt64); n < 0 {
		return list.Right, -n, err
	}
	return list.Left, n, err
}

func lrem(c *Call) error {
	from, limit, err := parseDirectedCount(c.Args[2])
	if err != nil {
		return err
	}
	l, err := c.DB.List(c.Args[1])
	if !l.Exists() {
		c.Out.Int(0)
		return err
	}
	if limit == 0 || limit > int64(l.Len()) {
		limit = int64(l.Len())
	}
	removed := l.Remove(c.Args[3], from, int(limit))
	if removed > 0 {
		c.listShrank(l, "lrem")
	}
	c.Out.Int(removed)
	return nil
}

type lposOptions struct {
	from          list.End
	rank          int64
	count, maxLen int64 // 0 is no limit
	asArray       bool
}

func parseLposOptions(args [][]byte) (lposOptions, error) {
	opts := lposOptions{rank: 1, count: 1}
	var err error
	for ; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) == 1:
			return opts, errSyntax
		case is(args[0], "rank"):
			if opts.from, opts.rank, err = parseDirectedCount(args[1]); err == nil && opts.rank == 0 {
				err = resp.Error("ERR RANK can't be zero: use 1 to start from the first match, " +
					"2 from the second ... or use negative to start from the end of the list")
			}
		case is(args[0], "count"):
			opts.asArray = true
			opts.count, err = parseIntAtLeast(args[1], 0, resp.Error("ERR COUNT can't be negative"))
		case is(args[0], "maxlen"):
			opts.maxLen, err = parseIntAtLeast(args[1], 0, resp.Error("ERR MAXLEN can't be negative"))
		default:
			err = errSyntax
		}
	}
	return opts, err
}

func lpos(c *Call) error {
	opts, err := parseLposOptions(c.Args[3:])
	if err != nil {
		return err
	}
	l, err := c.DB.List(c.Args[1])
	mark, found := c.Out.Mark(), 0
	if l.Exists() {
		found = c.replyPositions(l, c.Args[2], opts)
	}
	if opts.asArray {
		c.Out.InsertArray(mark, found)
	} else if found == 0 {
		c.Out.Null()
	}
	return err
}

func (c *Call) replyPositions(l keyspace.List, target []byte, opts lposOptions) (found int) {
	var visited, matches int64
	for i, element := range l.Walk(opts.from, 0) {
		if bytes.Equal(element, target) {
			if matches++; matches >= opts.rank {
				c.Out.Int(i)
				if found++; int64(found) == opts.count {
					break
				}
			}
		}
		if visited++; visited == opts.maxLen {
			break
		}
	}
	return found
}
