package command

import (
	"bytes"
	"math"

	"github.com/millrace/millrace/internal/config"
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

func xadd(c *Call) error {
	o := addOptions{trim: trimOptions{replayed: c.origin == inReplay}}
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
		s = c.createStream(c.Args[1])
	case o.producer != nil && c.origin == inReplay:
		if o.replayIdempotency(s, c.Now) {
			return nil
		}
	case o.producer != nil:
		if first, repeated := s.Recall(o.producer, o.idempotentID); repeated {
			s.CountDuplicate()
			c.writeID(first)
			return nil
		}
	}
	id, err := o.nextID(s.Counters().LastID, c.Now)
	if err != nil {
		return err
	}
	var decided cut
	if o.trim.needsEntries() { // a block that cannot be read must stop the add too
		if err := c.prefetch(o.trim.plan(c, s)); err != nil {
			return err
		}
		decided = o.trim.decide(c, s, id)
	}
	fields := &c.engine.streams.fields
	fields.Pack(o.pairs)
	s.Add(id, *fields)
	if o.producer != nil {
		s.Remember(o.producer, o.idempotentID, id)
	}
	c.changed(s.Object, config.EventStream, "xadd")
	if o.trim.strategy != noTrim {
		if !o.trim.needsEntries() {
			decided = o.trim.decide(c, s, stream.ID{})
		}
		c.trim(s, &decided)
	}
	c.writeID(id)
	return nil
}

func (c *Call) createStream(key []byte) keyspace.Stream {
	s, cfg := c.DB.CreateStream(key), c.engine.config
	settings := stream.IdempotencySettings{Seconds: int64(cfg.StreamIdmpDuration), MaxSize: int64(cfg.StreamIdmpMaxSize)}
	if settings != stream.DefaultIdempotency {
		s.ConfigureIdempotency(settings)
	}
	return s
}

func (o *addOptions) parse(c *Call) error {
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
		return errArity(c.Command)
	case o.choice == givenID && o.id == stream.ID{}:
		return resp.Error("ERR The ID specified in XADD must be greater than 0-0")
	}
	if o.pairs = args[1:]; o.producer != nil && o.idempotentID == nil {
		o.idempotentID = contentID(o.pairs)
	}
	return nil
}

// parseOption returns how many arguments the first option takes, or 0 if there is none.
func (o *addOptions) parseOption(args [][]byte) (used int, err error) {
	switch {
	case len(args[0]) == 0 || args[0][0]-'0' <= 9:
		return 0, nil
	case is(args[0], "nomkstream"):
		o.noMkStream = true
		return 1, nil
	case is(args[0], "idmpauto") && len(args) > 1:
		return 2, o.setProducer("IDMPAUTO", args[1], nil)
	case is(args[0], "idmp") && len(args) > 2:
		return 3, o.setProducer("IDMP", args[1], args[2])
	}
	return o.trim.parseOption(args)
}

func (o *addOptions) setProducer(option string, producer, idempotentID []byte) error {
	switch {
	case o.producer != nil:
		return resp.Error("ERR syntax error, IDMP/IDMPAUTO specified multiple times")
	case len(producer) == 0:
		return errorf("syntax error, %s requires a non-empty producer ID", option)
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
	if o.id, err = parseID(arg); err == nil && o.producer != nil && !o.trim.replayed {
		return resp.Error("ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs")
	}
	return err
}

func (o *addOptions) nextID(last stream.ID, now int64) (stream.ID, error) {
	following, ok := last.Next()
	id := o.id
	switch {
	case !ok:
		return id, resp.Error("ERR The stream has exhausted the last possible ID, unable to add more items")
	case o.choice == autoID:
		id, _ = last.NextAt(now)
	case o.choice == autoSeq && id.Ms == last.Ms && last.Seq != math.MaxUint64:
		id = following
	case !last.Less(id):
		return id, resp.Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	}
	return id, nil
}

func xsetid(c *Call) error {
	wanted, hasAdded, err := parseSetID(c.Args[2:])
	if err != nil {
		return err
	}
	s, err := c.existingStream(c.Args[1])
	if err != nil {
		return err
	}
	current := s.Counters()
	switch {
	case wanted.LastID.Less(current.MaxDeletedID):
		return resp.Error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case s.HasAfter(wanted.LastID):
		return resp.Error("ERR The ID specified in XSETID is smaller than the target stream top item")
	case c.engine.keyspace.Format() == keyspace.Format1 && s.ReopensIDs(wanted.LastID):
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
	c.announce(s.Object, config.EventStream, "xsetid")
	c.Out.OK()
	return nil
}

func parseSetID(args [][]byte) (wanted stream.Counters, hasAdded bool, err error) {
	wanted.LastID, err = parseID(args[0])
	for args = args[1:]; err == nil && len(args) > 0; args = args[2:] {
		switch {
		case len(args) > 1 && is(args[0], "entriesadded"):
			var added int64
			if added, err = parseInt(args[1]); added < 0 {
				err = resp.Error("ERR entries_added must be positive")
			}
			wanted.EntriesAdded, hasAdded = uint64(added), true
		case len(args) > 1 && is(args[0], "maxdeletedid"):
			if wanted.MaxDeletedID, err = parseID(args[1]); wanted.LastID.Less(wanted.MaxDeletedID) {
				err = resp.Error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
		default:
			return wanted, false, errSyntax
		}
	}
	return wanted, hasAdded, err
}
