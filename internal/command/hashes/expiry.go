package hashes

import (
	"math"

	"github.com/millrace/millrace/internal/command/values"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/hash"
	"github.com/millrace/millrace/internal/state/keyspace"
)

var fieldExpiryCommands = []engine.Command{
	{Name: "hexpire", Arity: -6, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: hexpire(values.InSeconds),
		Syntax:  "key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
		Summary: "Makes fields expire after some seconds."},
	{Name: "hpexpire", Arity: -6, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: hexpire(values.InMs),
		Syntax:  "key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
		Summary: "Makes fields expire after some milliseconds."},
	{Name: "hexpireat", Arity: -6, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: hexpire(values.AtSeconds),
		Syntax:  "key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
		Summary: "Makes fields expire at a time in seconds."},
	{Name: "hpexpireat", Arity: -6, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: hexpire(values.AtMs),
		Syntax:  "key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
		Summary: "Makes fields expire at a time in milliseconds."},
	{Name: "httl", Arity: -5, Flags: engine.ReadOnly | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRO|engine.KeyAccess), Run: httl(values.InSeconds),
		Syntax: "key FIELDS numfields field [field ...]", Summary: "Returns the seconds that fields have left."},
	{Name: "hpttl", Arity: -5, Flags: engine.ReadOnly | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRO|engine.KeyAccess), Run: httl(values.InMs),
		Syntax: "key FIELDS numfields field [field ...]", Summary: "Returns the milliseconds that fields have left."},
	{Name: "hexpiretime", Arity: -5, Flags: engine.ReadOnly | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRO|engine.KeyAccess), Run: httl(values.AtSeconds),
		Syntax: "key FIELDS numfields field [field ...]", Summary: "Returns when fields expire, in seconds."},
	{Name: "hpexpiretime", Arity: -5, Flags: engine.ReadOnly | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRO|engine.KeyAccess), Run: httl(values.AtMs),
		Syntax: "key FIELDS numfields field [field ...]", Summary: "Returns when fields expire, in milliseconds."},
	{Name: "hpersist", Arity: -5, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: hpersist,
		Syntax: "key FIELDS numfields field [field ...]", Summary: "Keeps fields from expiring."},
	{Name: "hgetex", Arity: -5, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyEdited), Run: hgetex,
		Syntax:  "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] FIELDS numfields field [field ...]",
		Summary: "Reads fields, and changes when they expire."},
	{Name: "hsetex", Arity: -6, Flags: engine.Write | engine.DenyOOM | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: hsetex,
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
func parseFieldExpiry(c *engine.Call, arg []byte, form values.TimeForm) (int64, error) {
	if n, ok := resp.ParseInt(arg); ok && n < 0 {
		return 0, resp.Error("ERR invalid expire time, must be >= 0")
	}
	at, err := form.Parse(c, arg, 0)
	if at > hash.MaxExpiry {
		return 0, values.ErrExpireTime(c)
	}
	return at, err
}

// cutFields splits "numfields field ... rest", where a field is width arguments.
func cutFields(args [][]byte, width int, badCount error) (fields, rest [][]byte, err error) {
	n, ok := resp.ParseInt(args[0])
	if !ok || n < 1 || n > math.MaxInt32 {
		return nil, nil, badCount
	}
	args = args[1:]
	if n*int64(width) > int64(len(args)) {
		return nil, nil, resp.Error("ERR wrong number of arguments")
	}
	return args[:int(n)*width], args[int(n)*width:], nil
}

const (
	errFieldsRepeated = resp.Error("ERR FIELDS keyword specified multiple times")
	errFieldsMissing  = resp.Error("ERR missing FIELDS argument")
)

func errUnknownArgument(arg []byte) error {
	return resp.Errorf("unknown argument: %s", resp.Quoted(arg))
}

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

func (x *expiryChanges) announce(c *engine.Call) {
	if x.updated {
		c.Changed(x.hash.Object, config.EventHash, "hexpire")
	}
	if x.deleted {
		values.Shrank(c, x.hash.Object, x.hash.Len(), config.EventHash, "hdel")
	}
}

func hexpire(form values.TimeForm) func(*engine.Call) error {
	return func(c *engine.Call) error {
		h, err := c.DB.Hash(c.Args[1])
		if err != nil {
			return err
		}
		at, err := parseFieldExpiry(c, c.Args[2], form)
		if err != nil {
			return err
		}
		fields, condition, err := parseHExpireOptions(c.Args[3:])
		if err != nil {
			return err
		}
		changes := expiryChanges{hash: h, at: at, now: c.ExpiredUpTo()}
		c.Out.Array(len(fields))
		for _, field := range fields {
			switch current, found := h.Expiry(field); {
			case !found:
				c.Out.Int(fieldMissing)
			case !condition.Allows(current, at):
				c.Out.Int(fieldUnchanged)
			default:
				c.Out.Int(changes.apply(field))
			}
		}
		changes.announce(c)
		return nil
	}
}

func parseHExpireOptions(args [][]byte) (fields [][]byte, condition values.Condition, err error) {
	for len(args) > 0 && err == nil {
		option := args[0]
		args = args[1:]
		switch {
		case condition.Add(option):
		case !resp.Is(option, "fields"):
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
	case (condition.NX || condition.XX) && (condition.GT || condition.LT), condition.NX && condition.XX, condition.GT && condition.LT:
		err = resp.Error("ERR Multiple condition flags specified")
	}
	return fields, condition, err
}

func httl(form values.TimeForm) func(*engine.Call) error {
	return func(c *engine.Call) error {
		return answerByExpiry(c, func(_ keyspace.Hash, _ []byte, expiry int64) int64 {
			return (expiry - form.Origin(c) + form.UnitMs - 1) / form.UnitMs
		})
	}
}

func hpersist(c *engine.Call) error {
	var changed keyspace.Hash
	err := answerByExpiry(c, func(h keyspace.Hash, field []byte, _ int64) int64 {
		h.SetExpiry(field, 0)
		changed = h
		return fieldChanged
	})
	if changed.Exists() {
		c.Changed(changed.Object, config.EventHash, "hpersist")
	}
	return err
}

// answerByExpiry replies with a number for each field, which for those that
// expire comes from answer.
func answerByExpiry(c *engine.Call, answer func(h keyspace.Hash, field []byte, expiry int64) int64) error {
	h, fields, err := hashAndFields(c)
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

func parseFieldOptions(c *engine.Call) (o fieldOptions, err error) {
	setting := c.Command.Name == "hsetex"
	width, timeless, timelessName := 1, "persist", "PERSIST"
	if setting {
		width, timeless, timelessName = 2, "keepttl", "KEEPTTL"
	}
	for args := c.Args[2:]; len(args) > 0 && err == nil; {
		option := args[0]
		form, isTime := values.TimeFormOf(option)
		isCondition := setting && (resp.Is(option, "fnx") || resp.Is(option, "fxx"))
		args = args[1:]
		switch {
		case (isTime || resp.Is(option, timeless)) && (o.expires || o.timeless):
			err = resp.Errorf("Only one of EX, PX, EXAT, PXAT or %s arguments can be specified", timelessName)
		case isTime && len(args) == 0:
			err = resp.Error("ERR missing expire time")
		case isTime:
			o.expiry, err = parseFieldExpiry(c, args[0], form)
			o.expires, args = true, args[1:]
		case resp.Is(option, timeless):
			o.timeless = true
		case isCondition && (o.onlyNew || o.onlyOld):
			err = resp.Error("ERR Only one of FXX or FNX arguments can be specified")
		case isCondition:
			o.onlyNew, o.onlyOld = resp.Is(option, "fnx"), resp.Is(option, "fxx")
		case !resp.Is(option, "fields"):
			err = errUnknownArgument(option)
		case o.fields != nil:
			err = errFieldsRepeated
		case len(args) == 0:
			err = engine.ErrArity(c.Command)
		default:
			o.fields, args, err = cutFields(args, width, resp.Error("ERR invalid number of fields"))
		}
	}
	if err == nil && o.fields == nil {
		err = errFieldsMissing
	}
	return o, err
}

func hgetex(c *engine.Call) error {
	h, err := c.DB.Hash(c.Args[1])
	if err != nil {
		return err
	}
	o, err := parseFieldOptions(c)
	if err != nil {
		return err
	}
	// A write is never cut short, and one long value may be named many times.
	room := c.ReplyLimit - c.Out.Mark()
	for _, field := range o.fields {
		value, _ := h.Get(field)
		room -= len(value)
		if room < 0 {
			return engine.ErrReplyTooBig
		}
	}
	changes, persisted := expiryChanges{hash: h, at: o.expiry, now: c.ExpiredUpTo()}, false
	c.Out.Array(len(o.fields))
	for _, field := range o.fields {
		if writeValue(c, h, field) && o.expires {
			changes.apply(field)
		} else if expiry, _ := h.Expiry(field); o.timeless && expiry != 0 {
			persisted = h.SetExpiry(field, 0)
		}
	}
	changes.announce(c)
	if persisted {
		c.Changed(h.Object, config.EventHash, "hpersist")
	}
	return nil
}

func hsetex(c *engine.Call) error {
	o, err := parseFieldOptions(c)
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
	changes := expiryChanges{hash: h, at: o.expiry, now: c.ExpiredUpTo()}
	for i := 0; i < len(o.fields); i += 2 {
		h.Set(o.fields[i], o.fields[i+1], o.expires || o.timeless)
		if o.expires {
			changes.apply(o.fields[i])
		}
	}
	c.Changed(h.Object, config.EventHash, "hset")
	changes.announce(c)
	c.Out.Int(1)
	return nil
}
