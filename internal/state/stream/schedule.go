package stream

import (
	"encoding/binary"
	"iter"

	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/ranked"
)

// MaxScheduleMs is the latest time for which an entry can be scheduled.
const MaxScheduleMs = 1<<53 - 1

// A schedule is the entries that wait to be added. Each is known by a token: an
// ID made of its due time and a serial number, which is also their order.
//
// In the tree the time is the score, and the member is the rest:
//
//	member = serial:u64 size names values     the serial is big-endian, to sort
type schedule struct {
	entries ranked.Tree
	issued  uint64 // the last serial

	savedUpTo      uint64 // the last serial that a checkpoint has seen
	added, removed []ID   // since then
}

const serialLen = 8

func tokenOf(e ranked.Entry) ID {
	return ID{uint64(e.Score), binary.BigEndian.Uint64([]byte(e.Member[:serialLen]))}
}

func scheduledMemory(e ranked.Entry) int { return ranked.EntryOverhead + len(e.Member) + serialLen }

func (s *schedule) find(token ID) (rank int, found bool) {
	rank = s.entries.Count(func(e ranked.Entry) bool { return tokenOf(e).Less(token) })
	return rank, rank < s.entries.Len() && tokenOf(s.entries.At(rank)) == token
}

func (s *schedule) clone() schedule {
	c := schedule{issued: s.issued}
	for e := range s.entries.Range(0, s.entries.Len(), false) {
		c.entries.Insert(e)
		c.added = append(c.added, tokenOf(e))
	}
	return c
}

// Schedule keeps an entry for a time from 0 to MaxScheduleMs, and returns its token.
func (s Editor) Schedule(due int64, fields Fields) ID {
	schedule := &s.ensureUpkeep().schedule
	schedule.issued++
	token := ID{uint64(due), schedule.issued}
	var header [serialLen + binary.MaxVarintLen64]byte
	start := binary.AppendUvarint(binary.BigEndian.AppendUint64(header[:0], token.Seq), uint64(len(fields.Names)))
	s.insertScheduled(ranked.Entry{Score: float64(due), Member: string(start) + string(fields.Names) + string(fields.Values)})
	schedule.added = append(schedule.added, token)
	return token
}

// LastSerial returns the serial number in the newest token.
func (s *Stream) LastSerial() uint64 {
	if s.upkeep == nil {
		return 0
	}
	return s.upkeep.schedule.issued
}

// SetLastSerial lets a stream that is being restored keep its tokens. It must
// end at least as high as each of theirs.
func (s Editor) SetLastSerial(serial uint64) { s.ensureUpkeep().schedule.issued = serial }

func (s *Stream) insertScheduled(e ranked.Entry) {
	s.upkeep.schedule.entries.Insert(e)
	s.extraMemory += scheduledMemory(e)
}

// IsScheduled reports whether an entry waits under the token.
func (s *Stream) IsScheduled(token ID) bool {
	if s.upkeep == nil {
		return false
	}
	_, found := s.upkeep.schedule.find(token)
	return found
}

// Unschedule forgets an entry that IsScheduled.
func (s Editor) Unschedule(token ID) {
	schedule := &s.upkeep.schedule
	rank, _ := schedule.find(token)
	s.extraMemory -= scheduledMemory(schedule.entries.DeleteAt(rank))
	if token.Seq <= schedule.savedUpTo {
		schedule.removed = append(schedule.removed, token)
	}
}

// ScheduledCount returns the number of entries that wait.
func (s *Stream) ScheduledCount() int {
	if s.upkeep == nil {
		return 0
	}
	return s.upkeep.schedule.entries.Len()
}

// A Scheduled is an entry that waits to be added.
type Scheduled struct {
	Token ID
	body  string
}

func scheduledOf(e ranked.Entry) Scheduled { return Scheduled{tokenOf(e), e.Member[serialLen:]} }

// DueAt returns when the entry is to be added, in Unix ms.
func (e Scheduled) DueAt() int64 { return int64(e.Token.Ms) }

// Unpack copies the entry's fields into f, reusing its memory.
func (e Scheduled) Unpack(f *Fields) {
	size, at := binary.Uvarint([]byte(e.body[:min(len(e.body), binary.MaxVarintLen64)]))
	f.Names, f.Values = append(f.Names[:0], e.body[at:][:size]...), append(f.Values[:0], e.body[at:][size:]...)
}

// NextScheduled returns the entry that falls due first. There must be one.
func (s *Stream) NextScheduled() Scheduled { return scheduledOf(s.upkeep.schedule.entries.At(0)) }

// AllScheduled yields the entries as they fall due. Nothing may change meanwhile.
func (s *Stream) AllScheduled() iter.Seq[Scheduled] {
	return func(yield func(Scheduled) bool) {
		if s.ScheduledCount() == 0 {
			return
		}
		for e := range s.upkeep.schedule.entries.Range(0, s.ScheduledCount(), false) {
			if !yield(scheduledOf(e)) {
				return
			}
		}
	}
}

// save gives each entry a part of its own: entries come and go at any place in
// the order, so larger parts would mostly be rewritten for one change.
func (s *schedule) save(w partWriter) {
	key := make([]byte, 0, identifiedLen)
	for _, token := range s.removed {
		w.parts.Delete(identified(key, partScheduled, token))
	}
	for _, token := range s.added {
		if rank, found := s.find(token); found {
			w.Buf = append(w.Buf, scheduledOf(s.entries.At(rank)).body...)
			w.put(identified(key, partScheduled, token))
		}
	}
	s.savedUpTo, s.added, s.removed = s.issued, nil, nil
}

func (s *Stream) loadScheduled(key []byte, r *codec.Reader) {
	body := r.Rest()
	if s.upkeep == nil || len(key) != identifiedLen || len(codec.NewReader(body).Bytes()) == 0 {
		r.Fail()
		return
	}
	s.insertScheduled(ranked.Entry{Score: float64(binary.BigEndian.Uint64(key[1:])), Member: string(key[numberedLen:]) + string(body)})
}
