// Package aof reads the commands that Redis appends to its log and sends to its
// replicas, and the manifest that lists the log's files.
//
// Input is untrusted: memory is taken as bytes arrive, never on the word of a
// length. A transaction is returned whole or not at all.
package aof

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/millrace/millrace/internal/redis/resp"
)

// readStep is the most that is allocated ahead of the input.
const readStep = 64 << 10

// A Command is one command, with the offset at which it begins.
type Command struct {
	Args   [][]byte
	Offset int64
}

// Is reports whether the command has this name.
func (c Command) Is(name string) bool { return bytes.EqualFold(c.Args[0], []byte(name)) }

// A Batch gathers commands, and owns their memory.
type Batch struct {
	Commands []Command
	args     [][]byte
	data     []byte
}

// Reset empties the batch, for its memory to be used again.
func (b *Batch) Reset() {
	if cap(b.data) > 64*readStep {
		*b = Batch{}
	}
	b.Commands, b.args, b.data = b.Commands[:0], b.args[:0], b.data[:0]
}

// Begins reports whether data, which is not empty, starts as a command or an annotation does.
func Begins(data []byte) bool { return data[0] == '*' || data[0] == '#' }

// A Reader reads commands.
type Reader struct {
	in       *bufio.Reader
	consumed int64
	complete int64
}

// NewReader returns a reader whose first byte counts as being at offset.
func NewReader(in *bufio.Reader, offset int64) *Reader { return &Reader{in, offset, offset} }

// Offset returns where the last command or transaction that was read whole ends.
func (r *Reader) Offset() int64 { return r.complete }

// Next adds one command to b, or those of one transaction without MULTI and EXEC.
// The error is io.EOF at a clean end, and is or wraps io.ErrUnexpectedEOF within
// a command or transaction. After an error b has the commands that it had.
func (r *Reader) Next(b *Batch) error {
	before := len(b.Commands)
	for inTransaction := false; ; {
		c, err := r.command(b)
		switch {
		case errors.Is(err, io.EOF) && r.consumed == r.complete:
			return io.EOF
		case errors.Is(err, io.EOF):
			err = io.ErrUnexpectedEOF
		case err != nil, c.Args == nil:
		case c.Is("multi") && !inTransaction:
			inTransaction = true
		case c.Is("exec") && inTransaction:
			inTransaction = false
		case c.Is("multi") || c.Is("exec"):
			err = errors.New("MULTI and EXEC do not pair up")
		default:
			b.Commands = append(b.Commands, c)
		}
		if err != nil {
			b.Commands = b.Commands[:before]
			return fmt.Errorf("offset %d: %w", c.Offset, err)
		}
		if !inTransaction {
			r.complete = r.consumed
			return nil
		}
	}
}

// ErrSyntax is in the error for bytes that are no command.
var ErrSyntax = errors.New("the data is damaged")

// command returns no Args for an annotation, such as a timestamp.
func (r *Reader) command(b *Batch) (Command, error) {
	c := Command{Offset: r.consumed}
	line, err := r.line()
	if err != nil || line[0] == '#' {
		return c, err
	}
	count, err := header(line, '*', 1)
	first := len(b.args)
	for ; err == nil && count > 0; count-- {
		err = r.argument(b)
	}
	c.Args = slices.Clip(b.args[first:])
	return c, err
}

func (r *Reader) line() ([]byte, error) {
	line, err := r.in.ReadSlice('\n')
	r.consumed += int64(len(line))
	if errors.Is(err, bufio.ErrBufferFull) || errors.Is(err, io.EOF) && len(line) > 0 && !bytes.ContainsAny(line[:1], "*$#") {
		err = fmt.Errorf("%w: %.20q begins no command", ErrSyntax, line)
	}
	return line, err
}

func header(line []byte, kind byte, least int64) (int64, error) {
	if digits, ok := bytes.CutSuffix(line[1:], []byte("\r\n")); ok && line[0] == kind {
		if n, ok := resp.ParseInt(digits); ok && n >= least && n < 1<<31 {
			return n, nil
		}
	}
	return 0, fmt.Errorf("%w: %.20q stands where %q and a length belong", ErrSyntax, line, kind)
}

func (r *Reader) argument(b *Batch) error {
	line, err := r.line()
	if err != nil {
		return err
	}
	size, err := header(line, '$', 0)
	start := len(b.data)
	for left := int(size) + len("\r\n"); err == nil && left > 0; {
		step, end := min(left, readStep), len(b.data)
		b.data = slices.Grow(b.data, step)[:end+step]
		step, err = io.ReadFull(r.in, b.data[end:])
		r.consumed, left = r.consumed+int64(step), left-step
	}
	if err != nil {
		return err
	}
	arg, ok := bytes.CutSuffix(b.data[start:], []byte("\r\n"))
	if !ok {
		return fmt.Errorf("%w: an argument does not have the length that it claims", ErrSyntax)
	}
	b.args = append(b.args, slices.Clip(arg))
	return nil
}
