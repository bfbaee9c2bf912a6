package stream

import (
	"iter"
	"maps"
	"slices"
)

// Copies are entries that one group keeps for itself while they are pending, by
// their IDs. A redriven entry is one, so that it reaches its group whatever has
// become of the original. Each is stored as a run of one entry, which never changes.
type Copies map[ID][]byte

// copies are a group's Copies, with the changes that no checkpoint has saved yet.
type copies struct {
	runs    Copies
	changed []ID
}

const copyOverhead = 80

func (c *copies) memory() (bytes int) {
	for _, data := range c.runs {
		bytes += copyOverhead + len(data)
	}
	return bytes
}

func (c *copies) clone() copies {
	return copies{maps.Clone(c.runs), slices.Collect(maps.Keys(c.runs))}
}

// Copies returns the group's own entries. The caller must not change them.
func (g *Group) Copies() Copies { return g.copies.runs }

// KeepCopy gives the group its own copy of a pending entry, which then holds its key.
func (g GroupEditor) KeepCopy(id ID, fields Fields) {
	g.dropCopy(id)
	g.addCopy(id, new(runWriter).append(nil, id, fields, 0))
	g.copies.changed, g.dirty = append(g.copies.changed, id), true
	if g.IsOrdered() {
		g.holdPending(Keyed{id, NoPosition, fields.Value(g.ordering.field)})
	}
}

func (g *Group) addCopy(id ID, data []byte) {
	if g.copies.runs == nil {
		g.copies.runs = Copies{}
	}
	g.copies.runs[id] = slices.Clone(data)
	g.stream.extraMemory += copyOverhead + len(data)
}

func (g *Group) dropCopy(id ID) {
	if len(g.copies.runs) > 0 {
		g.dropCopyIfAny(id) // kept apart, so that this is inlined into every acknowledgement
	}
}

func (g *Group) dropCopyIfAny(id ID) {
	data, found := g.copies.runs[id]
	if !found {
		return
	}
	g.stream.extraMemory -= copyOverhead + len(data)
	g.copies.changed = append(g.copies.changed, id)
	delete(g.copies.runs, id)
	if len(g.copies.runs) == 0 {
		g.copies.runs = nil // a map never shrinks
	}
}

// Has reports whether there is a copy with this ID.
func (c Copies) Has(id ID) bool { return len(c) > 0 && c[id] != nil }

// Only returns those with the given IDs, for a reader that outlasts the command.
func (c Copies) Only(ids []ID) Copies {
	only := Copies{}
	for _, id := range ids {
		if c.Has(id) {
			only[id] = c[id]
		}
	}
	return only
}

// All yields the copies in the order of their IDs.
func (c Copies) All() iter.Seq2[ID, Fields] {
	return func(yield func(ID, Fields) bool) {
		var cursor Cursor
		for _, id := range slices.SortedFunc(maps.Keys(c), ID.Compare) {
			cursor.moveToCopy(c[id])
			if !yield(id, cursor.Fields()) {
				return
			}
		}
	}
}

// Include makes Find prefer copies to the stream's entries, until the cursor is
// opened again. A copy has no position.
func (c *Cursor) Include(copies Copies) { c.copies = copies }

// moveToCopy leaves the cursor in no block, so that its next move searches afresh.
func (c *Cursor) moveToCopy(data []byte) {
	c.place, c.contents = place{page: -1}, contents{data: data}
	c.runOffset, c.runStart, c.runLen, c.pos = 0, 0, 0, 0
	run(data).decode(&c.entries)
}

// IsReferenced reports whether a group has the entry pending, with no copy of its own.
func (s *Stream) IsReferenced(id ID) bool {
	return slices.ContainsFunc(s.groups, func(g *Group) bool {
		_, pending := g.pending.search(id)
		return pending && !g.Copies().Has(id)
	})
}

// DropReferences settles entries in each group that has no copy of them.
func (s Editor) DropReferences(ids []ID) {
	for _, g := range s.groups {
		referenced := ids
		if len(g.Copies()) > 0 {
			referenced = slices.DeleteFunc(slices.Clone(ids), g.Copies().Has)
		}
		s.Edit(g).Settle(referenced, DeletedPending)
	}
}
