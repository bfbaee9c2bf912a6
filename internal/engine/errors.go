package engine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

// Errors for the engine's limits.
const (
	ErrReplyTooBig    = resp.Error("ERR the reply would be larger than 'max-reply-size'. Ask for less at a time.")
	ErrWriteTooBig    = resp.Error("ERR one command, transaction or script cannot write more than 'max-write-size'")
	ErrTooManyClients = resp.Error("ERR max number of clients reached")

	errBusyScript   = resp.Error("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.")
	errBusyFunction = resp.Error("BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE.")

	errNoAuth  = resp.Error("NOAUTH Authentication required.")
	errOOM     = resp.Error("OOM command not allowed when used memory > 'maxmemory'.")
	errDiskLow = resp.Error("NOSPACE command not allowed when free disk space < 'disk-reserve'. Trim or delete data, or enlarge the disk.")
)

// ErrArity refuses the number of a command's arguments.
func ErrArity(c *Command) error {
	return resp.Errorf("wrong number of arguments for '%s' command", c.FullName)
}

// ErrCannotRead reports a block or a value that the store has failed to deliver.
func ErrCannotRead(cause error) error { return resp.Error("IOERR " + cause.Error()) }

// ErrSubcommandSyntax is for a known subcommand with arguments that it does not take.
func ErrSubcommandSyntax(c *Call) error {
	return resp.Errorf("unknown subcommand or wrong number of arguments for '%s'. Try %s HELP.",
		resp.Clip(c.Args[1], resp.MaxEchoLen), strings.ToUpper(c.Command.parent.Name))
}

func errUnknownCommand(args [][]byte) error {
	name := resp.Clip(args[0], resp.MaxEchoLen)
	if len(args) == 1 {
		return resp.Errorf("unknown command '%s'", name)
	}
	var start []byte
	for _, arg := range args[1:] {
		if len(start) >= resp.MaxEchoLen {
			break
		}
		start = fmt.Appendf(start, "'%s' ", resp.Clip(arg, resp.MaxEchoLen-len(start)))
	}
	return resp.Errorf("unknown command '%s', with args beginning with: %s", name, start)
}

// A CountedError is one that a script passes on from a command. The statistics
// have it already.
type CountedError struct{ Err error }

func (e CountedError) Error() string { return e.Err.Error() }
func (e CountedError) Unwrap() error { return e.Err }

// WriteError sends err as a reply, or as an element of one, and counts it.
func (e *Engine) WriteError(out *resp.Writer, err error) {
	text := resp.ErrorText(err)
	out.Error(text)
	if _, counted := errors.AsType[CountedError](err); !counted {
		e.Stats.countError(text)
	}
}

// ErrOneDatabase refuses a command that needs more databases than a sharded cluster has.
func ErrOneDatabase(c *Command) error {
	return resp.Errorf("%s is not allowed in cluster mode", strings.ToUpper(c.Name))
}
