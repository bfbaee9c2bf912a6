package keyspace

import (
	"errors"

	"github.com/millrace/millrace/internal/state/list"
	"github.com/millrace/millrace/internal/state/stream"
)

// Verify reads every stream entry and cold value, and names each key that is damaged.
// The rest was checked as it was loaded.
func (k *Keyspace) Verify() error {
	var faults []error
	for _, db := range k.dbs {
		for i := range db.Len() {
			if err := db.view(i).verify(); err != nil {
				faults = append(faults, err)
			}
		}
	}
	for s := range k.streams() {
		if err := s.Verify(); err != nil {
			faults = append(faults, s.damaged(err))
		}
	}
	return errors.Join(faults...)
}

// verify reads all that is cold of a value that is no stream, and keeps none of it.
func (o *Object) verify() error {
	return errors.Unwrap(stream.Guard(func() {
		o := o.borrow()
		o.Load()
		if l := o.AsList(); o.kind == KindList && l.ColdBytes() > 0 {
			for range l.Walk(list.Left, 0) {
			}
		}
	}))
}
