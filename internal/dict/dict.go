// Package dict is a hash table whose entries also have dense indexes, which
// gives Redis's SCAN guarantee and uniform random picks in constant time.
//
// An insertion takes the next index. A deletion moves the last entry into the
// gap, so entries only ever move down. A scan that walks from the top down
// therefore meets every entry that stays for its whole length.
package dict

import (
	"iter"
	"maps"
)

// pageSize keeps growth from ever copying more than one page of entries.
const pageSize = 1024

// EntryOverhead estimates the bytes that an entry costs beside its key's
// bytes and its value.
const EntryOverhead = 56

type entry[V any] struct {
	key   string
	value V
}

// A Dict maps strings to values. The zero value is empty and ready for use.
type Dict[V any] struct {
	indexes map[string]uint32
	pages   [][]entry[V]
	peak    int // the most entries that indexes has held
}

// Len returns the number of entries.
func (d *Dict[V]) Len() int { return len(d.indexes) }

// Find returns the place of key's value, or nil. It is valid until the next
// Add or Delete.
func (d *Dict[V]) Find(key []byte) *V {
	if i, ok := d.indexes[string(key)]; ok {
		return &d.at(int(i)).value
	}
	return nil
}

// FindString is Find for a string.
func (d *Dict[V]) FindString(key string) *V {
	if i, ok := d.indexes[key]; ok {
		return &d.at(int(i)).value
	}
	return nil
}

// Add inserts a key that is not present.
func (d *Dict[V]) Add(key string, value V) {
	if d.indexes == nil {
		d.indexes = map[string]uint32{}
	}
	i := len(d.indexes)
	if i/pageSize == len(d.pages) {
		d.pages = append(d.pages, nil)
	}
	page := &d.pages[i/pageSize]
	if *page == nil && i > 0 {
		*page = make([]entry[V], 0, pageSize)
	}
	*page = append(*page, entry[V]{key, value})
	d.indexes[key] = uint32(i)
	d.peak = max(d.peak, i+1)
}

// Delete removes key and reports whether it was present.
func (d *Dict[V]) Delete(key string) bool {
	i, ok := d.indexes[key]
	if !ok {
		return false
	}
	delete(d.indexes, key)
	last := len(d.indexes)
	if int(i) != last {
		moved := *d.at(last)
		*d.at(int(i)) = moved
		d.indexes[moved.key] = i
	}
	*d.at(last) = entry[V]{}
	d.pages[last/pageSize] = d.pages[last/pageSize][:last%pageSize]
	d.shrink()
	return true
}

// shrink gives memory back. One empty page is spared, so that a size which
// hovers at a page boundary does not allocate each time.
func (d *Dict[V]) shrink() {
	if keep := d.Len()/pageSize + 2; len(d.pages) > keep {
		clear(d.pages[keep:])
		d.pages = d.pages[:keep]
	}
	// Go's maps never shrink by themselves.
	if d.peak > pageSize && d.Len() < d.peak/16 {
		smaller := make(map[string]uint32, d.Len())
		maps.Copy(smaller, d.indexes)
		d.indexes, d.peak = smaller, d.Len()
	}
}

// At returns the entry with index i, where 0 <= i < Len.
func (d *Dict[V]) At(i int) (string, V) {
	e := d.at(i)
	return e.key, e.value
}

func (d *Dict[V]) at(i int) *entry[V] { return &d.pages[i/pageSize][i%pageSize] }

// All yields every entry. The Dict must not change meanwhile.
func (d *Dict[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for i := range d.Len() {
			if !yield(d.At(i)) {
				return
			}
		}
	}
}

// Scan visits up to count entries and returns the cursor that continues the
// scan. Cursor 0 starts one and ends it. visit may delete the entry it is given.
func (d *Dict[V]) Scan(cursor uint64, count int, visit func(string, V)) uint64 {
	unvisited := d.Len()
	if cursor != 0 && cursor < uint64(unvisited) {
		unvisited = int(cursor)
	}
	for ; unvisited > 0 && count > 0; count-- {
		unvisited--
		visit(d.At(unvisited))
	}
	return uint64(unvisited)
}
