package command

import (
	"bytes"
	"math"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

const (
	expiryOptions     = "EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds"
	comparisonOptions = "IFEQ ifeq-value | IFNE ifne-value | IFDEQ ifdeq-digest | IFDNE ifdne-digest"
)

var stringSetCommands = []Command{
	{Name: "set", Arity: -3, Flags: Write | DenyOOM, Keys: firstKeyVarying(keyEdited, setKeyFlags), run: setString,
		Syntax:  "key value [NX | XX | " + comparisonOptions + "] [GET] [" + expiryOptions + " | KEEPTTL]",
		Summary: "Stores a string, in place of any value."},
	{Name: "setnx", Arity: 3, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyOW|KeyInsert), run: msetnx,
		Syntax: "key value", Summary: "Stores a string if the key is free."},
	{Name: "setex", Arity: 4, Flags: Write | DenyOOM, Keys: keyAt(1, KeyOW|KeyUpdate), run: inSeconds.setExpiring,
		Syntax: "key seconds value", Summary: "Stores a string for some seconds."},
	{Name: "psetex", Arity: 4, Flags: Write | DenyOOM, Keys: keyAt(1, KeyOW|KeyUpdate), run: inMs.setExpiring,
		Syntax: "key milliseconds value", Summary: "Stores a string for some milliseconds."},
	{Name: "getset", Arity: 3, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, keyEdited), run: getset,
		Syntax: "key value", Summary: "Stores a string, and returns the one before."},
	{Name: "mset", Arity: -3, Flags: Write | DenyOOM, Keys: keysFrom(1, -1, 2, KeyOW|KeyUpdate), run: mset,
		Syntax: "key value [key value ...]", Summary: "Stores several strings."},
	{Name: "msetnx", Arity: -3, Flags: Write | DenyOOM, Keys: keysFrom(1, -1, 2, KeyOW|KeyInsert), run: msetnx,
		Syntax: "key value [key value ...]", Summary: "Stores several strings if all their keys are free."},
	{Name: "msetex", Arity: -4, Flags: Write | DenyOOM, run: msetex,
		Keys:    []KeySpec{{Flags: KeyOW | KeyUpdate, Index: 1, Counted: true, Step: 2}},
		Syntax:  "numkeys key value [key value ...] [NX | XX] [" + expiryOptions + " | KEEPTTL]",
		Summary: "Stores several strings with one expiry."},
	{Name: "delex", Arity: -2, Flags: Write | Fast, Keys: firstKeyVarying(KeyRW|KeyDelete, delexKeyFlags), run: delex,
		Syntax: "key [" + comparisonOptions + "]", Summary: "Deletes a key if its string passes a test."},
}

func setKeyFlags(args [][]byte) KeyFlags {
	for _, arg := range args[3:] {
		if is(arg, "get") {
			return keyEdited
		}
	}
	return KeyOW | KeyUpdate
}

func delexKeyFlags(args [][]byte) KeyFlags {
	for _, arg := range args[2:] {
		if comparisonOf(arg) != noComparison {
			return KeyRW | KeyDelete
		}
	}
	return KeyRM | KeyDelete
}

// An expiryOption is a time, or the keyword that a command takes instead of one.
type expiryOption struct {
	form    timeForm
	time    []byte
	instead bool // KEEPTTL or PERSIST
}

func (e *expiryOption) hasTime() bool { return e.form != timeForm{} }

// take consumes the option if args begin with it. It may repeat, but only in the same form.
func (e *expiryOption) take(args [][]byte, keyword string) (rest [][]byte, ok bool) {
	if is(args[0], keyword) && !e.hasTime() {
		e.instead = true
		return args[1:], true
	}
	form, ok := timeFormOf(args[0])
	if !ok || len(args) < 2 || e.instead || (e.hasTime() && form != e.form) {
		return args, false
	}
	e.form, e.time = form, args[1]
	return args[2:], true
}

// parse returns the time in Unix ms, or 0 if there is none.
func (e *expiryOption) parse(c *Call) (int64, error) {
	if !e.hasTime() {
		return 0, nil
	}
	return e.form.parse(c, e.time, 1)
}

// A comparison tests a key's string against an operand.
type comparison int

const (
	noComparison comparison = iota
	ifEqual
	ifNotEqual
	ifDigestEqual
	ifDigestNotEqual
)

func comparisonOf(option []byte) comparison {
	for i, name := range [...]string{"ifeq", "ifne", "ifdeq", "ifdne"} {
		if is(option, name) {
			return ifEqual + comparison(i)
		}
	}
	return noComparison
}

// holds tests o, which may be nil.
func (test comparison) holds(o *keyspace.Object, operand []byte) (bool, error) {
	wantEqual := test == ifEqual || test == ifDigestEqual
	t, err := asText(o)
	switch {
	case !t.Exists():
		return !wantEqual, err
	case test == ifEqual || test == ifNotEqual:
		return bytes.Equal(t.Bytes(), operand) == wantEqual, nil
	case len(operand) != digestLen:
		return false, errorf("must be exactly %d hexadecimal characters", digestLen)
	}
	return is(operand, digestOf(t.Bytes())) == wantEqual, nil
}

// setOptions are those of SET. MSETEX has some of them.
type setOptions struct {
	nx, xx, get bool
	test        comparison
	operand     []byte
	expiry      expiryOption
}

func parseSetOptions(args [][]byte) (opts setOptions, err error) {
	for len(args) > 0 {
		var ok bool
		if args, ok = opts.expiry.take(args, "keepttl"); ok {
			continue
		}
		switch test := comparisonOf(args[0]); {
		case is(args[0], "nx") && !opts.xx:
			opts.nx = true
		case is(args[0], "xx") && !opts.nx:
			opts.xx = true
		case is(args[0], "get"):
			opts.get = true
		case test != noComparison && len(args) > 1 && !opts.nx && !opts.xx && (opts.test == noComparison || opts.test == test):
			opts.test, opts.operand, args = test, args[1], args[1:]
		default:
			return opts, errSyntax
		}
		args = args[1:]
	}
	return opts, nil
}

// allow reports whether the conditions let old, which may be nil, be replaced.
func (opts *setOptions) allow(old *keyspace.Object) (bool, error) {
	if (opts.nx && old.Exists()) || (opts.xx && !old.Exists()) {
		return false, nil
	}
	if opts.test == noComparison {
		return true, nil
	}
	return opts.test.holds(old, opts.operand)
}

// expiryAfter returns the expiry of what replaces old, given the parsed time.
func (opts *setOptions) expiryAfter(old *keyspace.Object, at int64) int64 {
	if opts.expiry.instead && old.Exists() {
		return old.ExpireAt()
	}
	return at
}

// replaceWithText stores a string at key, in place of old, which may be nil.
// The caller announces the change.
func (c *Call) replaceWithText(old *keyspace.Object, key, value []byte, expireAt int64) *keyspace.Object {
	t, _ := asText(old)
	if t.Exists() {
		c.announceReplaced(old, old)
	} else {
		t = c.DB.CreateText(key)
	}
	t.Set(value)
	t.SetExpireAt(expireAt)
	return t.Object
}

// storeText is SET without options.
func (c *Call) storeText(key, value []byte) {
	c.changed(c.replaceWithText(c.DB.Lookup(key), key, value, 0), config.EventString, "set")
}

func setString(c *Call) error {
	opts, err := parseSetOptions(c.Args[3:])
	if err != nil {
		return err
	}
	return c.setWith(&opts, c.Args[2])
}

func (f timeForm) setExpiring(c *Call) error {
	return c.setWith(&setOptions{expiry: expiryOption{form: f, time: c.Args[2]}}, c.Args[3])
}

func getset(c *Call) error { return c.setWith(&setOptions{get: true}, c.Args[2]) }

func (c *Call) setWith(opts *setOptions, value []byte) error {
	at, err := opts.expiry.parse(c)
	if err != nil {
		return err
	}
	if opts.get {
		if _, err := c.get(); err != nil {
			return err
		}
	}
	old := c.DB.Lookup(c.Args[1])
	allowed, err := opts.allow(old)
	switch {
	case err != nil:
		return err
	case opts.get:
	case allowed:
		c.Out.OK()
	default:
		c.Out.Null()
	}
	if !allowed || c.expiresAtOnce(old, at) {
		return nil
	}
	o := c.replaceWithText(old, c.Args[1], value, opts.expiryAfter(old, at))
	c.changed(o, config.EventString, "set")
	if at != 0 {
		c.announce(o, config.EventGeneric, "expire")
	}
	return nil
}

// expiresAtOnce reports whether a value that expires at this time, unless 0, is
// not worth storing. If so it deletes old, which that value would have replaced.
func (c *Call) expiresAtOnce(old *keyspace.Object, at int64) bool {
	if at == 0 || at > c.expiredUpTo() {
		return false
	}
	if old.Exists() {
		c.delete(old)
	}
	return true
}

// allowEach reports whether NX or XX holds for every key of the pairs.
func (c *Call) allowEach(pairs [][]byte, opts *setOptions) bool {
	for i := 0; i < len(pairs) && (opts.nx || opts.xx); i += 2 {
		if c.DB.Lookup(pairs[i]).Exists() != opts.xx {
			return false
		}
	}
	return true
}

// storePairs serves MSET and MSETNX, and reports whether it stored anything.
func (c *Call) storePairs(opts *setOptions) (bool, error) {
	pairs := c.Args[1:]
	if len(pairs)%2 != 0 {
		return false, errArity(c.Command)
	}
	allowed := c.allowEach(pairs, opts)
	for i := 0; i < len(pairs) && allowed; i += 2 {
		c.storeText(pairs[i], pairs[i+1])
	}
	return allowed, nil
}

func mset(c *Call) error {
	_, err := c.storePairs(&setOptions{})
	c.Out.OK()
	return err
}

func msetnx(c *Call) error {
	stored, err := c.storePairs(&setOptions{nx: true})
	c.Out.Flag(stored)
	return err
}

func msetex(c *Call) error {
	n, err := parseIntBetween(c.Args[1], 1, math.MaxInt32)
	if err != nil {
		return resp.Error("ERR invalid numkeys value")
	}
	if 2*n > int64(len(c.Args)-2) {
		return resp.Error("ERR wrong number of key-value pairs")
	}
	pairs := c.Args[2 : 2+2*n]
	opts, err := parseSetOptions(c.Args[2+2*n:])
	if err != nil || opts.get || opts.test != noComparison {
		return errSyntax
	}
	at, err := opts.expiry.parse(c)
	if err != nil {
		return err
	}
	allowed := c.allowEach(pairs, &opts)
	for i := 0; i < len(pairs) && allowed; i += 2 {
		old := c.DB.Lookup(pairs[i])
		o := c.replaceWithText(old, pairs[i], pairs[i+1], opts.expiryAfter(old, at))
		if at != 0 {
			c.announce(o, config.EventGeneric, "expire")
		}
		c.changed(o, config.EventString, "set")
	}
	c.Out.Flag(allowed)
	return nil
}

func delex(c *Call) error {
	if len(c.Args) == 2 {
		return del(c)
	}
	if len(c.Args) != 4 {
		return errArity(c.Command)
	}
	o, test := c.lookupToRead(c.Args[1]), comparisonOf(c.Args[2])
	switch {
	case !o.Exists():
		c.Out.Flag(false)
		return nil
	case o.Kind() != keyspace.KindString:
		return resp.Error("ERR Key should be of string type if conditions are specified")
	case test == noComparison:
		return resp.Error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
	}
	holds, err := test.holds(o, c.Args[3])
	if holds {
		c.delete(o)
	}
	c.Out.Flag(holds)
	return err
}
