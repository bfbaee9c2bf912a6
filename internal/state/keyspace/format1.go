package keyspace

import (
	"slices"

	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/stream"
)

// In format 1, lowering a stream's last ID skipped a position if the deleted
// entries above that ID shared a block with a live one. Blocks differ between a
// writer and whoever replays its log, so the log does not say whether it skipped.
// Replay never skips. It guesses from its own blocks what the writer did, and
// corrects the guess at the next XDEL, whose effects name an ID as well.

// A skip is a place where the writer of a format 1 log may have skipped a position.
type skip struct {
	at    stream.Position // of the next entry, as it is numbered here
	taken bool
	known bool
}

// noteSkip precedes the replay of a change to the last ID.
func (s Stream) noteSkip(lastID stream.ID) {
	k := s.db.keyspace
	if k.format > Format1 || !s.ReopensIDs(lastID) {
		return
	}
	k.skips[s.Object] = append(k.skips[s.Object], skip{at: s.NextPosition(), taken: s.LastBlockEndsAbove(lastID)})
}

// inheritSkips makes a copy of a stream number its entries as the original does.
func (s Stream) inheritSkips(original *Object) {
	if skips := s.db.keyspace.skips; len(skips[original]) > 0 {
		skips[s.Object] = slices.Clone(skips[original])
	}
}

// decodeDeleted reads the position of an entry to delete, as it is numbered here.
func (s Stream) decodeDeleted(r *codec.Reader) stream.Position {
	skips := s.db.keyspace.skips[s.Object]
	if slices.ContainsFunc(skips, func(each skip) bool { return !each.known }) {
		s.checkSkips(skips, *r)
	}
	return withoutSkips(r.Uint(), skips)
}

func withoutSkips(logged stream.Position, skips []skip) stream.Position {
	for _, each := range skips {
		if each.taken && logged > each.at {
			logged--
		}
	}
	return logged
}

// checkSkips compares the greatest position that an XDEL logged with that of the
// greatest ID that it logged. ahead is at the operands of one of its deletions.
func (s Stream) checkSkips(skips []skip, ahead codec.Reader) {
	logged, id, named := s.lastDeleted(&ahead)
	var cursor stream.Cursor
	cursor.Open(s.Stream)
	if !named || stream.Guard(func() { named = cursor.Find(id) }) != nil || !named {
		return
	}
	taken := int(logged - cursor.Position()) // how many skips must precede the entry
	before := skips
	for len(before) > 0 && before[len(before)-1].at > cursor.Position() {
		before = before[:len(before)-1]
	}
	for _, each := range before {
		if each.taken {
			taken--
		}
	}
	for i := range slices.Backward(before) {
		switch each := &before[i]; {
		case each.known:
		case taken > 0 && !each.taken:
			each.taken, taken = true, taken-1
		case taken < 0 && each.taken:
			each.taken, taken = false, taken+1
		}
		before[i].known = true
	}
}

// lastDeleted reads on to the end of a deletion by ID. A trim names no ID.
func (s Stream) lastDeleted(r *codec.Reader) (greatest stream.Position, id stream.ID, named bool) {
	for op := byte(opStreamDelete); r.Err() == nil; op = r.Byte() {
		switch op {
		case opStreamDelete:
			greatest = max(greatest, r.Uint())
			r.Size()
		case opGroupAcknowledge, opGroupSettle:
			r.Bytes()
			if op == opGroupSettle {
				r.Byte()
			}
			s.db.keyspace.decodeIDs(r)
		case opStreamMarkDeleted:
			return greatest, stream.DecodeID(r, s.Counters().MaxDeletedID), true
		default:
			return 0, id, false
		}
	}
	return 0, id, false
}
