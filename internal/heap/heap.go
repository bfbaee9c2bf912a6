// Package heap is a priority queue keyed by int64, for deadlines. Unlike
// container/heap it neither boxes values nor follows pointers to compare them.
package heap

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
	items []item[T]
}

// Len returns the number of values.
func (h *Heap[T]) Len() int { return len(h.items) }

// Min returns the lowest key and its value. The heap must not be empty.
func (h *Heap[T]) Min() (int64, T) { return h.items[0].key, h.items[0].value }

// Pop removes what Min returns.
func (h *Heap[T]) Pop() { h.removeAt(0) }

// Push adds a value that will only ever leave through Pop.
func (h *Heap[T]) Push(key int64, value T) { h.Set(nil, key, value) }

// Set adds the value under key, or moves it there if handle is in the heap.
func (h *Heap[T]) Set(handle *Handle, key int64, value T) {
	i := len(h.items)
	if handle != nil && handle.indexPlusOne != 0 {
		i = int(handle.indexPlusOne - 1)
	} else {
		h.items = append(h.items, item[T]{})
	}
	h.settle(i, item[T]{key, handle, value})
}

// Remove takes out the value that handle was set with, if it is still there.
func (h *Heap[T]) Remove(handle *Handle) {
	if handle.indexPlusOne != 0 {
		h.removeAt(int(handle.indexPlusOne - 1))
	}
}

// Clear empties a heap that was filled by Push, and keeps its memory.
func (h *Heap[T]) Clear() {
	clear(h.items)
	h.items = h.items[:0]
}

func (h *Heap[T]) removeAt(i int) {
	if handle := h.items[i].handle; handle != nil {
		*handle = Handle{}
	}
	end := len(h.items) - 1
	last := h.items[end]
	h.items[end] = item[T]{}
	h.items = h.items[:end]
	if i < end {
		h.settle(i, last)
	}
}

// settle moves the gap at i up or down until it is the right place for it.
func (h *Heap[T]) settle(i int, it item[T]) {
	for ; i > 0 && h.items[(i-1)/2].key > it.key; i = (i - 1) / 2 {
		h.place(i, h.items[(i-1)/2])
	}
	for child := 2*i + 1; child < len(h.items); i, child = child, 2*child+1 {
		if child+1 < len(h.items) && h.items[child+1].key < h.items[child].key {
			child++
		}
		if h.items[child].key >= it.key {
			break
		}
		h.place(i, h.items[child])
	}
	h.place(i, it)
}

func (h *Heap[T]) place(i int, it item[T]) {
	h.items[i] = it
	if it.handle != nil {
		it.handle.indexPlusOne = int32(i + 1)
	}
}
