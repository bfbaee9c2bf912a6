package script

import (
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/millrace/millrace/internal/resp"
)

// convertReply turns the host's reply, which is well formed, into a Lua value.
func (f frame) convertReply(reply []byte) lua.LValue {
	switch {
	case reply[0] == ':':
		n, _ := resp.ParseInt(reply[1 : len(reply)-2])
		return f.integer(int(n))
	case string(reply) == "+OK\r\n":
		return f.okReply()
	case string(reply) == "$-1\r\n":
		return lua.LFalse
	}
	f.spend(len(reply) / bytesPerFuel)
	reader := replyReader{f, string(reply)}
	return reader.value()
}

// okReply returns a table {ok = "OK"} that the script does not hold yet. The
// machine takes six allocations to make one, and most are never looked at, so
// those that earlier scripts left untouched are handed out again.
func (f frame) okReply() lua.LValue {
	const maxKept = 16
	const name, status = lua.LString("ok"), lua.LString("OK")
	if f.okayUsed == maxKept {
		return singleton("ok", status)
	}
	if f.okayUsed == len(f.okay) {
		f.okay = append(f.okay, singleton("ok", status))
	}
	table := f.okay[f.okayUsed]
	first, value := table.Next(lua.LNil)
	if second, _ := table.Next(name); first != name || value != status || second != lua.LNil || table.Metatable != lua.LNil {
		table = singleton("ok", status)
		f.okay[f.okayUsed] = table
	}
	f.okayUsed++
	return table
}

// A replyReader makes strings that are slices of one copy of the reply.
type replyReader struct {
	frame
	rest string
}

func (r *replyReader) value() lua.LValue {
	end := strings.IndexByte(r.rest, '\r')
	kind, line := r.rest[0], r.rest[1:end]
	r.rest = r.rest[end+2:]
	switch kind {
	case '+':
		return singleton("ok", lua.LString(line))
	case '-':
		table := errorTable(line)
		table.RawSetString("ignore_error_stats_update", lua.LTrue)
		return table
	case '_':
		return lua.LNil
	case '#':
		return lua.LBool(line == "t")
	case ',':
		number, _ := parseNumber(line)
		return singleton("double", lua.LNumber(number))
	case '(':
		return singleton("big_number", lua.LString(line))
	}
	n, _ := strconv.Atoi(line)
	switch {
	case kind == ':':
		return r.integer(n)
	case n < 0:
		return lua.LFalse
	case kind == '$':
		return lua.LString(r.bulk(n))
	case kind == '=':
		format, text, _ := strings.Cut(r.bulk(n), ":")
		verbatim := singleton("format", lua.LString(format))
		verbatim.RawSetString("string", lua.LString(text))
		return singleton("verbatim_string", verbatim)
	}
	return r.aggregate(kind, n)
}

func (r *replyReader) bulk(length int) string {
	text := r.rest[:length]
	r.rest = r.rest[length+2:]
	return text
}

func (r *replyReader) aggregate(kind byte, n int) lua.LValue {
	r.spend(n)
	switch kind {
	case '%':
		table := newTable(0, n)
		for range n {
			r.rawSet(table, r.value(), r.value())
		}
		return singleton("map", table)
	case '~':
		table := newTable(0, n)
		for range n {
			r.rawSet(table, r.value(), lua.LTrue)
		}
		return singleton("set", table)
	}
	list := newTable(n, 0)
	for i := range n {
		list.RawSetInt(i+1, r.value())
	}
	return list
}
