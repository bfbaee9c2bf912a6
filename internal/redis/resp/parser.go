package resp

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
)

// A ProtocolError reports input that is no request. Nothing after it can be
// trusted, so the connection is closed.
type ProtocolError string

func (e ProtocolError) Error() string { return "ERR Protocol error: " + string(e) }

const errCommandSize = ProtocolError("the command is larger than 'max-command-size'")

// Limits on any request, and on those of a client that has not signed in.
const (
	maxLineLen            = 64 << 10
	maxUnauthenticatedLen = 16 << 10
	maxUnauthenticatedN   = 10
	// argBytes is the least that an argument costs, on the wire and parsed.
	argBytes = 30
	// maxIdleArgs is the most arguments that a Parser keeps room for.
	maxIdleArgs = 1 << 12
)

// Limits bound a request.
type Limits struct {
	ArgBytes, CommandBytes int
	Unauthenticated        bool
}

// A Parser splits a client's input into requests, without copying it. The zero
// value is ready for use.
type Parser struct {
	args [][]byte
	// How far an incomplete request has been checked, so that a large one
	// arriving in many reads is not scanned again for each.
	checked, argsLeft int
	expected          int // where its first incomplete argument ends
}

// Parse reads the request at the start of input, and returns its arguments and
// its length. The length is 0 if it is incomplete: call again with the same
// bytes and more. An empty request has no arguments. The arguments alias input,
// and are valid until the next call.
func (p *Parser) Parse(input []byte, limits Limits) (args [][]byte, length int, err error) {
	if len(input) == 0 {
		return nil, 0, nil
	}
	if input[0] != '*' {
		return parseInline(input)
	}
	if p.checked > 0 {
		if err := p.readArgs(input, limits); err != nil || p.argsLeft > 0 {
			return nil, 0, err
		}
	}
	n, at, state := readLength(input, 1)
	switch {
	case state == lengthIncomplete:
		return nil, 0, nil
	case state == lengthEndless:
		return nil, 0, ProtocolError("too big mbulk count string")
	case state == lengthInvalid || n > math.MaxInt32:
		return nil, 0, ProtocolError("invalid multibulk length")
	case limits.Unauthenticated && n > maxUnauthenticatedN:
		return nil, 0, ProtocolError("unauthenticated multibulk length")
	case n > limits.CommandBytes/argBytes:
		return nil, 0, errCommandSize
	}
	p.checked, p.argsLeft, p.expected = at, n, 0
	if err := p.readArgs(input, limits); err != nil || p.argsLeft > 0 {
		return nil, 0, err
	}
	length, p.checked = p.checked, 0
	return p.args, length, nil
}

// readArgs collects the whole arguments from p.checked on.
func (p *Parser) readArgs(input []byte, limits Limits) error {
	args, at, left := p.args[:0], p.checked, p.argsLeft
	for ; left > 0 && at < len(input); left-- {
		n, start := shortLength(input, at+1)
		state := lengthValid
		if n < 0 {
			n, start, state = readLength(input, at+1)
			if state == lengthIncomplete {
				break
			}
		}
		end := start + n
		if state != lengthValid || input[at] != '$' || uint(n) > uint(limits.ArgBytes) ||
			end > limits.CommandBytes || (limits.Unauthenticated && n > maxUnauthenticatedLen) {
			return bulkError(input[at], n, state, limits)
		}
		if end+2 > len(input) {
			p.expected = end + 2
			break
		}
		if input[end] != '\r' || input[end+1] != '\n' {
			return ProtocolError("a bulk string is longer than its stated length")
		}
		args, at = append(args, input[start:end:end]), end+2
	}
	p.args, p.checked, p.argsLeft = args, at, left
	return nil
}

func bulkError(kind byte, n int, state lengthState, limits Limits) error {
	switch {
	case state == lengthEndless:
		return ProtocolError("too big bulk count string")
	case kind != '$':
		return ProtocolError(fmt.Sprintf("expected '$', got '%s'", []byte{kind}))
	case state == lengthInvalid || n < 0 || n > limits.ArgBytes:
		return ProtocolError("invalid bulk length")
	case limits.Unauthenticated:
		return ProtocolError("unauthenticated bulk length")
	}
	return errCommandSize
}

// Expected returns the least length that the incomplete request will have, or 0 if none has begun.
func (p *Parser) Expected() int {
	if p.checked == 0 {
		return 0
	}
	return max(p.checked, p.expected)
}

// Reset forgets an incomplete request, so that other input may follow.
func (p *Parser) Reset() { p.checked = 0 }

// Release drops what the last request left behind, and with it any hold on the
// input's memory.
func (p *Parser) Release() {
	clear(p.args[:cap(p.args)])
	if cap(p.args) > maxIdleArgs {
		p.args = nil
	}
}

type lengthState uint8

const (
	lengthValid lengthState = iota
	lengthIncomplete
	lengthInvalid
	lengthEndless
)

// readLength reads the number on the rest of the line, and returns where the
// next line starts.
func readLength(input []byte, at int) (n, next int, state lengthState) {
	if n, next := shortLength(input, at); n >= 0 {
		return n, next, lengthValid
	}
	line := input[at:min(len(input), at+maxLineLen)]
	end := bytes.IndexByte(line, '\r')
	switch {
	case end < 0 && len(line) == maxLineLen:
		return 0, 0, lengthEndless
	case end < 0 || at+end+1 == len(input):
		return 0, 0, lengthIncomplete
	}
	value, ok := ParseInt(line[:end])
	if !ok || input[at+end+1] != '\n' {
		return 0, 0, lengthInvalid
	}
	return int(value), at + end + 2, lengthValid
}

// shortLength is readLength for one or two digits, and small enough to inline.
// For anything else it returns -1.
func shortLength(input []byte, at int) (n, next int) {
	if len(input)-at >= 4 {
		line := binary.LittleEndian.Uint32(input[at:])
		// What is left is a digit's value only if the rest of the line matches.
		if n := line&0xffffff - ('0' | '\r'<<8 | '\n'<<16); n <= 9 {
			return int(n), at + 3
		}
		if n := line - ('1' | '0'<<8 | '\r'<<16 | '\n'<<24); n&0xff <= 8 && n>>8 <= 9 {
			return int(n&0xff*10 + 10 + n>>8), at + 4
		}
	}
	return -1, 0
}
