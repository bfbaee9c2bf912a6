package command

import (
	"bytes"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/list"
)

var listMoveKeys = slices.Concat(keyAt(1, keyPopped), keyAt(2, KeyRW|KeyInsert))

var listPopCommands = []Command{
	{Name: "lpop", Arity: -2, Flags: Write | Fast, Keys: keyAt(1, keyPopped), run: atEnd(list.Left, popList),
		Syntax: "key [count]", Summary: "Takes elements from the head of a list."},
	{Name: "rpop", Arity: -2, Flags: Write | Fast, Keys: keyAt(1, keyPopped), run: atEnd(list.Right, popList),
		Syntax: "key [count]", Summary: "Takes elements from the tail of a list."},
	{Name: "blpop", Arity: -3, Flags: Write | Blocking, Keys: keysFrom(1, -2, 1, keyPopped), run: atEnd(list.Left, popListOrBlock),
		Syntax: "key [key ...] timeout", Summary: "Takes the head of the first list that has one, or waits."},
	{Name: "brpop", Arity: -3, Flags: Write | Blocking, Keys: keysFrom(1, -2, 1, keyPopped), run: atEnd(list.Right, popListOrBlock),
		Syntax: "key [key ...] timeout", Summary: "Takes the tail of the first list that has one, or waits."},
	{Name: "lmpop", Arity: -4, Flags: Write, Keys: countedKeys(1, keyPopped), run: lmpop,
		Syntax: "numkeys key [key ...] <LEFT | RIGHT> [COUNT count]", Summary: "Takes elements from the first list that has any."},
	{Name: "blmpop", Arity: -5, Flags: Write | Blocking, Keys: countedKeys(2, keyPopped), run: lmpop,
		Syntax:  "timeout numkeys key [key ...] <LEFT | RIGHT> [COUNT count]",
		Summary: "Takes elements from the first list that has any, or waits."},
	{Name: "lmove", Arity: 5, Flags: Write | DenyOOM, Keys: listMoveKeys, run: lmove,
		Syntax: "source destination <LEFT | RIGHT> <LEFT | RIGHT>", Summary: "Moves an element from one list to another."},
	{Name: "blmove", Arity: 6, Flags: Write | DenyOOM | Blocking, Keys: listMoveKeys, run: lmove,
		Syntax:  "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout",
		Summary: "Moves an element from one list to another, or waits for one."},
	{Name: "rpoplpush", Arity: 3, Flags: Write | DenyOOM, Keys: listMoveKeys, run: rpoplpush,
		Syntax: "source destination", Summary: "Moves the tail of one list to the head of another."},
	{Name: "brpoplpush", Arity: 4, Flags: Write | DenyOOM | Blocking, Keys: listMoveKeys, run: rpoplpush,
		Syntax: "source destination timeout", Summary: "Moves the tail of one list to the head of another, or waits for one."},
}

var popEvents = [...]string{list.Left: "lpop", list.Right: "rpop"}

func popList(c *Call, end list.End) (err error) {
	if len(c.Args) > 3 {
		return errArity(c.Command)
	}
	counted, count := len(c.Args) == 3, int64(0)
	if counted {
		if count, err = parseIntAtLeast(c.Args[2], 0, errNotPositive); err != nil {
			return err
		}
	}
	l, err := c.DB.List(c.Args[1])
	switch {
	case l.Exists() && counted:
		c.popElements(l, end, count)
	case l.Exists():
		c.popElement(l, end)
	case counted:
		c.Out.NullArray()
	default:
		c.Out.Null()
	}
	return err
}

func (c *Call) popElement(l keyspace.List, end list.End) {
	c.Out.Bulk(l.Peek(end))
	l.Drop(end, 1)
	c.listShrank(l, popEvents[end])
}

func (c *Call) popElements(l keyspace.List, end list.End, count int64) {
	n := int(min(count, int64(l.Len())))
	if c.replyElements(l, end, 0, n); n > 0 {
		l.Drop(end, n)
		c.listShrank(l, popEvents[end])
	}
}

// firstList finds the first of the keys that exists, and begins a reply that
// pairs its name with what is popped from it.
func (c *Call) firstList(keys [][]byte) (l keyspace.List, err error) {
	for i := 0; i < len(keys) && !l.Exists() && err == nil; i++ {
		l, err = c.DB.List(keys[i])
	}
	if l.Exists() {
		c.Out.Array(2)
		c.Out.BulkString(l.Key())
	}
	return l, err
}

func (c *Call) blockOnLists(keys [][]byte, timeout time.Duration) error {
	return c.block(blockSpec{keys: keys, kind: keyspace.KindList, timeout: timeout})
}

func popListOrBlock(c *Call, end list.End) error {
	keys := c.Args[1 : len(c.Args)-1]
	timeout, err := c.parseTimeoutSeconds(c.Args[len(c.Args)-1])
	if err != nil {
		return err
	}
	l, err := c.firstList(keys)
	if err != nil {
		return err
	}
	if !l.Exists() {
		return c.blockOnLists(keys, timeout)
	}
	c.popElement(l, end)
	return nil
}

func (c *Call) popFirstList(pop multiPop) (found bool, err error) {
	l, err := c.firstList(pop.keys)
	if !l.Exists() {
		return false, err
	}
	end := list.Left
	if pop.fromEnd {
		end = list.Right
	}
	c.popElements(l, end, pop.count)
	return true, nil
}

func lmpop(c *Call) error {
	return c.multiPop(keyspace.KindList, "left", "right", (*Call).popFirstList)
}

func parseListEnd(arg []byte) (end list.End, ok bool) {
	if is(arg, "right") {
		return list.Right, true
	}
	return list.Left, is(arg, "left")
}

func lmove(c *Call) error {
	from, fromOK := parseListEnd(c.Args[3])
	to, toOK := parseListEnd(c.Args[4])
	if !fromOK || !toOK {
		return errSyntax
	}
	return c.moveOrBlock(from, to)
}

func rpoplpush(c *Call) error { return c.moveOrBlock(list.Right, list.Left) }

// moveOrBlock serves all four moves. The blocking ones end with their timeout.
func (c *Call) moveOrBlock(from, to list.End) (err error) {
	var timeout time.Duration
	if c.Command.has(Blocking) {
		if timeout, err = c.parseTimeoutSeconds(c.Args[len(c.Args)-1]); err != nil {
			return err
		}
	}
	source, err := c.DB.List(c.Args[1])
	switch {
	case err != nil:
		return err
	case source.Exists():
		return c.moveElement(source, from, to)
	case c.Command.has(Blocking) && !c.nested():
		return c.blockOnLists(c.Args[1:2], timeout)
	}
	c.Out.Null()
	return nil
}

func (c *Call) moveElement(source keyspace.List, from, to list.End) error {
	destination, err := c.DB.List(c.Args[2])
	if err != nil {
		return err
	}
	element := source.Peek(from)
	switch destination.Object {
	case nil:
		destination = c.DB.CreateList(c.Args[2])
	case source.Object:
		element = bytes.Clone(element) // the push may move it
	}
	destination.Push(to, element)
	c.changed(destination.Object, config.EventList, pushEvents[to])
	c.popElement(source, from)
	return nil
}
