package command

import (
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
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
	references referenceMode
	deleted    int
	greatest   stream.ID
}

// A target is an ID that a deletion names, with its entry if there was one.
type target struct {
	stream.Victim
	id    stream.ID
	found bool
}

// findTargets reads the IDs, waits for their blocks, and looks them all up before
// any is deleted. The lists are in memory that the next command reuses.
func (c *Call) findTargets(s keyspace.Stream, args [][]byte) ([]stream.ID, []target, error) {
	ids, err := c.parseIDs(args)
	if err == nil {
		err = c.prefetchIDs(s, ids)
	}
	if err != nil {
		return nil, nil, err
	}
	targets, cursor := c.engine.streams.targets[:0], c.cursor(s)
	for _, id := range ids {
		t := target{id: id, found: cursor.Find(id)}
		if t.found {
			t.Victim = stream.Victim{Position: cursor.Position(), Size: len(cursor.Values())}
		}
		targets = append(targets, t)
	}
	c.engine.streams.targets = targets
	return ids, targets, nil
}

func (d *deletion) remove(t target) int {
	s, id := d.stream, t.id
	switch d.references {
	case onlyAcknowledged:
		if isNeeded(s, id) {
			return entryProtected
		}
	case deleteReferences:
		s.DropReferences([]stream.ID{id})
	default:
	}
	if !t.found || !s.Holds(t.Position) { // the command may name it twice
		return entryNotFound
	}
	s.DeleteEntry(t.Position, t.Size)
	d.deleted++
	if d.greatest.Less(id) {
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
	_, targets, err := c.findTargets(s, c.Args[2:])
	if err != nil {
		return err
	}
	d := deletion{stream: s}
	for _, t := range targets {
		d.remove(t)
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
	ids, targets, err := c.findTargets(s, idArgs)
	if err != nil {
		return err
	}
	if acknowledging {
		c.hearOwners(g, ids)
	}
	d := deletion{stream: s, references: references}
	for i, t := range targets {
		switch {
		case !acknowledging:
			c.Out.Int(d.remove(t))
		case g.Acknowledge(ids[i:i+1]) == 0:
			c.Out.Int(entryNotFound)
		default:
			c.Out.Int(max(d.remove(t), entryDeleted))
		}
	}
	d.finish(c)
	return nil
}
