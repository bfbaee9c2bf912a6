package command

import (
	"math"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/hash"
	"github.com/millrace/millrace/internal/state/keyspace"
)

var fieldExpiryCommands = []Command{
	{Name: "hexpire", Arity: -6, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: hexpire(inSeconds),
		Syntax:  "key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
		Summary: "Makes fields expire after some seconds."},
	{Name: "hpexpire", Arity: -6, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: hexpire(inMs),
		Syntax:  "key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
		Summary: "Makes fields expire after some milliseconds."},
	{Name: "hexpireat", Arity: -6, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: hexpire(atSeconds),
		Syntax:  "key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
		Summary: "Makes fields expire at a time in seconds."},
	{Name: "hpexpireat", Arity: -6, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: hexpire(atMs),
		Syntax:  "key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
		Summary: "Makes fields expire at a time in milliseconds."},
	{Name: "httl", Arity: -5, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: httl(inSeconds),
		Syntax: "key FIELDS numfields field [field ...]", Summary: "Returns the seconds that fields have left."},
	{Name: "hpttl", Arity: -5, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: httl(inMs),
		Syntax: "key FIELDS numfields field [field ...]", Summary: "Returns the milliseconds that fields have left."},
	{Name: "hexpiretime", Arity: -5, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: httl(atSeconds),
		Syntax: "key FIELDS numfields field [field ...]", Summary: "Returns when fields expire, in seconds."},
	{Name: "hpexpiretime", Arity: -5, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: httl(atMs),
		Syntax: "key FIELDS numfields field [field ...]", Summary: "Returns when fields expire, in milliseconds."},
	{Name: "hpersist", Arity: -5, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: hpersist,
		Syntax: "key FIELDS numfields field [field ...]", Summary: "Keeps fields from expiring."},
	{Name: "hgetex", Arity: -5, Flags: Write | Fast, Keys: keyAt(1, keyEdited), run: hgetex,
		Syntax:  "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] FIELDS numfields field [field ...]",
		Summary: "Reads fields, and changes when they expire."},
	{Name: "hsetex", Arity: -6, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: hsetex,
		Syntax:  "key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL] FIELDS numfields field value [field value ...]",
		Summary: "Sets fields together with their expiry."},
}

// What the expiry commands answer for each field.
const (
	fieldMissing   = -2
	fieldPermanent = -1
	fieldUnchanged = 0
	fieldChanged   = 1
	fieldDeleted   = 2
)

// parseFieldExpiry reads a time as Unix ms.
func (c *Call) parseFieldExpiry(arg []byte, form timeForm) (int64, error) {
	if n, ok := resp.ParseInt(arg); ok && n < 0 {
		return 0, resp.Error("ERR invalid expire time, must be >= 0")
	}
	at, err := form.parse(c, arg, 0)
	if at > hash.MaxExpiry {
		return 0, errExpireTime(c)
	}
	return at, err
}

// cutFields splits "numfields field ... rest", where a field is width arguments.
func cutFields(args [][]byte, width int, badCount error) (fields, rest [][]byte, err error) {
	n, ok := resp.ParseInt(args[0])
	if !ok || n < 1 || n > math.MaxInt32 {
		return nil, nil, badCount
	}
	if args = args[1:]; n*int64(width) > int64(len(args)) {
		return nil, nil, resp.Error("ERR wrong number of arguments")
	}
	return args[:int(n)*width], args[int(n)*width:], nil
}

const (
	errFieldsRepeated = resp.Error("ERR FIELDS keyword specified multiple times")
	errFieldsMissing  = resp.Error("ERR missing FIELDS argument")
)

func errUnknownArgument(arg []byte) error { return errorf("unknown argument: %s", quoted(arg)) }

// expiryChanges applies one expiry to fields, and gathers the events for that.
type expiryChanges struct {
	hash             keyspace.Hash
	at, now          int64
	updated, deleted bool
}

// apply sets the expiry of a field that is present, or if that has passed
// deletes the field.
func (x *expiryChanges) apply(field []byte) int {
	if x.at <= x.now {
		x.deleted = x.hash.DeleteField(field) || x.deleted
		return fieldDeleted
	}
	x.updated = x.hash.SetExpiry(field, x.at)
	return fieldChanged
}

func (x *expiryChanges) announce(c *Call) {
	if x.updated {
		c.changed(x.hash.Object, config.EventHash, "hexpire")
	}
	if x.deleted {
		c.shrank(x.hash.Object, x.hash.Len(), config.EventHash, "hdel")
	}
}

func hexpire(form timeForm) func(*Call) error {
	return func(c *Call) error {
		h, err := c.DB.Hash(c.Args[1])
		if err != nil {
			return err
		}
		at, err := c.parseFieldExpiry(c.Args[2], form)
		if err != nil {
			return err
		}
		fields, condition, err := parseHExpireOptions(c.Args[3:])
		if err != nil {
			return err
		}
		changes := expiryChanges{hash: h, at: at, now: c.expiredUpTo()}
		c.Out.Array(len(fields))
		for _, field := range fields {
			switch current, found := h.Expiry(field); {
			case !found:
				c.Out.Int(fieldMissing)
			case !condition.allows(current, at):
				c.Out.Int(fieldUnchanged)
			default:
				c.Out.Int(changes.apply(field))
			}
		}
		changes.announce(c)
		return nil
	}
}

func parseHExpireOptions(args [][]byte) (fields [][]byte, condition updateCondition, err error) {
	for len(args) > 0 && err == nil {
		option := args[0]
		switch args = args[1:]; {
		case condition.add(option):
		case !is(option, "fields"):
			err = errUnknownArgument(option)
		case fields != nil:
			err = errFieldsRepeated
		case len(args) < 2:
			err = resp.Error("ERR FIELDS requires at least numfields and one field argument")
		default:
			fields, args, err = cutFields(args, 1, resp.Error("ERR Parameter `numFields` should be greater than 0"))
		}
	}
	switch {
	case err != nil:
	case fields == nil:
		err = errFieldsMissing
	case (condition.nx || condition.xx) && (condition.gt || condition.lt), condition.nx && condition.xx, condition.gt && condition.lt:
		err = resp.Error("ERR Multiple condition flags specified")
	}
	return fields, condition, err
}

func httl(form timeForm) func(*Call) error {
	return func(c *Call) error {
		return c.answerByExpiry(func(_ keyspace.Hash, _ []byte, expiry int64) int64 {
			return (expiry - form.origin(c) + form.unitMs - 1) / form.unitMs
		})
	}
}

func hpersist(c *Call) error {
	var changed keyspace.Hash
	err := c.answerByExpiry(func(h keyspace.Hash, field []byte, _ int64) int64 {
		h.SetExpiry(field, 0)
		changed = h
		return fieldChanged
	})
	if changed.Exists() {
		c.changed(changed.Object, config.EventHash, "hpersist")
	}
	return err
}

// answerByExpiry replies with a number for each field, which for those that
// expire comes from answer.
func (c *Call) answerByExpiry(answer func(h keyspace.Hash, field []byte, expiry int64) int64) error {
	h, fields, err := c.hashAndFields()
	if err != nil {
		return err
	}
	c.Out.Array(len(fields))
	for _, field := range fields {
		switch expiry, found := h.Expiry(field); {
		case !found:
			c.Out.Int(fieldMissing)
		case expiry == 0:
			c.Out.Int(fieldPermanent)
		default:
			c.Out.Int64(answer(h, field, expiry))
		}
	}
	return nil
}

// fieldOptions are the arguments of HGETEX and HSETEX.
type fieldOptions struct {
	fields           [][]byte // for HSETEX, with their values
	expiry           int64
	expires          bool
	timeless         bool // PERSIST for HGETEX, KEEPTTL for HSETEX
	onlyNew, onlyOld bool
}

func (c *Call) parseFieldOptions() (o fieldOptions, err error) {
	setting := c.Command.Name == "hsetex"
	width, timeless, timelessName := 1, "persist", "PERSIST"
	if setting {
		width, timeless, timelessName = 2, "keepttl", "KEEPTTL"
	}
	for args := c.Args[2:]; len(args) > 0 && err == nil; {
		option := args[0]
		form, isTime := timeFormOf(option)
		isCondition := setting && (is(option, "fnx") || is(option, "fxx"))
		switch args = args[1:]; {
		case (isTime || is(option, timeless)) && (o.expires || o.timeless):
			err = errorf("Only one of EX, PX, EXAT, PXAT or %s arguments can be specified", timelessName)
		case isTime && len(args) == 0:
			err = resp.Error("ERR missing expire time")
		case isTime:
			o.expiry, err = c.parseFieldExpiry(args[0], form)
			o.expires, args = true, args[1:]
		case is(option, timeless):
			o.timeless = true
		case isCondition && (o.onlyNew || o.onlyOld):
			err = resp.Error("ERR Only one of FXX or FNX arguments can be specified")
		case isCondition:
			o.onlyNew, o.onlyOld = is(option, "fnx"), is(option, "fxx")
		case !is(option, "fields"):
			err = errUnknownArgument(option)
		case o.fields != nil:
			err = errFieldsRepeated
		case len(args) == 0:
			err = errArity(c.Command)
		default:
			o.fields, args, err = cutFields(args, width, resp.Error("ERR invalid number of fields"))
		}
	}
	if err == nil && o.fields == nil {
		err = errFieldsMissing
	}
	return o, err
}

func hgetex(c *Call) error {
	h, err := c.DB.Hash(c.Args[1])
	if err != nil {
		return err
	}
	o, err := c.parseFieldOptions()
	if err != nil {
		return err
	}
	// A write is never cut short, and one long value may be named many times.
	room := c.replyLimit - c.Out.Mark()
	for _, field := range o.fields {
		value, _ := h.Get(field)
		if room -= len(value); room < 0 {
			return errReplyTooBig
		}
	}
	changes, persisted := expiryChanges{hash: h, at: o.expiry, now: c.expiredUpTo()}, false
	c.Out.Array(len(o.fields))
	for _, field := range o.fields {
		if c.writeValue(h, field) && o.expires {
			changes.apply(field)
		} else if expiry, _ := h.Expiry(field); o.timeless && expiry != 0 {
			persisted = h.SetExpiry(field, 0)
		}
	}
	if changes.announce(c); persisted {
		c.changed(h.Object, config.EventHash, "hpersist")
	}
	return nil
}

func hsetex(c *Call) error {
	o, err := c.parseFieldOptions()
	if err != nil {
		return err
	}
	h, err := c.DB.Hash(c.Args[1])
	if err != nil {
		return err
	}
	for i := 0; i < len(o.fields) && (o.onlyNew || o.onlyOld); i += 2 {
		if _, found := h.Get(o.fields[i]); found != o.onlyOld {
			c.Out.Int(0)
			return nil
		}
	}
	if !h.Exists() {
		h = c.DB.CreateHash(c.Args[1])
	}
	changes := expiryChanges{hash: h, at: o.expiry, now: c.expiredUpTo()}
	for i := 0; i < len(o.fields); i += 2 {
		if h.Set(o.fields[i], o.fields[i+1], o.expires || o.timeless); o.expires {
			changes.apply(o.fields[i])
		}
	}
	c.changed(h.Object, config.EventHash, "hset")
	changes.announce(c)
	c.Out.Int(1)
	return nil
}
