package command

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

// Errors that many commands give, in Redis's words.
const (
	errSyntax       = resp.Error("ERR syntax error")
	errNotInteger   = resp.Error("ERR value is not an integer or out of range")
	errNotFloat     = resp.Error("ERR value is not a valid float")
	errNotPositive  = resp.Error("ERR value is out of range, must be positive")
	errNoSuchKey    = resp.Error("ERR no such key")
	errDBOutOfRange = resp.Error("ERR DB index is out of range")
	errNoAuth       = resp.Error("NOAUTH Authentication required.")
	errOOM          = resp.Error("OOM command not allowed when used memory > 'maxmemory'.")
	errDiskLow      = resp.Error("NOSPACE command not allowed when free disk space < 'disk-reserve'. Trim or delete data, or enlarge the disk.")
	errReplyTooBig  = resp.Error("ERR the reply would be larger than 'max-reply-size'. Ask for less at a time.")
)

// errorf returns an error with the code ERR.
func errorf(format string, args ...any) error {
	return resp.Error("ERR " + fmt.Sprintf(format, args...))
}

func errArity(c *Command) error {
	return errorf("wrong number of arguments for '%s' command", c.FullName)
}

func errCannotRead(cause error) error { return resp.Error("IOERR " + cause.Error()) }

// errSubcommandSyntax is for a known subcommand with arguments that it does not take.
func errSubcommandSyntax(c *Call) error {
	return errorf("unknown subcommand or wrong number of arguments for '%s'. Try %s HELP.",
		clip(c.Args[1], maxEchoLen), strings.ToUpper(c.Command.parent.Name))
}

// maxEchoLen is how much of a client's input an error repeats.
const maxEchoLen = 128

// clip returns at most n bytes of arg, up to any NUL, as Redis's errors quote it.
func clip(arg []byte, n int) []byte {
	arg, _, _ = bytes.Cut(arg[:min(len(arg), n)], []byte{0})
	return arg
}

// quoted returns all of arg that an error can repeat.
func quoted(arg []byte) string { return string(clip(arg, len(arg))) }

func errUnknownCommand(args [][]byte) error {
	if len(args) == 1 {
		return errorf("unknown command '%s'", clip(args[0], maxEchoLen))
	}
	var start []byte
	for _, arg := range args[1:] {
		if len(start) >= maxEchoLen {
			break
		}
		start = fmt.Appendf(start, "'%s' ", clip(arg, maxEchoLen-len(start)))
	}
	return errorf("unknown command '%s', with args beginning with: %s", clip(args[0], maxEchoLen), start)
}

// errorText returns the reply for err. Only a resp.Error brings its own code.
func errorText(err error) string {
	if reply, ok := errors.AsType[resp.Error](err); ok {
		return string(reply)
	}
	return "ERR " + err.Error()
}

// maxErrorCodes bounds errorstats, since scripts can invent codes.
const maxErrorCodes = 128

// A countedError is one that a script passes on from a command. The statistics
// have it already.
type countedError struct{ error }

func (e countedError) Unwrap() error { return e.error }

// writeError sends err as a reply, or as an element of one, and counts it.
func (e *Engine) writeError(out *resp.Writer, err error) {
	text := errorText(err)
	out.Error(text)
	if _, counted := errors.AsType[countedError](err); counted {
		return
	}
	e.stats.errorReplies++
	code, _, _ := strings.Cut(text, " ")
	if _, known := e.stats.errorCodes[code]; known || len(e.stats.errorCodes) < maxErrorCodes {
		e.stats.errorCodes[code]++
	}
}

// ErrTooManyClients refuses a connection past maxclients.
const ErrTooManyClients = resp.Error("ERR max number of clients reached")
