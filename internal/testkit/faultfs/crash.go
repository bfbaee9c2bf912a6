package faultfs

import (
	"errors"
	"maps"
	"math/rand/v2"
	"path"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A Loss says what becomes of the changes that were not synced.
type Loss string

const (
	// Dropped loses them all.
	Dropped Loss = "dropped"
	// Torn keeps each file's and folder's changes up to some point, and leaves
	// noise in the sector that was being written.
	Torn Loss = "torn"
	// Reordered keeps any selection of sectors and of changes to names.
	Reordered Loss = "reordered"
	// Killed is the end of the process only: all is kept, and is still unsynced.
	// What a failed sync left in the page cache is kept too.
	Killed Loss = "killed"
)

// Losses lists every kind of loss.
func Losses() []Loss { return []Loss{Dropped, Torn, Reordered, Killed} }

const sectorBytes = 512

// A node is a file or a folder: what of it is safe, and what has changed since.
type node struct {
	synced []byte
	writes []write
	size   int
	// cached is what programs read in place of synced, once a sync has failed.
	cached []byte

	children, syncedChildren map[string]*node
	bindings                 []binding
}

type write struct {
	offset int
	data   []byte
}

// A binding is one atomic change to a folder. A nil node removes the name.
type binding map[string]*node

func newFolder() *node {
	return &node{children: map[string]*node{}, syncedChildren: map[string]*node{}}
}

func (n *node) isFolder() bool { return n.children != nil }

func (n *node) usedBytes() int {
	used := n.size
	for _, child := range n.children {
		used += child.usedBytes()
	}
	return used
}

func (n *node) write(offset int, data []byte) {
	n.writes = append(n.writes, write{offset, slices.Clone(data)})
	n.size = max(n.size, offset+len(data))
}

// content returns what programs read.
func (n *node) content() []byte {
	clean := n.synced
	if n.cached != nil {
		clean = n.cached
	}
	return overlay(slices.Clone(clean), n.writes...)
}

func (n *node) sync() {
	if n.cached != nil {
		n.cached = n.content()
	}
	n.synced, n.writes = overlay(n.synced, n.writes...), nil
}

// failSync marks the writes as clean, though they are not on the disk.
func (n *node) failSync() { n.cached, n.writes = n.content(), nil }

func (n *node) rebind(b binding) {
	n.bindings = append(n.bindings, b)
	b.applyTo(n.children)
}

func (b binding) applyTo(children map[string]*node) {
	maps.Copy(children, b)
	maps.DeleteFunc(children, func(_ string, n *node) bool { return n == nil })
}

// overlay applies writes to content, in place.
func overlay(content []byte, writes ...write) []byte {
	for _, w := range writes {
		content = append(content, make([]byte, max(w.offset+len(w.data)-len(content), 0))...)
		copy(content[w.offset:], w.data)
	}
	return content
}

// Crash returns a new disk with what a crash at this moment might leave. The
// disk itself carries on.
func (d *Disk) Crash(loss Loss, rng *rand.Rand) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	after := New()
	c := crash{loss: loss, rng: rng, copies: map[*node]*node{}}
	after.root = c.survivor(d.root)
	if err := after.root.show(after.FS, "/"); err != nil {
		panic(err) // an empty file system in memory has no reason to refuse
	}
	return after
}

type crash struct {
	loss   Loss
	rng    *rand.Rand
	copies map[*node]*node
}

func (c crash) survivor(n *node) *node {
	if n == nil || c.copies[n] != nil {
		return c.copies[n]
	}
	s := &node{}
	c.copies[n] = s
	switch {
	case n.isFolder() && c.loss == Killed:
		s.children, s.syncedChildren = c.survivors(n.children), c.survivors(n.syncedChildren)
		for _, b := range n.bindings {
			s.bindings = append(s.bindings, c.survivors(b))
		}
	case n.isFolder():
		children := maps.Clone(n.syncedChildren)
		for _, b := range surviving(c, n.bindings) {
			b.applyTo(children)
		}
		s.children = c.survivors(children)
		s.syncedChildren = maps.Clone(s.children)
	case c.loss == Killed:
		s.synced, s.cached = slices.Clone(n.synced), slices.Clone(n.cached)
		s.writes, s.size = slices.Clone(n.writes), n.size
	default:
		s.synced = overlay(slices.Clone(n.synced), c.survivingSectors(n.writes)...)
		s.size = len(s.synced)
	}
	return s
}

func (c crash) survivors(children map[string]*node) map[string]*node {
	copies := make(map[string]*node, len(children))
	for _, name := range slices.Sorted(maps.Keys(children)) {
		copies[name] = c.survivor(children[name])
	}
	return copies
}

// surviving picks the changes that reached the disk.
func surviving[Change any](c crash, changes []Change) []Change {
	switch c.loss {
	case Torn:
		return changes[:c.rng.IntN(len(changes)+1)]
	case Reordered:
		lost := c.rng.Float64() * c.rng.Float64() // often few, so that whole records survive
		return slices.DeleteFunc(slices.Clone(changes), func(Change) bool { return c.rng.Float64() < lost })
	default:
		return nil
	}
}

func (c crash) survivingSectors(writes []write) []write {
	var sectors []write
	for _, w := range writes {
		for len(w.data) > 0 {
			n := min(len(w.data), sectorBytes-w.offset%sectorBytes)
			sectors = append(sectors, write{w.offset, w.data[:n]})
			w = write{w.offset + n, w.data[n:]}
		}
	}
	kept := surviving(c, sectors)
	if c.loss == Torn && len(kept) < len(sectors) {
		torn := sectors[len(kept)]
		torn.data = slices.Clone(torn.data)
		for i := c.rng.IntN(len(torn.data)); i < len(torn.data); i++ {
			torn.data[i] = byte(c.rng.Uint32())
		}
		kept = append(kept, torn)
	}
	return kept
}

// show creates n in view, as running programs see it.
func (n *node) show(view vfs.FS, name string) error {
	if !n.isFolder() {
		return WriteFile(view, name, n.content())
	}
	err := view.MkdirAll(name, 0o700)
	for base, child := range n.children {
		err = errors.Join(err, child.show(view, path.Join(name, base)))
	}
	return err
}
