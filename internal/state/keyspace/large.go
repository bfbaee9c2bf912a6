package keyspace

import (
	"github.com/millrace/millrace/internal/state/list"
	"github.com/millrace/millrace/internal/state/stream"
)

// A key is large from either of these.
const (
	LargeElements = 1000
	largeKeyBytes = 1 << 20
)

// Large reports whether deleting the key destroys much. A cold value that is one record, such as a short string, is not read for that.
func (o *Object) Large() bool {
	if o.Cold() {
		return o.state&stateHasParts != 0 && o.largeInStore()
	}
	bytes, elements := int64(o.resident()), 0
	switch v := o.value.(type) {
	case stream.Editor:
		bytes, elements = v.Bytes(), v.Len()
	case list.Editor:
		bytes, elements = bytes+int64(v.ColdBytes()), v.Len()
	case interface{ Len() int }:
		if o.kind != KindString {
			elements = v.Len()
		}
	}
	return bytes >= largeKeyBytes || elements >= LargeElements
}

// largeInStore reads no more of a cold value than it takes to tell. One that cannot be read counts as large.
func (o *Object) largeInStore() bool {
	if o.kind == KindList { // Its head and index have its length, and its chunks stay cold.
		v, err := readValue(o.db.keyspace.store, stubOf(o))
		l, ok := v.(list.Editor)
		return err != nil || !ok || l.Len() >= LargeElements || l.Memory()+l.ColdBytes() >= largeKeyBytes
	}
	start, end := objectSpan(o.state.valuePrefix(), o.number)
	parts, bytes := 0, 0
	return o.db.keyspace.store.Records(start, end, func(key, record []byte) error {
		parts, bytes = parts+1, bytes+len(key)+len(record)
		if parts > LargeElements || bytes >= largeKeyBytes {
			return errReadEnough
		}
		return nil
	}) != nil
}
