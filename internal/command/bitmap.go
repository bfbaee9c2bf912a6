package command

import (
	"bytes"
	"slices"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/text"
)

var bitmapCommands = []Command{
	{Name: "getbit", Arity: 3, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: getbit,
		Syntax: "key offset", Summary: "Reads one bit of a string."},
	{Name: "setbit", Arity: 4, Flags: Write | DenyOOM, Keys: keyAt(1, keyEdited), run: setbit,
		Syntax: "key offset value", Summary: "Writes one bit of a string, and returns what it was."},
	{Name: "bitcount", Arity: -2, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: bitcount,
		Syntax: "key [start end [BYTE | BIT]]", Summary: "Counts the bits that are set."},
	{Name: "bitpos", Arity: -3, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: bitpos,
		Syntax: "key bit [start [end [BYTE | BIT]]]", Summary: "Finds the first bit that is set, or clear."},
	{Name: "bitop", Arity: -4, Flags: Write | DenyOOM, run: bitop,
		Keys:    slices.Concat(keyAt(2, KeyOW|KeyUpdate), keysFrom(3, -1, 1, KeyRO|KeyAccess)),
		Syntax:  "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destkey key [key ...]",
		Summary: "Combines strings bit by bit, and stores the result."},
	{Name: "bitfield", Arity: -2, Flags: Write | DenyOOM, Keys: firstKeyVarying(keyEdited, bitfieldKeyFlags), run: bitfield,
		Syntax: "key [GET encoding offset | SET encoding offset value | INCRBY encoding offset increment | " +
			"OVERFLOW <WRAP | SAT | FAIL> ...]",
		Summary: "Reads and changes integers that are packed in a string."},
	{Name: "bitfield_ro", Arity: -2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: bitfield,
		Syntax: "key [GET encoding offset ...]", Summary: "Reads integers that are packed in a string."},
}

// parseBitOffset reads an offset that counts in units of so many bits.
func (c *Call) parseBitOffset(arg []byte, unit int64) (int64, error) {
	n, ok := resp.ParseInt(arg)
	if !ok || n < 0 || n > (8*c.maxTextLen()-1)/unit {
		return 0, resp.Error("ERR bit offset is not an integer or out of range")
	}
	return n * unit, nil
}

func getbit(c *Call) error {
	offset, err := c.parseBitOffset(c.Args[2], 1)
	if err != nil {
		return err
	}
	t, err := c.DB.Text(c.Args[1])
	c.Out.Flag(text.Bit(t.Bytes(), offset))
	return err
}

func setbit(c *Call) error {
	offset, err := c.parseBitOffset(c.Args[2], 1)
	if err != nil {
		return err
	}
	bit, err := parseIntBetween(c.Args[3], 0, 1)
	if err != nil {
		return resp.Error("ERR bit is not an integer or out of range")
	}
	t, err := c.DB.Text(c.Args[1])
	if err != nil {
		return err
	}
	field := text.Field{Offset: offset, Width: 1}
	old := field.Get(t.Bytes())
	if old != bit || field.End() > t.Len() {
		t = c.textOrNew(t)
		storeField(t, field, bit)
		c.changed(t.Object, config.EventString, "setbit")
	}
	c.Out.Int64(old)
	return nil
}

// A bitRange is a textRange in bytes or in bits.
type bitRange struct {
	textRange
	unit int64 // in bits
}

var allBits = bitRange{textRange{0, -1}, 8}

func (r *bitRange) parseUnit(arg []byte) error {
	if is(arg, "bit") {
		r.unit = 1
	} else if !is(arg, "byte") {
		return errSyntax
	}
	return nil
}

// bits returns the first and last bit that the range selects of data, if any.
func (r *bitRange) bits(data []byte) (first, last int64, ok bool) {
	first, last = r.within(8 * int64(len(data)) / r.unit)
	return first * r.unit, (last+1)*r.unit - 1, first <= last
}

func bitcount(c *Call) (err error) {
	r, args := allBits, c.Args[2:]
	if len(args) == 1 || len(args) > 3 {
		return errSyntax
	}
	if len(args) >= 2 {
		r.start, r.end, err = parseIntPair(args[0], args[1])
	}
	if len(args) == 3 && err == nil {
		err = r.parseUnit(args[2])
	}
	if err != nil {
		return err
	}
	t, err := c.DB.Text(c.Args[1])
	if first, last, ok := r.bits(t.Bytes()); ok && !r.backwards() {
		c.Out.Int64(text.CountBits(t.Bytes(), first, last))
	} else {
		c.Out.Int(0)
	}
	return err
}

func parseBitposRange(args [][]byte) (r bitRange, err error) {
	r = allBits
	if len(args) > 3 {
		return r, errSyntax
	}
	if len(args) >= 1 {
		r.start, err = parseInt(args[0])
	}
	if len(args) == 3 && err == nil {
		err = r.parseUnit(args[2])
	}
	if len(args) >= 2 && err == nil {
		r.end, err = parseInt(args[1])
	}
	return r, err
}

func bitpos(c *Call) error {
	bit, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	if bit != 0 && bit != 1 {
		return resp.Error("ERR The bit argument must be 1 or 0.")
	}
	r, err := parseBitposRange(c.Args[3:])
	if err != nil {
		return err
	}
	t, err := c.DB.Text(c.Args[1])
	// A missing key, and a string searched without an end, go on with clear bits.
	position, endless := int64(-1), len(c.Args) < 5
	if first, last, ok := r.bits(t.Bytes()); ok {
		if position = text.FindBit(t.Bytes(), bit == 1, first, last); position < 0 && bit == 0 && endless {
			position = last + 1
		}
	} else if !t.Exists() && bit == 0 {
		position = 0
	}
	c.Out.Int64(position)
	return err
}

var bitOpNames = []string{
	text.And: "and", text.Or: "or", text.Xor: "xor", text.Not: "not",
	text.Diff: "diff", text.Diff1: "diff1", text.AndOr: "andor", text.One: "one",
}

func parseBitOp(name []byte, sources int) (text.BitOp, error) {
	op := text.BitOp(slices.IndexFunc(bitOpNames, func(word string) bool { return is(name, word) }))
	switch {
	case op < 0:
		return op, errSyntax
	case op == text.Not && sources != 1:
		return op, resp.Error("ERR BITOP NOT must be called with a single source key.")
	case (op == text.Diff || op == text.Diff1 || op == text.AndOr) && sources < 2:
		return op, errorf("BITOP %s must be called with at least two source keys.", bytes.ToUpper(name))
	}
	return op, nil
}

func bitop(c *Call) error {
	destination, keys := c.Args[2], c.Args[3:]
	op, err := parseBitOp(c.Args[1], len(keys))
	if err != nil {
		return err
	}
	sources := make([][]byte, len(keys))
	for i, key := range keys {
		t, err := asText(c.lookupToRead(key))
		if err != nil {
			return err
		}
		sources[i] = t.Bytes()
	}
	result := text.Combine(op, sources)
	if err := c.engine.checkWriteSize(len(result)); err != nil {
		return err
	}
	if len(result) > 0 {
		c.storeText(destination, result)
	} else {
		c.deleteIfExists(destination)
	}
	c.Out.Int(len(result))
	return nil
}
