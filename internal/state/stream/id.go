package stream

import (
	"cmp"
	"math"
	"strconv"

	"github.com/millrace/millrace/internal/state/codec"
)

// An ID identifies an entry: a time in milliseconds, and a sequence number.
type ID struct {
	Ms, Seq uint64
}

// MaxID is the greatest ID. The least is the zero ID, which no entry has.
var MaxID = ID{math.MaxUint64, math.MaxUint64}

// Less reports whether id sorts before other.
func (id ID) Less(other ID) bool {
	return id.Ms < other.Ms || (id.Ms == other.Ms && id.Seq < other.Seq)
}

// Compare orders IDs as cmp.Compare orders numbers.
func (id ID) Compare(other ID) int {
	if id.Ms != other.Ms {
		return cmp.Compare(id.Ms, other.Ms)
	}
	return cmp.Compare(id.Seq, other.Seq)
}

// Min returns the lesser of two IDs.
func (id ID) Min(other ID) ID {
	if other.Less(id) {
		return other
	}
	return id
}

// Next returns the ID after id, or false if id is MaxID.
func (id ID) Next() (ID, bool) {
	if id.Seq == math.MaxUint64 {
		return ID{id.Ms + 1, 0}, id != MaxID
	}
	return ID{id.Ms, id.Seq + 1}, true
}

// NextAt returns the ID that XADD with * chooses after id at a time in Unix ms, or
// false if id is MaxID.
func (id ID) NextAt(now int64) (ID, bool) {
	if now > 0 && uint64(now) > id.Ms {
		return ID{Ms: uint64(now)}, true
	}
	return id.Next()
}

// Prev returns the ID before id, or false if id is zero.
func (id ID) Prev() (ID, bool) {
	if id.Seq == 0 {
		return ID{id.Ms - 1, math.MaxUint64}, id.Ms != 0
	}
	return ID{id.Ms, id.Seq - 1}, true
}

func (id ID) String() string {
	return strconv.FormatUint(id.Ms, 10) + "-" + strconv.FormatUint(id.Seq, 10)
}

// Encode writes id as its difference from base: two bytes for a near
// successor, and correct, by wrapping around, for any pair.
func (id ID) Encode(w *codec.Writer, base ID) {
	if id.Ms == base.Ms {
		w.Byte(0).Uint(id.Seq - base.Seq)
	} else {
		w.Uint(id.Ms - base.Ms).Uint(id.Seq)
	}
}

// DecodeID reads what Encode wrote with the same base.
func DecodeID(r *codec.Reader, base ID) ID {
	return base.plus(r.Uint(), r.Uint())
}

func (id ID) plus(msDelta, seq uint64) ID {
	if msDelta == 0 {
		return ID{id.Ms, id.Seq + seq}
	}
	return ID{id.Ms + msDelta, seq}
}
