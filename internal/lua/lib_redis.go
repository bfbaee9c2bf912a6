package lua

import (
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/system/version"
)

const (
	maxLogLevel  = 3
	replicateAll = 3
	// fuelPerCommand is high so that a loop of slow commands still polls often.
	fuelPerCommand = 20
)

func redisConstants() constants {
	versionNumber := 0
	for part := range strings.SplitSeq(version.Redis, ".") {
		n, _ := strconv.Atoi(part)
		versionNumber = versionNumber<<8 | n
	}
	values := constants{"REDIS_VERSION": lua.LString(version.Redis)}
	for name, n := range map[string]int{
		"REDIS_VERSION_NUM": versionNumber,
		"LOG_DEBUG":         0, "LOG_VERBOSE": 1, "LOG_NOTICE": 2, "LOG_WARNING": maxLogLevel,
		"REPL_NONE": 0, "REPL_AOF": 1, "REPL_SLAVE": 2, "REPL_REPLICA": 2, "REPL_ALL": replicateAll,
	} {
		values[name] = lua.LNumber(n)
	}
	return values
}

func redisLibrary() library {
	return library{
		"call":               redisCall,
		"pcall":              func(f frame) int { reply, _ := f.command(); return f.results(reply) },
		"error_reply":        errorReply,
		"status_reply":       statusReply,
		"sha1hex":            sha1Hex,
		"log":                redisLog,
		"setresp":            setResp,
		"acl_check_cmd":      checkPermission,
		"set_repl":           setRepl,
		"replicate_commands": func(f frame) int { return f.results(lua.LTrue) },
		// These answer as in Redis outside a debugging session.
		"breakpoint": func(f frame) int { return f.results(lua.LFalse) },
		"debug":      func(frame) int { return 0 },
	}
}

func (e *Engine) errorTable(message string) *lua.LTable {
	return e.record(field{"err", lua.LString(message)})
}

func redisCall(f frame) int {
	reply, ok := f.command()
	if !ok {
		f.raise(reply)
	}
	return f.results(reply)
}

// command runs the frame's arguments as a command, and tells if it succeeded.
func (f frame) command() (reply lua.LValue, ok bool) {
	if problem := f.gatherArgs(); problem != "" {
		return f.errorTable(problem), false
	}
	f.spend(fuelPerCommand + len(f.scratch)/bytesPerFuel)
	f.reply.Truncate(0)
	f.callHost(func() { f.host.Call(f.args, &f.reply) })
	return f.convertReply(f.reply.Buf), f.reply.Buf[0] != '-'
}

// gatherArgs fills Engine.args, or says what is wrong.
func (f frame) gatherArgs() (problem string) {
	count := f.argCount()
	if count == 0 {
		return "ERR Please specify at least one argument for this redis lib call"
	}
	text, args := f.scratch[:0], f.args[:0]
	for i := 1; i <= count; i++ {
		start := len(text)
		switch arg := f.arg(i).(type) {
		case lua.LString:
			f.checkSize(len(text) + len(arg))
			text = append(text, arg...)
		case lua.LNumber:
			text = appendArgument(text, float64(arg))
		default:
			return "ERR Lua redis lib command arguments must be strings or integers"
		}
		args = append(args, text[start:len(text):len(text)]) // This stays valid if text is reallocated.
	}
	f.scratch, f.args = text, args
	return ""
}

// appendArgument keeps every digit of a number, unlike tostring.
func appendArgument(dst []byte, number float64) []byte {
	switch {
	case math.IsNaN(number):
		return append(dst, nonFinite(number)...)
	case number == 0:
		return append(dst, '0') // Redis drops the sign of -0.
	}
	return resp.AppendFloat(dst, number)
}

const badReplyArgs = "ERR wrong number or type of arguments"

func errorReply(f frame) int {
	text, ok := f.arg(1).(lua.LString)
	if !ok || f.argCount() != 1 {
		return f.results(f.errorTable(badReplyArgs))
	}
	code, message, hasCode := strings.Cut(strings.TrimPrefix(untilNUL(string(text)), "-"), " ")
	if !hasCode {
		code, message = "ERR", code
	}
	return f.results(f.errorTable(code + " " + strings.Trim(message, "\r\n")))
}

func statusReply(f frame) int {
	if f.argCount() != 1 || f.arg(1).Type() != lua.LTString {
		return f.results(f.errorTable(badReplyArgs))
	}
	return f.results(f.record(field{"ok", f.arg(1)}))
}

func sha1Hex(f frame) int {
	if f.argCount() != 1 {
		f.failReply("ERR wrong number of arguments")
	}
	text, _ := toString(f.arg(1))
	f.spend(len(text) / bytesPerFuel)
	return f.stringResult(digest(text))
}

func redisLog(f frame) int {
	if f.argCount() < 2 {
		f.failReply("ERR redis.log() requires two arguments or more.")
	}
	if _, ok := toNumber(f.arg(1)); !ok {
		f.failReply("ERR First argument must be a number (log level).")
	}
	level := f.intArg(1)
	if level < 0 || level > maxLogLevel {
		f.failReply("ERR Invalid log level.")
	}
	const maxLogged = 1024
	var words []string
	for i := 2; i <= f.argCount(); i++ {
		if word, ok := toString(f.arg(i)); ok {
			words = append(words, word[:min(len(word), maxLogged)])
		}
	}
	message := strings.Join(words, " ")
	f.spend(fuelPerCommand)
	f.callHost(func() { f.host.Log(level, message[:min(len(message), maxLogged)]) })
	return 0
}

// onlyInteger reads the one argument of a redis function. A value that is no number counts as 0.
func (f frame) onlyInteger(function string) int64 {
	if f.argCount() != 1 {
		f.failReply("ERR redis." + function + "() requires one argument.")
	}
	number, _ := toNumber(f.arg(1))
	return truncate(number)
}

func setResp(f frame) int {
	protocol := f.onlyInteger("setresp")
	if protocol != 2 && protocol != 3 {
		f.failReply("ERR RESP version must be 2 or 3.")
	}
	f.reply.RESP3 = protocol == 3
	return 0
}

// setRepl checks its argument and changes nothing: every write is logged.
func setRepl(f frame) int {
	if f.onlyInteger("set_repl")&^replicateAll != 0 {
		f.failReply("ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return 0
}

func checkPermission(f frame) int {
	if problem := f.gatherArgs(); problem != "" {
		f.failReply(problem)
	}
	var permitted bool
	var err error
	f.callHost(func() { permitted, err = f.host.Permits(f.args) })
	if err != nil {
		f.failReply(err.Error())
	}
	return f.results(lua.LBool(permitted))
}
