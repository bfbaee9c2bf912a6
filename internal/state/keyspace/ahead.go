package keyspace

import (
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/list"
)

// Jobs are taken in about the order in which they were written, which is the order of their
// records. So once a run of reads in one window of numbers have each been near the last, the next
// window is worth reading ahead. So are the next chunks of a list that is being drained.
const (
	valuesPerWindow = 512
	// Reads at random make such a run about once in 100,000. They must not cause more, since a
	// window costs as much as hundreds of reads.
	runReads, nearNumbers = 9, valuesPerWindow / 8
	// maxWindowBytes ends a window of large values early.
	maxWindowBytes = 1 << 20
	maxDrainBytes  = 4 << 20
	// maxWanted bounds the windows, and the lists, of one ReadAhead.
	maxWanted = 4
)

// A window is a run of object numbers.
type window struct {
	prefix byte
	index  uint64
}

// A run is the latest reads in a window, each of which was near the one before.
type run struct {
	window
	last  uint64 // an object number
	reads int
}

// A drain is the end of a list that consumers take from. The object may have been deleted or evicted.
type drain struct {
	object *Object
	end    list.End
}

// heading is where the reads of cold data are going.
type heading struct {
	runs    [64]run // each in the place that its window's index chooses
	windows []window
	drains  []drain
}

func (h *heading) noteValue(s stub) {
	number := s.number()
	w := window{s.state().valuePrefix(), number / valuesPerWindow}
	r := &h.runs[w.index%uint64(len(h.runs))]
	near := max(number, r.last)-min(number, r.last) <= nearNumbers
	if r.window != w || !near && r.reads < runReads { // A whole run stands, so that it asks only once.
		*r = run{window: w}
	}
	r.last = number
	r.reads++
	if r.reads == runReads && len(h.windows) < maxWanted {
		h.windows = append(h.windows, window{w.prefix, w.index + 1})
	}
}

func (h *heading) noteDrain(d drain) {
	if len(h.drains) < maxWanted && !slices.Contains(h.drains, d) {
		h.drains = append(h.drains, d)
	}
}

// A ReadAhead reads what consumers will soon need. Run does that, and Admit takes it in.
type ReadAhead struct {
	keyspace *Keyspace
	store    checkpoint.RecordReader
	windows  []window
	lists    []listAhead
}

type listAhead struct {
	*list.ReadAhead
	object *Object
	editor list.Editor
	prefix []byte // of its pages
}

// TakeReadAhead returns nil if there is nothing to read. The one before must have been admitted.
func (k *Keyspace) TakeReadAhead() *ReadAhead {
	var lists []listAhead
	for _, d := range k.ahead.drains {
		o := d.object
		if l, ok := o.value.(list.Editor); ok && l.Draining() {
			if plan := l.PlanReadAhead(d.end, int(min(k.allowance()/16, maxDrainBytes))); plan != nil {
				lists = append(lists, listAhead{plan, o, l, appendObjectKey(nil, o.state.pagePrefix(), o.number)})
			}
		}
	}
	windows := k.ahead.windows
	k.ahead.windows, k.ahead.drains = nil, slices.Delete(k.ahead.drains, 0, len(k.ahead.drains))
	if len(windows)+len(lists) == 0 {
		return nil
	}
	return &ReadAhead{k, k.store, windows, lists}
}

// Run may be called on any goroutine. It leaves errors to whoever needs the record. Values are
// not kept: they are then in the caches below the store when the loop asks.
func (r *ReadAhead) Run() {
	for _, l := range r.lists {
		start, end := l.Span()
		_ = r.store.Records(slices.Concat(l.prefix, start), slices.Concat(l.prefix, end), func(key, page []byte) error {
			l.Take(key[objectKeyLen:], codec.NewReader(page))
			return nil
		})
	}
	for _, w := range r.windows {
		start, end := appendObjectKey(nil, w.prefix, w.index*valuesPerWindow), appendObjectKey(nil, w.prefix, (w.index+1)*valuesPerWindow)
		bytes := 0
		_ = r.store.Records(start, end, func(_, record []byte) error {
			bytes += len(record)
			if bytes > maxWindowBytes {
				return errReadEnough
			}
			return nil
		})
	}
}

// Admit follows Run. It does nothing if the keyspace is discarded.
func (r *ReadAhead) Admit() {
	if r.keyspace.store == nil {
		return
	}
	for _, l := range r.lists {
		if l.object.value == value(l.editor) {
			l.object.AsList().warm(l.Admit)
		}
	}
}
