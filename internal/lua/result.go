package lua

import (
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/millrace/millrace/internal/redis/resp"
)

const (
	maxResultDepth = 500

	errResultTooDeep  = resp.Error("ERR reached lua stack limit")
	errResultTooLarge = resp.Error("ERR the script's reply is too large")
)

// A resultWriter turns what a script returned into a reply. It runs no Lua.
type resultWriter struct {
	out      *resp.Writer
	booleans bool // is set if the script chose RESP3, in which false is not a null
	maxLen   int  // bounds out.Buf, because tables that repeat each other can make a vast reply
}

func (e *Engine) writeResult(out *resp.Writer, result lua.LValue) error {
	if table, ok := result.(*lua.LTable); ok {
		if message, ok := errorField(table); ok {
			return resp.Error(message)
		}
	}
	mark := out.Mark()
	err := resultWriter{out, e.reply.RESP3, mark + e.maxString() + 1<<10}.value(result, 0)
	if err != nil {
		out.Truncate(mark)
	}
	return err
}

func errorField(table *lua.LTable) (string, bool) {
	message, ok := table.RawGetString("err").(lua.LString)
	if !ok {
		return "", false
	}
	return strings.TrimRight(untilNUL(string(message)), "\r\n"), true
}

func (w resultWriter) value(value lua.LValue, depth int) error {
	switch value := value.(type) {
	case lua.LString:
		w.out.BulkString(string(value))
	case lua.LNumber:
		w.out.Int64(truncate(float64(value)))
	case lua.LBool:
		w.boolean(bool(value))
	case *lua.LTable:
		if depth == maxResultDepth {
			return errResultTooDeep
		}
		if err := w.table(value, depth+1); err != nil {
			return err
		}
	default:
		w.out.Null()
	}
	if len(w.out.Buf) > w.maxLen {
		return errResultTooLarge
	}
	return nil
}

func (w resultWriter) boolean(value bool) {
	switch {
	case w.booleans && w.out.RESP3:
		w.out.Buf = append(w.out.Buf, '#', strconv.FormatBool(value)[0], '\r', '\n')
	case w.booleans || value:
		w.out.Flag(value)
	default:
		w.out.Null()
	}
}

func (w resultWriter) table(table *lua.LTable, depth int) error {
	if w.taggedScalar(table) {
		return nil
	}
	if pairs, ok := table.RawGetString("map").(*lua.LTable); ok {
		return w.collection(pairs, true, depth)
	}
	if members, ok := table.RawGetString("set").(*lua.LTable); ok {
		return w.collection(members, false, depth)
	}
	count := 0
	for !isNil(table.RawGetInt(count + 1)) {
		count++
	}
	w.out.Array(count)
	for i := range count {
		if err := w.value(table.RawGetInt(i+1), depth); err != nil {
			return err
		}
	}
	return nil
}

func (w resultWriter) collection(table *lua.LTable, withValues bool, depth int) error {
	count := 0
	for range fields(table) {
		count++
	}
	if withValues {
		w.out.Map(count)
	} else {
		w.out.Set(count)
	}
	for key, value := range fields(table) {
		err := w.value(key, depth)
		if err == nil && withValues {
			err = w.value(value, depth)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// taggedScalar writes a table such as {ok = "OK"}, and tells if it was one.
func (w resultWriter) taggedScalar(table *lua.LTable) bool {
	if message, ok := errorField(table); ok {
		w.out.Error(message)
	} else if status, ok := table.RawGetString("ok").(lua.LString); ok {
		w.out.Simple(untilNUL(string(status)))
	} else if number, ok := table.RawGetString("double").(lua.LNumber); ok {
		w.out.Double(float64(number))
	} else if digits, ok := table.RawGetString("big_number").(lua.LString); ok {
		w.bigNumber(strings.NewReplacer("\r", " ", "\n", " ").Replace(string(digits)))
	} else {
		verbatim, ok := table.RawGetString("verbatim_string").(*lua.LTable)
		return ok && w.verbatim(verbatim)
	}
	return true
}

func (w resultWriter) bigNumber(digits string) {
	if w.out.RESP3 {
		w.out.Buf = append(w.out.Buf, "("+digits+"\r\n"...)
	} else {
		w.out.BulkString(digits)
	}
}

func (w resultWriter) verbatim(table *lua.LTable) bool {
	format, hasFormat := table.RawGetString("format").(lua.LString)
	text, hasText := table.RawGetString("string").(lua.LString)
	if !hasFormat || !hasText {
		return false
	}
	w.out.Verbatim(string(text))
	if w.out.RESP3 {
		tag := w.out.Buf[len(w.out.Buf)-len(text)-len("txt:\r\n"):][:len("txt")]
		copy(tag, untilNUL(string(format))+"   ")
	}
	return true
}
