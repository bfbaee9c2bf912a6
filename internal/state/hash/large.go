package hash

import (
	"bytes"

	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/members"
	"github.com/millrace/millrace/internal/state/ranked"
)

type cell struct {
	value  []byte
	expiry int64
}

func writeCell(w *codec.Writer, c cell) { w.Bytes(c.value).Int(c.expiry) }
func readCell(r *codec.Reader) cell     { return cell{bytes.Clone(r.Bytes()), ReadExpiry(r)} }

// large keeps fields in a table, and those that expire in a schedule as well.
type large struct {
	table      *members.Table[cell]
	valueBytes int
	schedule   ranked.Tree // scored by expiry, which a float64 holds exactly
	next       int64       // the schedule's first score
}

// newLarge copies a layout. Every field keeps its index.
func newLarge(source layout) *large {
	l := &large{table: new(members.Table[cell])}
	for i := range source.count() {
		l.add(source.at(i))
		l.setExpiry(i, source.expiryAt(i))
	}
	return l
}

func (l *large) count() int             { return l.table.Len() }
func (l *large) index(field []byte) int { return l.table.Index(field) }
func (l *large) nextExpiry() int64      { return l.next }
func (l *large) firstToExpire() int     { return l.index(members.View(l.schedule.At(0).Member)) }

func (l *large) memory() int {
	return l.table.Memory() + l.valueBytes + l.schedule.Len()*ranked.EntryOverhead
}

func (l *large) at(i int) (field, value []byte) {
	name, c := l.table.At(i)
	return members.View(name), c.value
}

func (l *large) expiryAt(i int) int64 {
	_, c := l.table.At(i)
	return c.expiry
}

func (l *large) add(field, value []byte) {
	c := cell{value: bytes.Clone(value)}
	l.table.Add(string(field), c)
	l.valueBytes += cap(c.value)
}

func (l *large) setValue(i int, value []byte) {
	_, c := l.table.At(i)
	l.valueBytes -= cap(c.value)
	const smallestAllocation = 8
	if fits := len(value) <= cap(c.value) && cap(c.value) <= 2*len(value)+smallestAllocation; !fits {
		c.value = nil
	}
	c.value = append(c.value[:0], value...)
	l.valueBytes += cap(c.value)
	l.table.SetAt(i, c)
}

func (l *large) setExpiry(i int, expiry int64) {
	field, c := l.table.At(i)
	l.reschedule(field, c.expiry, expiry)
	l.table.SetAt(i, cell{c.value, expiry})
}

func (l *large) deleteAt(i int) {
	field, c := l.table.At(i)
	l.reschedule(field, c.expiry, 0)
	l.valueBytes -= cap(c.value)
	l.table.DeleteAt(i)
}

func (l *large) reschedule(field string, from, to int64) {
	if from == to {
		return
	}
	if from != 0 {
		l.schedule.Delete(ranked.Entry{Score: float64(from), Member: field})
	}
	if to != 0 {
		l.schedule.Insert(ranked.Entry{Score: float64(to), Member: field})
	}
	l.next = 0
	if l.schedule.Len() > 0 {
		l.next = int64(l.schedule.At(0).Score)
	}
}
