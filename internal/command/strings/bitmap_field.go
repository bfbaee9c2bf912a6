package strings

import (
	"bytes"

	"github.com/millrace/millrace/internal/command/values"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/text"
)

type bitfieldVerb int

const (
	bitfieldGet bitfieldVerb = iota
	bitfieldSet
	bitfieldIncrBy
)

// A bitfieldOp is one operation of BITFIELD.
type bitfieldOp struct {
	verb     bitfieldVerb
	field    text.Field
	operand  int64
	overflow text.Overflow
}

// bitfieldKeyFlags takes anything but well-formed GETs and OVERFLOWs for a write.
func bitfieldKeyFlags(args [][]byte) engine.KeyFlags {
	for args = args[2:]; len(args) > 0; {
		switch {
		case resp.Is(args[0], "get") && len(args) >= 3:
			args = args[3:]
		case resp.Is(args[0], "overflow") && len(args) >= 2:
			args = args[2:]
		default:
			return engine.KeyEdited
		}
	}
	return engine.KeyRO | engine.KeyAccess
}

func parseBitfieldOps(c *engine.Call, args [][]byte) (ops []bitfieldOp, err error) {
	var op bitfieldOp // its overflow carries on to the next
	for len(args) > 0 {
		width := 4
		switch {
		case resp.Is(args[0], "overflow") && len(args) >= 2:
			op.overflow, err = parseOverflow(args[1])
			if err != nil {
				return nil, err
			}
			args = args[2:]
			continue
		case resp.Is(args[0], "get") && len(args) >= 3:
			op.verb, width = bitfieldGet, 3
		case resp.Is(args[0], "set") && len(args) >= 4:
			op.verb = bitfieldSet
		case resp.Is(args[0], "incrby") && len(args) >= 4:
			op.verb = bitfieldIncrBy
		default:
			return nil, resp.ErrSyntax
		}
		op.field, err = parseBitField(c, args[1], args[2])
		if err == nil && op.verb != bitfieldGet {
			op.operand, err = resp.IntArg(args[3])
		}
		if err != nil {
			return nil, err
		}
		ops, args = append(ops, op), args[width:]
	}
	return ops, nil
}

func parseOverflow(arg []byte) (text.Overflow, error) {
	for policy, name := range [...]string{text.Wrap: "wrap", text.Saturate: "sat", text.Fail: "fail"} {
		if resp.Is(arg, name) {
			return text.Overflow(policy), nil
		}
	}
	return 0, resp.Error("ERR Invalid OVERFLOW type specified")
}

// parseBitField reads an encoding such as i16, and an offset in bits or, after
// a #, in fields.
func parseBitField(c *engine.Call, encoding, offset []byte) (field text.Field, err error) {
	digits, signed := bytes.CutPrefix(encoding, []byte("i"))
	known, widest := signed, int64(64)
	if !signed {
		digits, known = bytes.CutPrefix(encoding, []byte("u"))
		widest--
	}
	width, err := resp.IntArgBetween(digits, 1, widest)
	if !known || err != nil {
		return field, resp.Error("ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.")
	}
	unit := int64(1)
	if index, ok := bytes.CutPrefix(offset, []byte("#")); ok {
		offset, unit = index, width
	}
	field = text.Field{Width: int(width), Signed: signed}
	field.Offset, err = parseBitOffset(c, offset, unit)
	return field, err
}

func bitfield(c *engine.Call) error {
	ops, err := parseBitfieldOps(c, c.Args[2:])
	if err != nil {
		return err
	}
	needed := 0 // bytes, to hold every field that is written
	for _, op := range ops {
		if op.verb != bitfieldGet {
			needed = max(needed, op.field.End())
		}
	}
	var t keyspace.Text
	switch {
	case needed == 0:
		t, err = asText(values.LookupToRead(c, c.Args[1]))
	case c.Command.Has(engine.ReadOnly):
		err = resp.Error("ERR BITFIELD_RO only supports the GET subcommand")
	default:
		t, err = c.DB.Text(c.Args[1])
	}
	if err != nil {
		return err
	}
	grown := needed > t.Len()
	if grown {
		t = textOrNew(c, t)
		t.Overwrite(needed, nil)
	}

	c.Out.Array(len(ops))
	changed := false
	for _, op := range ops {
		fitted, differs := op.apply(t, c.Out)
		changed = changed || differs || (fitted && grown)
	}
	if changed {
		c.Changed(t.Object, config.EventString, "setbit")
	}
	return nil
}

// apply runs the operation and writes its result. It reports whether it wrote a
// number that fitted, and whether that differs from the one before.
func (op bitfieldOp) apply(t keyspace.Text, out *resp.Writer) (fitted, differs bool) {
	old := op.field.Get(t.Bytes())
	next, result := old, old
	switch op.verb {
	case bitfieldGet:
		out.Int64(old)
		return false, false
	case bitfieldSet:
		next, fitted = op.field.Fit(op.operand, op.overflow)
	case bitfieldIncrBy:
		next, fitted = op.field.Add(old, op.operand, op.overflow)
		result = next
	}
	if !fitted {
		out.Null()
		return false, false
	}
	if next != old {
		storeField(t, op.field, next)
	}
	out.Int64(result)
	return true, next != old
}

func storeField(t keyspace.Text, field text.Field, n int64) {
	var patch [9]byte
	t.Overwrite(int(field.Offset/8), field.AppendPatch(patch[:0], t.Bytes(), n))
}
