package keyspace

import (
	"encoding/binary"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/codec"
)

// Checkpoint records, in key order. Object numbers are big-endian u64.
//
//	'c' name          a catalog entry
//	'm'               the next object number, the space of each database, and any format above 1
//	'o' number        kind, space, key, expiry, then the value's head
//	'o' number part   a part or page of that value
//
// Those are the index, which a start reads. From format 2, a value that is neither
// tiny nor a stream is stored apart from it:
//
//	'o' number        kind+apartFlag, space, key, expiry, whether it has parts, its fields' next expiry
//	'v' number        the value's head
//	'v' number part   a part of that value
//	'w' number page   a page of it, which is read only when it is needed
//
// A value that has parts in the index, from format 1, keeps them there.
const (
	recordCatalog = 'c'
	recordMeta    = 'm'
	recordObject  = 'o'
	recordValue   = checkpoint.ValueRecords
	recordPage    = checkpoint.PageRecords
	objectKeyLen  = 9

	apartFlag = 0x80
	// maxInlineBytes is the largest head that is not worth a record of its own.
	maxInlineBytes = 192
)

func (s objectState) valuePrefix() byte {
	if s&stateApart != 0 {
		return recordValue
	}
	return recordObject
}

func (s objectState) pagePrefix() byte {
	if s&stateApart != 0 {
		return recordPage
	}
	return recordObject
}

func appendObjectKey(dst []byte, prefix byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, prefix), number)
}

// objectSpan covers an object's records under one prefix.
func objectSpan(prefix byte, number uint64) (start, end []byte) {
	both := appendObjectKey(appendObjectKey(make([]byte, 0, 2*objectKeyLen), prefix, number), prefix, number+1)
	return both[:objectKeyLen:objectKeyLen], both[objectKeyLen:]
}

// A storedName is how an object's record in the index begins.
type storedName struct {
	kind     Kind
	apart    bool
	space    int
	key      []byte
	expireAt int64
}

func writeName(w *codec.Writer, o *Object) {
	w.Byte(byte(o.kind)).Size(o.db.space).Text(o.key).Int(o.expireAt)
}

func readName(r *codec.Reader) storedName {
	first := r.Byte()
	return storedName{Kind(first &^ apartFlag), first&apartFlag != 0, r.Size(), r.Bytes(), r.Int()}
}
