package command

import (
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/keyspace"
	"github.com/millrace/millrace/internal/resp"
	"github.com/millrace/millrace/internal/stream"
)

// What XDELEX and XACKDEL say of each ID.
const (
	entryNotFound  = -1
	entryDeleted   = 1
	entryProtected = 2
)

// prefetchIDs waits for the blocks of entries that the command will look for.
func (c *Call) prefetchIDs(s keyspace.Stream, ids []stream.ID) error {
	plan := c.newPlan()
	s.PlanIDs(plan, ids, false)
	return c.prefetch(plan)
}

// A deletion removes entries of one stream by ID.
type deletion struct {
	stream     keyspace.Stream
	cursor     *stream.Cursor
	references referenceMode
	deleted    int
	greatest   stream.ID
}

// startDeletion reads the IDs, and waits for their blocks.
func (c *Call) startDeletion(s keyspace.Stream, references referenceMode, args [][]byte) (deletion, []stream.ID, error) {
	ids, err := c.parseIDs(args)
	if err == nil {
		err = c.prefetchIDs(s, ids)
	}
	return deletion{stream: s, cursor: c.cursor(s), references: references}, ids, err
}

func (d *deletion) remove(id stream.ID) int {
	s := d.stream
	switch d.references {
	case onlyAcknowledged:
		if isNeeded(s, id) {
			return entryProtected
		}
	case deleteReferences:
		s.DropReferences([]stream.ID{id})
	default:
	}
	if !d.cursor.Find(id) {
		return entryNotFound
	}
	s.DeleteEntry(d.cursor.Position(), len(d.cursor.Fields().Values))
	d.cursor.Refresh()
	if d.deleted++; d.greatest.Less(id) {
		d.greatest = id
	}
	return entryDeleted
}

func (d *deletion) finish(c *Call) {
	if d.deleted > 0 {
		d.stream.MarkDeleted(d.greatest)
		c.changed(d.stream.Object, config.EventStream, "xdel")
	}
}

func xdel(c *Call) error {
	s, err := c.DB.Stream(c.Args[1])
	if err != nil || !s.Exists() {
		c.Out.Int(0)
		return err
	}
	d, ids, err := c.startDeletion(s, keepReferences, c.Args[2:])
	if err != nil {
		return err
	}
	for _, id := range ids {
		d.remove(id)
	}
	d.finish(c)
	c.Out.Int(d.deleted)
	return nil
}

// parseDeleteOptions reads "[mode] IDS n id...", in either order.
func parseDeleteOptions(args [][]byte) (references referenceMode, ids [][]byte, err error) {
	for len(args) > 0 {
		switch {
		case references.parse(args[0]):
			args = args[1:]
		case is(args[0], "ids") && len(args) > 1:
			n, err := parseIntAtLeast(args[1], 1, resp.Error("ERR Number of IDs must be a positive integer"))
			if err != nil {
				return 0, nil, err
			}
			if n > int64(len(args)-2) {
				return 0, nil, resp.Error("ERR The `numids` parameter must match the number of arguments")
			}
			ids, args = args[2:2+n], args[2+n:]
		default:
			return 0, nil, errSyntax
		}
	}
	if ids == nil {
		return 0, nil, resp.Error("ERR IDS option is required")
	}
	return references, ids, nil
}

// namesLogged returns the most bytes of groups' names that deleting one entry logs.
func namesLogged(s keyspace.Stream, acknowledger []byte, references referenceMode) int {
	bytes := len(acknowledger)
	if references == deleteReferences {
		for _, g := range s.Groups() {
			bytes += len(g.Name())
		}
	}
	return bytes
}

func xdelex(c *Call) error { return deleteEach(c, nil, c.Args[2:]) }

func xackdel(c *Call) error { return deleteEach(c, c.Args[2], c.Args[3:]) }

// deleteEach is XDELEX, or with a group XACKDEL.
func deleteEach(c *Call, groupName []byte, options [][]byte) error {
	s, err := c.DB.Stream(c.Args[1])
	if err != nil {
		return err
	}
	references, idArgs, err := parseDeleteOptions(options)
	if err != nil {
		return err
	}
	c.Out.Array(len(idArgs))
	acknowledging, g := c.Command.Name == "xackdel", s.Group(groupName)
	if !s.Exists() || (acknowledging && !g.Exists()) {
		for range idArgs {
			c.Out.Int(entryNotFound)
		}
		return nil
	}
	if err := c.engine.checkWriteSize(len(idArgs) * namesLogged(s, groupName, references)); err != nil {
		return err
	}
	d, ids, err := c.startDeletion(s, references, idArgs)
	if err != nil {
		return err
	}
	if acknowledging {
		c.hearOwners(g, ids)
	}
	for i, id := range ids {
		switch {
		case !acknowledging:
			c.Out.Int(d.remove(id))
		case g.Acknowledge(ids[i:i+1]) == 0:
			c.Out.Int(entryNotFound)
		default:
			c.Out.Int(max(d.remove(id), entryDeleted))
		}
	}
	d.finish(c)
	return nil
}
