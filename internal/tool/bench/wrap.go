package bench

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/redis/resp"
)

// A Wrapping is what encloses a workload's commands on their way to the server. Commands that wait
// are sent bare, as applications send them, because nothing waits inside a transaction or a script.
type Wrapping uint8

// The wrappings.
const (
	Bare          Wrapping = iota
	InTransaction          // each batch goes between MULTI and EXEC
	InScript               // each command goes through redis.call, unless it runs a script already
	InKeyedScript          // the same, and the script declares the command's first key
)

const (
	multi = "*1\r\n$5\r\nMULTI\r\n"
	exec  = "*1\r\n$4\r\nEXEC\r\n"
)

func (how Wrapping) scripted() bool { return how == InScript || how == InKeyedScript }

// relayScript runs its arguments as a command, and replies as that command would have.
func relayScript(resp3 bool) string {
	if resp3 {
		return "redis.setresp(3) return redis.call(unpack(ARGV))"
	}
	return "return redis.call(unpack(ARGV))"
}

// A wrapper rewrites the requests that actors have queued, so that no actor need know of it.
type wrapper struct {
	Wrapping
	scriptCall []byte // EVALSHA and the script's name, encoded
	keyPrefix  []byte
	parser     resp.Parser
	batch      []byte
}

func newWrapper(how Wrapping, resp3 bool, keyPrefix string) wrapper {
	call := resp.AppendBulk(resp.AppendBulk(nil, "EVALSHA"), scriptName(relayScript(resp3)))
	return wrapper{Wrapping: how, scriptCall: call, keyPrefix: []byte(keyPrefix)}
}

// appendScriptCall appends the start of a request, up to the command that the script is to run.
func (w *wrapper) appendScriptCall(out []byte, command [][]byte) []byte {
	const callArgs = 3 // with the number of keys
	for i := 1; i < len(command) && w.Wrapping == InKeyedScript; i++ {
		if bytes.HasPrefix(command[i], w.keyPrefix) {
			out = append(resp.AppendHeader(out, '*', callArgs+1+len(command)), w.scriptCall...)
			return resp.AppendBulk(append(out, "$1\r\n1\r\n"...), command[i])
		}
	}
	out = append(resp.AppendHeader(out, '*', callArgs+len(command)), w.scriptCall...)
	return append(out, "$1\r\n0\r\n"...)
}

// wrap encloses the requests in out[from:].
func (w *wrapper) wrap(out []byte, from int) []byte {
	if w.Wrapping == Bare {
		return out
	}
	w.batch, out = append(w.batch[:0], out[from:]...), out[:from]
	open := false
	for rest := w.batch; len(rest) > 0; {
		args, length, err := w.parser.Parse(rest, resp.Limits{ArgBytes: maxLength, CommandBytes: math.MaxInt32})
		if length == 0 {
			panic(fmt.Sprint("an actor queued a broken request: ", err))
		}
		request := rest[:length]
		switch enclose := !waits(args); {
		case w.scripted() && enclose && !bytes.HasPrefix(args[0], []byte("EVAL")) && string(args[0]) != "FCALL":
			out = w.appendScriptCall(out, args)
			request = request[bytes.IndexByte(request, '\n')+1:]
		case w.Wrapping == InTransaction && enclose && !open:
			out, open = append(out, multi...), true
		case open && !enclose:
			out, open = append(out, exec...), false
		}
		out, rest = append(out, request...), rest[length:]
	}
	if open {
		out = append(out, exec...)
	}
	return out
}

func waits(args [][]byte) bool {
	switch string(args[0]) {
	case "XREAD", "XREADGROUP":
		return slices.ContainsFunc(args, func(arg []byte) bool { return string(arg) == "BLOCK" })
	case "WAITAOF", "BLMOVE", "BLMPOP", "BLPOP", "BRPOP", "BZMPOP", "BZPOPMAX", "BZPOPMIN":
		return true
	}
	return false
}

// An unwrapper takes a transaction's own replies out of a client's input, and leaves those of its
// commands. No command that is sent bare answers OK, so an OK between transactions is MULTI's.
type unwrapper struct {
	open    bool
	queued  int64
	results int64 // replies still to come out of EXEC's array
}

var errTransaction = errors.New("the replies to MULTI, its commands and EXEC don't match")

// skip is called before each reply. It consumes what comes first, and reports whether it got that far.
func (u *unwrapper) skip(in []byte) (used int, reached bool, err error) {
	for u.results == 0 {
		n, size, err := header(in[used:])
		if size == 0 {
			return used, false, err
		}
		switch line := in[used : used+size]; {
		case !u.open && string(line) == "+OK\r\n":
			u.open, u.queued = true, 0
		case !u.open || line[0] == '-':
			return used, true, nil
		case string(line) == "+QUEUED\r\n":
			u.queued++
		case line[0] == '*' && n == u.queued:
			u.open, u.results = false, n
		default:
			return used, false, errTransaction
		}
		used += size
	}
	return used, true, nil
}

// passed is called after each reply.
func (u *unwrapper) passed() { u.results = max(u.results-1, 0) }
