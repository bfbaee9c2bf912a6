// Package dict is a hash table whose entries also have dense indexes, which
// gives Redis's SCAN guarantee and uniform random picks in constant time.
//
// An insertion takes the next index. A deletion moves the last entry into the
// gap, so entries only ever move down. A scan that walks from the top down
// therefore meets every entry that stays for its whole length.
package dict

import (
	"hash/maphash"
	"iter"
	"unsafe"

	"github.com/millrace/millrace/internal/state/paged"
)

// EntryOverhead estimates the bytes that an entry costs beside its key's
// bytes and its value.
const EntryOverhead = 44

type entry[V any] struct {
	key   string
	value V
	hash  uint32 // spares a deletion the cache misses of hashing two keys
	tag   uint32 // the owner's, in what would be padding
}

// A Dict maps strings to values. The zero value is empty and ready for use.
type Dict[V any] struct {
	entries paged.Slice[entry[V]]
	seed    maphash.Seed // random, so that clients cannot choose keys that collide
	slots   directory
}

// Len returns the number of entries.
func (d *Dict[V]) Len() int { return d.entries.Len() }

// Index returns the index of key's entry, or -1.
func (d *Dict[V]) Index(key []byte) int {
	return d.IndexString(unsafe.String(unsafe.SliceData(key), len(key))) // it does not keep the string
}

// IndexString is Index for a string.
func (d *Dict[V]) IndexString(key string) int {
	if d.Len() == 0 {
		return -1
	}
	hash := d.hash(key)
	slots := d.slots.segmentOf(hash).slots
	for p := home(slots, hash); slots[p].taken(); p = next(slots, p) {
		if s := slots[p]; s.hash == hash && d.at(s.index()).key == key {
			return s.index()
		}
	}
	return -1
}

func (d *Dict[V]) hash(key string) uint32 { return uint32(maphash.String(d.seed, key)) }

// Find returns the place of key's value, or nil. It is valid until the next
// Add or Delete.
func (d *Dict[V]) Find(key []byte) *V {
	i := d.Index(key)
	if i < 0 {
		return nil
	}
	return &d.at(i).value
}

// Reserve readies an empty Dict for about n entries.
func (d *Dict[V]) Reserve(n int) {
	d.slots.reserve(n)
	d.entries.Reserve(n)
}

// Add inserts a key that is not present.
func (d *Dict[V]) Add(key string, value V) {
	if d.seed == (maphash.Seed{}) {
		d.seed = maphash.MakeSeed()
	}
	hash := d.hash(key)
	d.slots.add(newSlot(hash, d.Len()))
	d.entries.Append(entry[V]{key: key, value: value, hash: hash})
}

// Delete removes key and reports whether it was present.
func (d *Dict[V]) Delete(key string) bool {
	i := d.IndexString(key)
	if i >= 0 {
		d.DeleteAt(i)
	}
	return i >= 0
}

// DeleteAt removes the entry with index i, which the last entry then takes.
func (d *Dict[V]) DeleteAt(i int) {
	end := d.Len() - 1
	gap, last := d.at(i), d.at(end)
	d.slots.remove(newSlot(gap.hash, i))
	if gap != last {
		d.slots.renumber(newSlot(last.hash, end), i)
		*gap = *last
	}
	d.entries.Truncate(end)
}

// SetAt replaces the value of the entry with index i.
func (d *Dict[V]) SetAt(i int, value V) { d.at(i).value = value }

// MoveKey gives the entry with index i an equal key that lies elsewhere in memory.
func (d *Dict[V]) MoveKey(i int, key string) { d.at(i).key = key }

// At returns the entry with index i, where 0 <= i < Len.
func (d *Dict[V]) At(i int) (string, V) {
	e := d.at(i)
	return e.key, e.value
}

// Tag returns the place of four bytes that the entry with index i has to spare.
func (d *Dict[V]) Tag(i int) *uint32 { return &d.at(i).tag }

func (d *Dict[V]) at(i int) *entry[V] { return d.entries.At(i) }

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
	return d.ScanIndexes(cursor, count, func(i int) { visit(d.At(i)) })
}

// ScanIndexes is Scan for a visitor that takes indexes.
func (d *Dict[V]) ScanIndexes(cursor uint64, count int, visit func(i int)) uint64 {
	unvisited := d.Len()
	if cursor != 0 && cursor < uint64(unvisited) {
		unvisited = int(cursor)
	}
	for ; unvisited > 0 && count > 0; count-- {
		unvisited--
		visit(unvisited)
	}
	return uint64(unvisited)
}

// Clone returns a copy in which every entry has the same index.
func (d *Dict[V]) Clone() Dict[V] {
	return Dict[V]{entries: d.entries.Clone(), seed: d.seed, slots: d.slots.clone()}
}
