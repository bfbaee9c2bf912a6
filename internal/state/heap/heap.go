// Package heap is a priority queue keyed by int64, for deadlines. Unlike
// container/heap it neither boxes values nor follows pointers to compare them.
package heap

import "github.com/millrace/millrace/internal/state/paged"

// fanout keeps the heap shallow: each level that a value moves costs a write to
// another value's Handle, which is seldom in the processor's cache.
const fanout = 8

// A Handle remembers where a value is in a Heap, so that it can be moved or
// removed. The zero Handle is in no heap.
type Handle struct {
	indexPlusOne int32
}

type item[T any] struct {
	key    int64
	handle *Handle
	value  T
}

// A Heap yields its values lowest key first. The zero value is empty.
type Heap[T any] struct {
	items paged.Slice[item[T]]
}

// Len returns the number of values.
func (h *Heap[T]) Len() int { return h.items.Len() }

// Min returns the lowest key and its value. The heap must not be empty.
func (h *Heap[T]) Min() (int64, T) { return h.items.At(0).key, h.items.At(0).value }

// Pop removes what Min returns.
func (h *Heap[T]) Pop() { h.removeAt(0) }

// Push adds a value that will only ever leave through Pop.
func (h *Heap[T]) Push(key int64, value T) { h.Set(nil, key, value) }

// Set adds the value under key, or moves it there if handle is in the heap.
func (h *Heap[T]) Set(handle *Handle, key int64, value T) {
	i := h.items.Len()
	if handle != nil && handle.indexPlusOne != 0 {
		i = int(handle.indexPlusOne - 1)
	} else {
		h.items.Append(item[T]{})
	}
	h.sift(i, item[T]{key, handle, value})
}

// Remove takes out the value that handle was set with, if it is still there.
func (h *Heap[T]) Remove(handle *Handle) {
	if handle.indexPlusOne != 0 {
		h.removeAt(int(handle.indexPlusOne - 1))
	}
}

// Clear empties a heap that was filled by Push, and keeps some memory.
func (h *Heap[T]) Clear() { h.items.Truncate(0) }

func (h *Heap[T]) removeAt(i int) {
	if handle := h.items.At(i).handle; handle != nil {
		*handle = Handle{}
	}
	end := h.items.Len() - 1
	last := *h.items.At(end)
	h.items.Truncate(end)
	if i < end {
		h.sift(i, last)
	}
}

// sift moves the gap at i up or down until the item belongs there, and puts it in.
func (h *Heap[T]) sift(i int, it item[T]) {
	for ; i > 0 && h.items.At((i-1)/fanout).key > it.key; i = (i - 1) / fanout {
		h.place(i, *h.items.At((i - 1) / fanout))
	}
	for first := fanout*i + 1; first < h.items.Len(); first = fanout*i + 1 {
		least, key := i, it.key
		for child := first; child < min(first+fanout, h.items.Len()); child++ {
			if h.items.At(child).key < key {
				least, key = child, h.items.At(child).key
			}
		}
		if least == i {
			break
		}
		h.place(i, *h.items.At(least))
		i = least
	}
	h.place(i, it)
}

func (h *Heap[T]) place(i int, it item[T]) {
	*h.items.At(i) = it
	if it.handle != nil {
		it.handle.indexPlusOne = int32(i + 1)
	}
}
