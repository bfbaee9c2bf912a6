package entries

import (
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// What XDELEX and XACKDEL say of each ID.
const (
	EntryNotFound  = -1
	EntryDeleted   = 1
	entryProtected = 2
)

// PrefetchIDs waits for the blocks of entries that the command will look for.
func (c *Call) PrefetchIDs(s keyspace.Stream, ids []stream.ID) error {
	plan := c.NewPlan()
	s.PlanIDs(plan, ids, false)
	return c.Prefetch(plan)
}

// A Deletion removes entries of one stream by ID.
type Deletion struct {
	Stream     keyspace.Stream
	References ReferenceMode
	Deleted    int
	Greatest   stream.ID
}

// A target is an ID that a deletion names, with its entry if there was one.
type target struct {
	stream.Victim
	id    stream.ID
	found bool
}

// FindTargets reads the IDs, waits for their blocks, and looks them all up before
// any is deleted. The lists are in memory that the next command reuses.
func (c *Call) FindTargets(s keyspace.Stream, args [][]byte) ([]stream.ID, []target, error) {
	ids, err := c.ParseIDs(args)
	if err == nil {
		err = c.PrefetchIDs(s, ids)
	}
	if err != nil {
		return nil, nil, err
	}
	targets, cursor := c.Scratch.targets[:0], c.Cursor(s)
	for _, id := range ids {
		t := target{id: id, found: cursor.Find(id)}
		if t.found {
			t.Victim = stream.Victim{Position: cursor.Position(), Size: len(cursor.Values())}
		}
		targets = append(targets, t)
	}
	c.Scratch.targets = targets
	return ids, targets, nil
}

// Remove handles one entry, and returns the code that the reply has for it.
func (d *Deletion) Remove(t target) int {
	s, id := d.Stream, t.id
	switch d.References {
	case OnlyAcknowledged:
		if IsNeeded(s, id) || t.found && s.IsAwaited(t.Position) {
			return entryProtected
		}
	case DeleteReferences:
		s.DropReferences([]stream.ID{id})
	default:
	}
	if !t.found || !s.IsLive(t.Position) { // the command may name it twice
		return EntryNotFound
	}
	s.DeleteEntry(t.Position, t.Size)
	s.FreeKeys(id)
	d.Deleted++
	if d.Greatest.Less(id) {
		d.Greatest = id
	}
	return EntryDeleted
}

// Finish records and announces the deletions, if there were any.
func (d *Deletion) Finish(c *Call) {
	if d.Deleted > 0 {
		d.Stream.MarkDeleted(d.Greatest)
		c.Changed(d.Stream.Object, config.EventStream, "xdel")
	}
}
