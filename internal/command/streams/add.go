package streams

import (
	"bytes"
	"math"

	"github.com/millrace/millrace/internal/command/entries"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

type idChoice uint8

const (
	autoID  idChoice = iota // *
	autoSeq                 // ms-*
	givenID
)

// addOptions are XADD's arguments.
type addOptions struct {
	trim       trimOptions
	noMkStream bool
	// An idempotent add has a producer. Without an ID of its own, it goes by its fields.
	producer, idempotentID []byte

	choice idChoice
	id     stream.ID
	pairs  [][]byte
}

func xadd(c *entries.Call) error {
	o := addOptions{trim: trimOptions{replayed: c.Origin == engine.InReplay}}
	if err := o.parse(c); err != nil {
		return err
	}
	s, err := c.DB.Stream(c.Args[1])
	switch {
	case err != nil:
		return err
	case !s.Exists() && o.noMkStream:
		c.Out.Null()
		return nil
	case !s.Exists():
		s = c.CreateStream(c.Args[1])
	case o.producer != nil && c.Origin == engine.InReplay:
		if o.replayIdempotency(s, c.Now) {
			return nil
		}
	case o.producer != nil:
		if first, repeated := s.Recall(o.producer, o.idempotentID); repeated {
			s.CountDuplicate()
			c.WriteID(first)
			return nil
		}
	}
	id, err := o.nextID(s.Counters().LastID, c.Now)
	if err != nil {
		return err
	}
	var decided entries.Cut
	if o.trim.needsEntries() { // a block that cannot be read must stop the add too
		if err := c.Prefetch(o.trim.plan(c, s)); err != nil {
			return err
		}
		decided = o.trim.decide(c, s, id)
	}
	fields := &c.Scratch.Fields
	fields.Pack(o.pairs)
	s.Add(id, *fields)
	if o.producer != nil {
		s.Remember(o.producer, o.idempotentID, id)
	}
	c.Changed(s.Object, config.EventStream, "xadd")
	if o.trim.strategy != noTrim {
		if !o.trim.needsEntries() {
			decided = o.trim.decide(c, s, stream.ID{})
		}
		trim(c, s, &decided)
	}
	c.WriteID(id)
	return nil
}

func (o *addOptions) parse(c *entries.Call) error {
	args := c.Args[2:]
	for len(args) > 0 && string(args[0]) != "*" {
		used, err := o.parseOption(args)
		if err == nil && used == 0 {
			err = o.parseID(args[0])
		}
		if err != nil {
			return err
		}
		if used == 0 {
			break
		}
		args = args[used:]
	}
	switch err := o.trim.check(false); {
	case err != nil:
		return err
	case len(args) < 3 || len(args)%2 == 0:
		return engine.ErrArity(c.Command)
	case o.choice == givenID && o.id == stream.ID{}:
		return resp.Error("ERR The ID specified in XADD must be greater than 0-0")
	}
	o.pairs = args[1:]
	if o.producer != nil && o.idempotentID == nil {
		o.idempotentID = contentID(o.pairs)
	}
	return nil
}

// parseOption returns how many arguments the first option takes, or 0 if there is none.
func (o *addOptions) parseOption(args [][]byte) (used int, err error) {
	switch {
	case len(args[0]) == 0 || args[0][0]-'0' <= 9:
		return 0, nil
	case resp.Is(args[0], "nomkstream"):
		o.noMkStream = true
		return 1, nil
	case resp.Is(args[0], "idmpauto") && len(args) > 1:
		return 2, o.setProducer("IDMPAUTO", args[1], nil)
	case resp.Is(args[0], "idmp") && len(args) > 2:
		return 3, o.setProducer("IDMP", args[1], args[2])
	}
	return o.trim.parseOption(args)
}

func (o *addOptions) setProducer(option string, producer, idempotentID []byte) error {
	switch {
	case o.producer != nil:
		return resp.Error("ERR syntax error, IDMP/IDMPAUTO specified multiple times")
	case len(producer) == 0:
		return resp.Errorf("syntax error, %s requires a non-empty producer ID", option)
	case option == "IDMP" && len(idempotentID) == 0:
		return resp.Error("ERR syntax error, IDMP requires a non-empty idempotent ID")
	}
	o.producer, o.idempotentID = producer, idempotentID
	return nil
}

func (o *addOptions) parseID(arg []byte) (err error) {
	o.choice = givenID
	if ms, ok := bytes.CutSuffix(arg, []byte("-*")); ok && bytes.IndexByte(ms, '-') < 0 {
		o.choice, arg = autoSeq, ms
	}
	o.id, err = entries.ParseID(arg)
	if err == nil && o.producer != nil && !o.trim.replayed {
		return resp.Error("ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs")
	}
	return err
}

func (o *addOptions) nextID(last stream.ID, now int64) (stream.ID, error) {
	following, ok := last.Next()
	id := o.id
	switch {
	case !ok:
		return id, entries.ErrIDsExhausted
	case o.choice == autoID:
		id, _ = last.NextAt(now)
	case o.choice == autoSeq && id.Ms == last.Ms && last.Seq != math.MaxUint64:
		id = following
	case !last.Less(id):
		return id, resp.Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	}
	return id, nil
}

func xsetid(c *entries.Call) error {
	wanted, hasAdded, err := parseSetID(c.Args[2:])
	if err != nil {
		return err
	}
	s, err := c.ExistingStream(c.Args[1])
	if err != nil {
		return err
	}
	current := s.Counters()
	switch {
	case wanted.LastID.Less(current.MaxDeletedID):
		return resp.Error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case s.HasAfter(wanted.LastID):
		return resp.Error("ERR The ID specified in XSETID is smaller than the target stream top item")
	case c.Keyspace().Format() == keyspace.Format1 && s.ReopensIDs(wanted.LastID):
		return keyspace.ErrOldFormat // an older member might number the next entry otherwise
	case !hasAdded:
		wanted.EntriesAdded = current.EntriesAdded
	case wanted.EntriesAdded < uint64(s.Len()):
		return resp.Error("ERR The entries_added specified in XSETID is smaller than the target stream length")
	}
	if wanted.MaxDeletedID == (stream.ID{}) {
		wanted.MaxDeletedID = current.MaxDeletedID
	}
	s.SetCounters(wanted)
	c.Announce(s.Object, config.EventStream, "xsetid")
	c.Out.OK()
	return nil
}

func parseSetID(args [][]byte) (wanted stream.Counters, hasAdded bool, err error) {
	wanted.LastID, err = entries.ParseID(args[0])
	for args = args[1:]; err == nil && len(args) > 0; args = args[2:] {
		switch {
		case len(args) > 1 && resp.Is(args[0], "entriesadded"):
			var added int64
			if added, err = resp.IntArg(args[1]); added < 0 {
				err = resp.Error("ERR entries_added must be positive")
			}
			wanted.EntriesAdded, hasAdded = uint64(added), true
		case len(args) > 1 && resp.Is(args[0], "maxdeletedid"):
			wanted.MaxDeletedID, err = entries.ParseID(args[1])
			if wanted.LastID.Less(wanted.MaxDeletedID) {
				err = resp.Error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
		default:
			return wanted, false, resp.ErrSyntax
		}
	}
	return wanted, hasAdded, err
}

// replayIdempotency takes Redis's word on whether an add was a repeat: it gives
// only a first add an ID. That ID also tells Redis's time, for forgetting old ones.
func (o *addOptions) replayIdempotency(s keyspace.Stream, now int64) (repeated bool) {
	if o.choice != givenID {
		s.CountDuplicate()
		return true
	}
	if due, then := s.NextExpiry(), min(int64(o.id.Ms), now); due != 0 && due < then {
		s.Expire(then)
	}
	return false
}
