package list

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sort"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/codec"
)

// A compact list is stored in its head. Any other is a linked list of parts:
//
//	head           0, entries     or     the first chunk's ID, the list's length
//	ID, 'e'        the chunk's entries
//	ID, 'n'        the next chunk's ID, or 0
//
// The link is a part of its own so that a huge element is not written again
// when its neighbour changes.
const (
	entriesPart = 'e'
	linkPart    = 'n'
	partKeyLen  = 9
)

func partKey(id uint64, kind byte) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, partKeyLen), id), kind)
}

// A changeSet records how a list differs from its stored parts. Without stored
// parts there is nothing to record, so touch and forget accept a nil changeSet.
type changeSet struct {
	touched map[*chunk]struct{} // chunks whose entries or successor changed
	dropped []uint64            // stored chunks that have left the list
	loading *loading
}

// loading gathers parts until Loaded can put them in order.
type loading struct {
	first  uint64
	length int
	chunks map[uint64]*chunk
	next   map[uint64]uint64
}

func newChangeSet() *changeSet { return &changeSet{touched: map[*chunk]struct{}{}} }

func (g *changeSet) touch(c *chunk) {
	if g != nil {
		g.touched[c] = struct{}{}
	}
}

func (g *changeSet) forget(c *chunk) {
	if g == nil {
		return
	}
	delete(g.touched, c)
	if c.stored {
		g.dropped = append(g.dropped, c.id)
	}
}

func (g *changeSet) deleteDropped(parts checkpoint.Parts) {
	for _, id := range g.dropped {
		parts.Delete(partKey(id, entriesPart))
		parts.Delete(partKey(id, linkPart))
	}
}

// Save implements checkpoint.Value.
func (l Editor) Save(head *codec.Writer, parts checkpoint.Parts) {
	if l.compact() {
		l.saveCompact(head, parts)
		return
	}
	chunks := l.chunks.items()
	head.Uint(chunks[0].id).Size(l.length)

	touched := chunks
	if l.changes != nil {
		l.changes.deleteDropped(parts)
		touched = slices.SortedFunc(maps.Keys(l.changes.touched), func(a, b *chunk) int {
			return cmp.Compare(a.id, b.id)
		})
	}
	var part codec.Writer
	for _, c := range touched {
		if !c.saved {
			c.saveEntries(parts, &part)
		}
		var next uint64
		if k, _ := l.locate(c.base - chunks[0].base); k+1 < len(chunks) {
			next = chunks[k+1].id
		}
		part.Buf = part.Buf[:0]
		parts.Put(partKey(c.id, linkPart), part.Uint(next).Buf)
		c.stored = true
	}
	l.changes = newChangeSet()
}

func (c *chunk) saveEntries(parts checkpoint.Parts, part *codec.Writer) {
	part.Buf = part.Buf[:0]
	parts.Put(partKey(c.id, entriesPart), part.Bytes(c.entries.items()).Buf)
	c.saved = true
}

// SaveSlice implements checkpoint.SlicedValue, for a list's first checkpoint. What
// changes later passes through the log, which bounds it.
func (l Editor) SaveSlice(parts checkpoint.Parts, bytes int) (more bool) {
	if l.changes != nil || l.compact() {
		return false
	}
	chunks := l.chunks.items()
	next := sort.Search(len(chunks), func(i int) bool { return !chunks[i].saved })
	for part := new(codec.Writer); next < len(chunks) && bytes > 0; next++ {
		chunks[next].saveEntries(parts, part)
		bytes -= len(part.Buf)
	}
	return next < len(chunks)
}

func (l *List) saveCompact(head *codec.Writer, parts checkpoint.Parts) {
	var entries []byte
	for _, c := range l.chunks.items() {
		entries = c.entries.items()
		l.changes.forget(c)
		c.stored, c.saved = false, false
	}
	head.Uint(0).Bytes(entries)
	if l.changes != nil {
		l.changes.deleteDropped(parts)
		l.changes = nil
	}
}

// Load implements checkpoint.Value.
func (l Editor) Load(head *codec.Reader) {
	first := head.Uint()
	if first != 0 {
		l.changes = newChangeSet()
		l.changes.loading = &loading{first, head.Size(), map[uint64]*chunk{}, map[uint64]uint64{}}
	} else if entries := head.Bytes(); len(entries) > 0 {
		l.appendChunk(l.loadChunk(entries, head))
	}
}

func (l *List) loadChunk(entries []byte, source *codec.Reader) *chunk {
	count, ok := countEntries(entries)
	source.Require(ok && count > 0)
	return l.newChunk(bytes.Clone(entries), count)
}

// LoadPart implements checkpoint.Value.
func (l Editor) LoadPart(key []byte, part *codec.Reader) {
	if l.changes == nil || len(key) != partKeyLen {
		part.Fail()
		return
	}
	id := binary.BigEndian.Uint64(key)
	switch key[partKeyLen-1] {
	case entriesPart:
		c := l.loadChunk(part.Bytes(), part)
		c.id, c.stored, c.saved = id, true, true
		l.lastID = max(l.lastID, id)
		l.changes.loading.chunks[id] = c
	case linkPart:
		l.changes.loading.next[id] = part.Uint()
	default:
		part.Fail()
	}
}

// Loaded implements checkpoint.Value.
func (l Editor) Loaded() error {
	if l.changes == nil {
		return nil
	}
	found := l.changes.loading
	l.changes = nil // putting the chunks in order is not a change
	for id := found.first; id != 0; {
		c := found.chunks[id]
		next, linked := found.next[id]
		if c == nil || !linked {
			return errors.New("list has a missing chunk")
		}
		delete(found.chunks, id)
		delete(found.next, id)
		l.appendChunk(c)
		id = next
	}
	if len(found.chunks) > 0 || len(found.next) > 0 || l.length != found.length {
		return errors.New("list's chunks do not match its head")
	}
	l.changes = newChangeSet()
	return nil
}
