package stream

import (
	"encoding/binary"

	"github.com/millrace/millrace/internal/state/codec"
)

// Fields are an entry's names and values in their stored form. They alias
// bytes that the receiver must not keep.
type Fields struct {
	Names, Values []byte
}

// Pack encodes alternating names and values, reusing f's memory.
func (f *Fields) Pack(pairs [][]byte) {
	names, values := binary.AppendUvarint(f.Names[:0], uint64(len(pairs)/2)), f.Values[:0]
	for i := 0; i+1 < len(pairs); i += 2 {
		names, values = codec.AppendBytes(names, pairs[i]), codec.AppendBytes(values, pairs[i+1])
	}
	f.Names, f.Values = names, values
}

// Equal reports whether both have the same names and values, in the same order.
func (f Fields) Equal(other Fields) bool {
	return string(f.Names) == string(other.Names) && string(f.Values) == string(other.Values)
}

// Pairs returns the number of fields, and a reader of them.
func (f Fields) Pairs() (int, PairReader) {
	n, at := uvarintAt(f.Names, 0)
	return int(n), PairReader{f.Names[at:], f.Values}
}

// Value returns the value of the first field with this name, or nil.
func (f Fields) Value(name string) []byte {
	n, pairs := f.Pairs()
	for range n {
		if found, value := pairs.Name(), pairs.Value(); string(found) == name {
			return value
		}
	}
	return nil
}

// ValueAt finds the value that is stored from an offset of values on: 0 for the
// first, and where each ends for the next.
func ValueAt(values []byte, offset int) (start, size int) {
	n, start := uvarintAt(values, offset)
	return start, int(n)
}

// AppendPairs undoes Pack. The names and values alias f.
func (f Fields) AppendPairs(dst [][]byte) [][]byte {
	n, pairs := f.Pairs()
	for range n {
		dst = append(dst, pairs.Name(), pairs.Value())
	}
	return dst
}

// A PairReader steps through the fields of one entry.
type PairReader struct {
	names, values []byte
}

// Name returns the next field's name.
func (p *PairReader) Name() []byte { return cutItem(&p.names) }

// Value returns the next field's value.
func (p *PairReader) Value() []byte { return cutItem(&p.values) }

func cutItem(list *[]byte) []byte {
	start, size := ValueAt(*list, 0)
	item := (*list)[start:][:size]
	*list = (*list)[start+size:]
	return item
}
