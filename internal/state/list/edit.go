package list

import "bytes"

// Set replaces the element with index i, where 0 <= i < Len.
func (l Editor) Set(i int, element []byte) {
	k, within := l.locate(i)
	l.put(k, within, 1, element)
}

// Insert adds an element that then has index i, where 0 <= i <= Len.
func (l Editor) Insert(i int, element []byte) {
	switch i {
	case 0:
		l.Push(Left, element)
	case l.length:
		l.Push(Right, element)
	default:
		k, within := l.locate(i)
		l.renumber(k, k+1, 1)
		l.put(k, within, 0, element)
		l.length++
	}
}

// put writes an element at a place within chunk k, over 0 or 1 others.
func (l *List) put(k, within, replaced int, element []byte) {
	c := l.chunks.items()[k]
	from := c.offset(within)
	to := from
	if replaced == 1 {
		_, to = entryAt(c.entries.items(), from)
	}
	size := entrySize(element)
	if c.entries.len()-(to-from)+size <= chunkBytes {
		putEntry(l.spliceEntries(c, from, to, size), element)
		c.count += 1 - replaced
		if size < to-from {
			l.tidy(k, k+1)
		}
		return
	}

	entry := make([]byte, size)
	putEntry(entry, element)
	added := l.newChunk(entry, 1)
	added.base = c.base + within
	if to == 0 {
		// Nothing in c moves, which matters when it is one huge element.
		c.base++
		l.spliceChunks(k, k, added)
		l.tidy(k, k+1)
		return
	}
	rest := l.newChunk(bytes.Clone(c.entries.items()[to:]), c.count-within-replaced)
	rest.base = added.base + 1
	l.spliceEntries(c, from, c.entries.len(), 0)
	c.count = within
	l.spliceChunks(k+1, k+1, added, rest)
	l.tidy(k, k+3)
}

// Remove takes out the matches that are nearest to one end, up to limit of
// them, and returns how many there were. nearest is what Index found.
func (l Editor) Remove(target []byte, from End, nearest, limit int) (removed int) {
	chunks := l.chunks.items()
	first, last := len(chunks), -1 // the chunks that lost elements
	for k, _ := l.locate(nearest); 0 <= k && k < len(chunks) && removed < limit; k += from.inward() {
		c := chunks[k]
		matches := countMatches(c.entries.items(), target) // WarmMatches has left none in a cold chunk.
		if matches == 0 {
			continue
		}
		n, spared := min(matches, limit-removed), 0
		if from == Right {
			spared = matches - n
		}
		l.markChanged(c)
		c.remove(target, spared, n)
		removed += n
		first, last = min(first, k), max(last, k)
	}
	if removed > 0 {
		l.renumber(first, last+1, -removed)
		for k := first + 1; k <= last; k++ {
			chunks[k].base = chunks[k-1].base + chunks[k-1].count
		}
		l.length -= removed
		l.tidy(first, last+1)
	}
	return removed
}

// renumber makes room in the numbering for chunks[from:to] to gain some
// elements, by moving the side that has fewer chunks. Of the chunks in the
// range, only the first is kept in step.
func (l *List) renumber(from, to, gain int) {
	chunks := l.chunks.items()
	moved := chunks[to:]
	if from < len(moved) {
		moved, gain = chunks[:from+1], -gain
	}
	for _, c := range moved {
		c.base += gain
	}
}

// tidy follows an edit of chunks[from:to]. It drops the empty ones and merges
// small neighbours, so that the number of chunks follows the list's size.
func (l *List) tidy(from, to int) {
	from, to = max(from-1, 0), min(to+1, l.chunks.len())
	window := l.chunks.items()[from:to]
	kept := window[:0]
	for _, c := range window {
		var previous *chunk
		if len(kept) > 0 {
			previous = kept[len(kept)-1]
		}
		switch {
		case c.count == 0:
		case previous != nil && !previous.cold() && !c.cold() && previous.entries.len()+c.entries.len() <= chunkBytes/2:
			end := previous.entries.len()
			copy(l.spliceEntries(previous, end, end, c.entries.len()), c.entries.items())
			previous.count += c.count
		default:
			l.shrink(c)
			kept = append(kept, c)
			continue
		}
		l.release(c)
		if previous != nil {
			l.changes.touch(previous)
		}
	}
	if len(kept) < len(window) {
		l.spliceChunks(from+len(kept), to)
	}
}
