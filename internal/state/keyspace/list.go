package keyspace

import (
	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/list"
)

// The effects on a list.
const (
	opListPushLeft  = firstKindOp + iota // element
	opListPushRight                      // element
	opListDropLeft                       // count
	opListDropRight                      // count
	opListSet                            // index element
	opListInsert                         // index element
	opListRemove                         // from-right limit element
)

// A List is a key that holds a list. Whoever empties it must delete it.
type List struct {
	*Object
	*list.List
}

// List looks up the list at key.
func (db *DB) List(key []byte) (List, error) {
	o, l, err := lookup[*list.List](db, key)
	return List{o, l}, err
}

// CreateList makes an empty list, in place of whatever has the name.
func (db *DB) CreateList(key []byte) List { return db.create(key, KindList).AsList() }

// AsList returns the handle of an object that holds a list.
func (o *Object) AsList() List {
	l, _ := o.value.(*list.List)
	return List{o, l}
}

// Push adds an element at one end.
func (l List) Push(end list.End, element []byte) {
	l.record(opListPushLeft + byte(end)).Bytes(element)
	l.List.Push(end, element)
}

// Drop removes n elements from one end, where 0 <= n <= Len.
func (l List) Drop(end list.End, n int) {
	if n > 0 {
		l.record(opListDropLeft + byte(end)).Size(n)
		l.List.Drop(end, n)
	}
}

// Set replaces the element with index i, where 0 <= i < Len.
func (l List) Set(i int, element []byte) {
	l.record(opListSet).Size(i).Bytes(element)
	l.List.Set(i, element)
}

// Insert adds an element that then has index i, where 0 <= i <= Len.
func (l List) Insert(i int, element []byte) {
	l.record(opListInsert).Size(i).Bytes(element)
	l.List.Insert(i, element)
}

// Remove takes out the matches that are nearest to one end, up to limit of
// them, and returns how many there were. Without a match it has no effect.
func (l List) Remove(target []byte, from list.End, limit int) int {
	nearest := l.Index(target, from)
	if nearest < 0 {
		return 0
	}
	l.record(opListRemove).Bool(from == list.Right).Size(limit).Bytes(target)
	return l.List.Remove(target, from, nearest, limit)
}

type listBehavior struct{}

func (listBehavior) empty(*Object) value { return new(list.List) }

func (listBehavior) clone(from, _ *Object) value { return from.AsList().Clone() }

func (listBehavior) replay(o *Object, op byte, r *codec.Reader) {
	l := o.AsList()
	switch op {
	case opListPushLeft, opListPushRight:
		l.Push(list.End(op-opListPushLeft), r.Bytes())
		return
	case opListDropLeft, opListDropRight:
		if n := r.Size(); n <= l.Len() {
			l.Drop(list.End(op-opListDropLeft), n)
			return
		}
	case opListSet:
		if i := r.Size(); i < l.Len() {
			l.Set(i, r.Bytes())
			return
		}
	case opListInsert:
		if i := r.Size(); i <= l.Len() {
			l.Insert(i, r.Bytes())
			return
		}
	case opListRemove:
		from := list.Left
		if r.Bool() {
			from = list.Right
		}
		if limit := r.Size(); l.Remove(r.Bytes(), from, limit) > 0 {
			return
		}
	}
	r.Fail()
}

func (listBehavior) digest(o *Object, d *digester) {
	for i, element := range o.AsList().Walk(list.Left, 0) {
		d.Size(i).Bytes(element)
		d.item()
	}
}
