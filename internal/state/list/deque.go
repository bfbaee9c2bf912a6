package list

import "slices"

// A deque is a slice with room at both ends. It holds the bytes of a chunk,
// and the chunks of a list.
type deque[T any] struct {
	buf   []T // the items are buf[start:]
	start int
}

func (d *deque[T]) items() []T { return d.buf[d.start:] }

func (d *deque[T]) len() int { return len(d.buf) - d.start }

// splice replaces items[from:to] with n slots for the caller to fill, moving
// whichever side is shorter. It allocates past maxCap only what the items need.
func (d *deque[T]) splice(from, to, n, maxCap int) []T {
	growth, after := n-(to-from), d.len()-to
	if from < after || (from == after && growth <= d.start) {
		if growth > d.start {
			d.makeRoom(growth, 0, maxCap)
		}
		old := d.start
		d.start -= growth
		copy(d.buf[d.start:], d.buf[old:old+from])
		clear(d.buf[old:max(old, d.start)])
	} else {
		if growth > cap(d.buf)-len(d.buf) {
			d.makeRoom(0, growth, maxCap)
		}
		old := d.buf
		d.buf = d.buf[:len(old)+growth]
		copy(d.buf[d.start+from+n:], old[d.start+to:])
		clear(old[min(len(old), len(d.buf)):])
	}
	return d.items()[from : from+n]
}

// makeRoom moves the items so that at least before and after slots are free on
// their two sides. It shares any other free slots evenly.
func (d *deque[T]) makeRoom(before, after, maxCap int) {
	items := d.items()
	needed := before + len(items) + after
	buf := d.buf[:cap(d.buf)]
	// In a buffer that is nearly full, moving would buy too few pushes.
	if needed > len(buf) || (needed > len(buf)*3/4 && len(buf) < maxCap) {
		buf = allocate[T](max(needed, min(needed+len(items), maxCap)))
	}
	start := before + (len(buf)-needed)/2
	end := start + copy(buf[start:], items)
	clear(buf[:start])
	clear(buf[end:])
	d.buf, d.start = buf[:end], start
}

// shrink gives back a buffer that is mostly unused.
func (d *deque[T]) shrink() {
	const tolerableSlack = 64
	if cap(d.buf) > 4*d.len()+tolerableSlack {
		d.buf, d.start = slices.Clone(d.items()), 0
	}
}

// allocate returns at least n slots: all that the allocator hands out.
func allocate[T any](n int) []T {
	buf := slices.Grow([]T(nil), n)
	return buf[:cap(buf)]
}
