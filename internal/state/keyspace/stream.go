package keyspace

import (
	"iter"
	"slices"

	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/stream"
)

// The effects on a stream. Lists of IDs are encoded each against the one before.
const (
	opStreamAdd         = firstKindOp + iota // id (against the last ID) names values
	opStreamAddAlike                         // id values; the names of the add before it
	opStreamTrim                             // count
	opStreamDelete                           // position size
	opStreamMarkDeleted                      // id
	opStreamSetCounters                      // last-id max-deleted-id entries-added
	opStreamConfigure                        // seconds max-size
	opStreamRemember                         // producer idempotent-id id
	opStreamDuplicate
	opStreamExpire // time
	opGroupCreate  // group id

	// These begin with the group's name.
	opGroupDestroy
	opGroupSetLastID      // id
	opGroupCreateConsumer // consumer time
	opGroupDeleteConsumer // consumer
	opGroupActivate       // consumer time
	opGroupAssign         // has-owner [consumer time] count (id deliveries)...
	opGroupAcknowledge    // count id...
	opGroupSettle         // counter count id...
	opGroupRequeue        // count (id deliveries)...
	opGroupTally          // counter amount
	opGroupSetPolicy      // policy

	// These do not begin with a group's name.
	opStreamSetRetention // retention
	opStreamSchedule     // time names values
	opStreamUnschedule   // token
	opStreamSetCounts    // added duplicates

	// Format 2 added these. The first begins with a group's name.
	opGroupKeepCopy        // id names values
	opStreamOvertake       // count (cursor unread)...
	opStreamDropReferences // count id...
	opStreamSetLastSerial  // serial

	// Format 2 added these too, and all begin with a group's name.
	opGroupSetFlowPolicy // policy flow
	opGroupEnqueue       // count (position key)... id
	opGroupTake          // count (position id)...
	opGroupHold          // count (position id key)...
	opGroupPostpone      // position count id
	opGroupSpend         // time count
)

// streamScratch is memory that stream effects reuse.
type streamScratch struct {
	ids        []stream.ID
	deliveries []stream.Delivery
	keyed      []stream.Keyed
}

// A Stream is a key that holds a stream.
type Stream struct {
	*Object
	*stream.Stream
}

// Stream looks up the stream at key.
func (db *DB) Stream(key []byte) (Stream, error) {
	o, editor, err := lookup[stream.Editor](db, key, KindStream)
	return Stream{o, editor.ReadOnly()}, err
}

// CreateStream makes an empty stream under a free name.
func (db *DB) CreateStream(key []byte) Stream { return db.create(key, KindStream).AsStream() }

// AsStream returns the handle of an object that holds a stream.
func (o *Object) AsStream() Stream { return Stream{o, editorOf[stream.Editor](o).ReadOnly()} }

func (s Stream) edit() stream.Editor { return editorOf[stream.Editor](s.Object) }

// streams yields every stream. The caller may change them, but not the keys.
func (k *Keyspace) streams() iter.Seq[Stream] {
	return func(yield func(Stream) bool) {
		for _, db := range k.dbs {
			for _, s := range db.keys.All() {
				if o := s.object; o != nil && o.kind == KindStream && !yield(o.AsStream()) {
					return
				}
			}
		}
	}
}

// Add appends an entry.
func (s Stream) Add(id stream.ID, fields stream.Fields) {
	j := &s.db.keyspace.journal
	if string(j.fieldNames) == string(fields.Names) {
		id.Encode(s.record(opStreamAddAlike), s.Counters().LastID)
	} else {
		id.Encode(s.record(opStreamAdd), s.Counters().LastID)
		j.Bytes(fields.Names)
		j.fieldNames = append(j.fieldNames[:0], fields.Names...)
	}
	j.Bytes(fields.Values)
	s.edit().Add(id, fields)
	s.review()
}

// Trim removes the n oldest entries.
func (s Stream) Trim(n int) {
	if n > 0 {
		s.record(opStreamTrim).Size(n)
		s.edit().Trim(n)
		s.reviewOrderings()
	}
}

// TrimCounting is Trim for entries that groups may not have read. Each group
// counts those. It may read blocks, before it changes anything.
func (s Stream) TrimCounting(n int) {
	overtakings := s.Overtakings(n)
	s.Trim(n)
	switch {
	case len(overtakings) == 0:
	case s.db.keyspace.format == Format1:
		for i, g := range s.Groups() {
			s.GroupAt(i).Tally(stream.TrimmedUnread, g.UnreadIn(overtakings))
		}
	default:
		s.overtake(overtakings)
	}
}

func (s Stream) overtake(list []stream.Overtaking) {
	w := s.record(opStreamOvertake).Size(len(list))
	var previous stream.ID
	for _, o := range list {
		o.Cursor.Encode(w, previous)
		w.Size(o.Unread)
		previous = o.Cursor
	}
	s.edit().Overtake(list)
}

func decodeOvertakings(r *codec.Reader) (list []stream.Overtaking) {
	var cursor stream.ID
	for range r.Count() {
		cursor = stream.DecodeID(r, cursor)
		list = append(list, stream.Overtaking{Cursor: cursor, Unread: r.Size()})
	}
	return list
}

// DropReferences takes entries that are being deleted off every pending list,
// except where a group has its own copy. If none is pending, there is no effect.
func (s Stream) DropReferences(ids []stream.ID) {
	switch {
	case s.db.keyspace.format == Format1:
		for i := range s.Groups() {
			s.GroupAt(i).Settle(ids, stream.DeletedPending)
		}
	case slices.ContainsFunc(ids, s.IsReferenced):
		encodeIDs(s.record(opStreamDropReferences), ids)
		s.edit().DropReferences(ids)
		s.review()
	}
}

// DeleteEntry removes the entry at pos, whose values take size bytes.
func (s Stream) DeleteEntry(pos stream.Position, size int) bool {
	s.record(opStreamDelete).Uint(pos).Size(size)
	s.reviewOrderings()
	return s.edit().DeleteEntry(pos, size)
}

// DeleteEntries is DeleteEntry for any number of live entries of one block, which no group may still need.
func (s Stream) DeleteEntries(victims []stream.Victim) {
	for _, v := range victims {
		s.record(opStreamDelete).Uint(v.Position).Size(v.Size)
	}
	if len(victims) > 0 {
		s.edit().DeleteEntries(victims)
	}
}

// MarkDeleted raises the greatest deleted ID to id.
func (s Stream) MarkDeleted(id stream.ID) {
	id.Encode(s.record(opStreamMarkDeleted), s.Counters().MaxDeletedID)
	s.edit().MarkDeleted(id)
}

// SetCounters overwrites the counters.
func (s Stream) SetCounters(counters stream.Counters) {
	w := s.record(opStreamSetCounters)
	counters.LastID.Encode(w, stream.ID{})
	counters.MaxDeletedID.Encode(w, stream.ID{})
	w.Uint(counters.EntriesAdded)
	s.edit().SetCounters(counters)
}

// ConfigureIdempotency changes the settings, and forgets every idempotent ID.
func (s Stream) ConfigureIdempotency(settings stream.IdempotencySettings) {
	s.record(opStreamConfigure).Int(settings.Seconds).Int(settings.MaxSize)
	s.edit().ConfigureIdempotency(settings)
}

// Remember records an idempotent ID.
func (s Stream) Remember(producer, idempotentID []byte, id stream.ID) {
	id.Encode(s.record(opStreamRemember).Bytes(producer).Bytes(idempotentID), s.Counters().LastID)
	s.edit().Remember(producer, idempotentID, id)
	s.reschedule()
}

// CountDuplicate notes a repeated add.
func (s Stream) CountDuplicate() {
	s.record(opStreamDuplicate)
	s.edit().CountDuplicate()
}

// SetIdempotencyCounts overwrites the running totals of idempotent adds.
func (s Stream) SetIdempotencyCounts(added, duplicates int64) {
	s.record(opStreamSetCounts).Int(added).Int(duplicates)
	s.edit().SetIdempotencyCounts(added, duplicates)
}

// Expire forgets the idempotent IDs that are too old at now.
func (s Stream) Expire(now int64) {
	s.record(opStreamExpire).Int(now)
	s.edit().Expire(now)
}

type streamBehavior struct{}

func (streamBehavior) empty(o *Object) value { return stream.New(o.db.keyspace.cache, o.number) }

func (streamBehavior) clone(from, to *Object) value {
	to.AsStream().inheritSkips(from)
	return from.AsStream().edit().Clone(to.number)
}

func (streamBehavior) replay(o *Object, op byte, r *codec.Reader) {
	switch s := o.AsStream(); op {
	case opStreamAdd, opStreamAddAlike:
		s.replayAdd(op, r)
	case opStreamTrim:
		s.Trim(r.SizeUpTo(s.Len()))
	case opStreamDelete:
		r.Require(s.DeleteEntry(s.decodeDeleted(r), r.Size()))
	case opStreamMarkDeleted:
		s.MarkDeleted(stream.DecodeID(r, s.Counters().MaxDeletedID))
	case opStreamSetCounters:
		lastID := stream.DecodeID(r, stream.ID{})
		s.noteSkip(lastID)
		s.SetCounters(stream.Counters{LastID: lastID, MaxDeletedID: stream.DecodeID(r, stream.ID{}), EntriesAdded: r.Uint()})
	case opStreamOvertake:
		s.overtake(decodeOvertakings(r))
	case opStreamDropReferences:
		s.DropReferences(s.db.keyspace.decodeIDs(r))
	case opStreamConfigure:
		s.ConfigureIdempotency(stream.IdempotencySettings{Seconds: r.Int(), MaxSize: r.Int()})
	case opStreamRemember:
		s.Remember(r.Bytes(), r.Bytes(), stream.DecodeID(r, s.Counters().LastID))
	case opStreamDuplicate:
		s.CountDuplicate()
	case opStreamSetCounts:
		s.SetIdempotencyCounts(r.Int(), r.Int())
	case opStreamExpire:
		s.Expire(r.Int())
	case opStreamSetRetention, opStreamSchedule, opStreamUnschedule, opStreamSetLastSerial:
		s.replayUpkeep(op, r)
	case opGroupCreate:
		s.CreateGroup(r.Bytes(), stream.DecodeID(r, stream.ID{}))
	default:
		if g := s.Group(r.Bytes()); g.Exists() {
			g.replay(op, r)
		} else {
			r.Fail()
		}
	}
}

func (s Stream) replayAdd(op byte, r *codec.Reader) {
	last := s.Counters().LastID
	id, fields := stream.DecodeID(r, last), stream.Fields{Names: s.db.keyspace.journal.fieldNames}
	if op == opStreamAdd {
		fields.Names = r.Bytes()
	}
	fields.Values = r.Bytes()
	if !last.Less(id) || len(fields.Names) == 0 || r.Err() != nil {
		r.Fail()
		return
	}
	s.Add(id, fields)
}

func (streamBehavior) digest(o *Object, d *digester) {
	s := o.AsStream()
	counters, idempotency := s.Counters(), s.Idempotency()
	d.Byte('s').Text(counters.LastID.String()).Text(counters.MaxDeletedID.String()).Uint(counters.EntriesAdded)
	d.Int(idempotency.Seconds).Int(idempotency.MaxSize).Size(idempotency.Tracked).Int(idempotency.Added).Int(idempotency.Duplicates)
	d.Uint(s.NextPosition())
	d.item()
	for producer, names := range s.Producers() {
		for i, name := range names {
			id, _ := s.Recall([]byte(producer), []byte(name))
			d.Byte('i').Text(producer).Size(i).Text(name).Text(id.String())
			d.item()
		}
	}
	var cursor stream.Cursor
	cursor.Open(s.Stream)
	for cursor.Select(stream.After(stream.ID{}, stream.NoLimit)); cursor.Next(); d.item() {
		cursor.ID().Encode(d.Byte('e').Uint(cursor.Position()), stream.ID{})
		d.Bytes(cursor.Fields().Names).Bytes(cursor.Fields().Values)
	}
	for _, g := range s.Groups() {
		digestGroup(g, d)
	}
	digestUpkeep(s, d)
}
