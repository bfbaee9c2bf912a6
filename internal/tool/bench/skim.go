package bench

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/redis/resp"
)

const (
	maxDepth  = 8
	maxLength = 512 << 20 // of a string, or of an aggregate in elements
	maxLine   = 64 << 10

	pickNothing = -1
)

var errProtocol = errors.New("the server's reply is not RESP")

// A reply is what a skimmer keeps of one. Its slices are reused for the next.
type reply struct {
	kind byte  // the type byte; '_' for every null
	n    int64 // an integer's value, a string's length or an aggregate's elements

	picked int    // how many bulk strings lay at the skimmer's pickDepth
	picks  []byte // those strings, still encoded, so that they can be sent back as arguments
	last   []byte // the last of them, decoded
	cursor []byte // the last bulk string at depth 1, if pickDepth is deeper
}

func (r *reply) String() string { return fmt.Sprintf("%c%d", r.kind, r.n) }

// A skimmer finds the ends of replies in either protocol without decoding them. It resumes where
// its input ran out, so it passes over each byte once, however a reply is split.
type skimmer struct {
	pickDepth int // how many aggregates enclose the strings to pick
	reply     reply

	depth  int
	unread [maxDepth + 1]int64 // elements left in the aggregate at each depth
}

// skim consumes whole values from in, up to the end of one reply. If it got there, s.reply describes
// the reply; if not, the rest of in must be passed again with more. An error reply is an error.
func (s *skimmer) skim(in []byte) (used int, complete bool, err error) {
	for {
		if s.depth > max(s.pickDepth, 1) {
			used += s.skipStrings(in[used:])
		}
		size, err := s.value(in[used:])
		if size == 0 {
			return used, false, err
		}
		used += size
		for s.depth > 0 && s.unread[s.depth] == 0 {
			s.depth--
		}
		if s.depth == 0 {
			return used, true, nil
		}
	}
}

// skipStrings is a short cut through the fields of a stream entry, which are most of what the
// generator reads. It leaves the aggregate's last element, and anything unusual, to value.
func (s *skimmer) skipStrings(in []byte) (used int) {
	unread := s.unread[s.depth]
	for ; unread > 1 && used < len(in) && in[used] == '$'; unread-- {
		n, header := shortHeader(in[used:])
		end := used + header + int(n) + 2
		if header == 0 || end > len(in) || in[end-1] != '\n' {
			break
		}
		used = end
	}
	s.unread[s.depth] = unread
	return used
}

// shortHeader reads a line with a number of one or two digits. Its size is 0 for any other.
func shortHeader(in []byte) (n int64, size int) {
	switch {
	case len(in) < 5 || in[1]-'0' > 9:
		return 0, 0
	case in[2] == '\r':
		return int64(in[1] - '0'), 4
	case in[3] == '\r' && in[2]-'0' <= 9:
		return int64(in[1]-'0')*10 + int64(in[2]-'0'), 5
	}
	return 0, 0
}

// header reads the first line of a value. Its size is 0 if the line is incomplete.
func header(in []byte) (n int64, size int, err error) {
	end := bytes.IndexByte(in, '\n')
	if end < 0 && len(in) <= maxLine {
		return 0, 0, nil
	}
	if end < 2 || in[end-1] != '\r' {
		return 0, 0, errProtocol
	}
	switch text := in[1 : end-1]; in[0] {
	case '+', '_', ',', '#', '(', '-':
	default:
		var ok bool
		if n, ok = resp.ParseInt(text); !ok || in[0] != ':' && (n < -1 || n > maxLength) {
			return 0, 0, errProtocol
		}
	}
	return n, end + 1, nil
}

// value consumes one scalar or the header of one aggregate. Its size is 0 if more input is needed.
func (s *skimmer) value(in []byte) (size int, err error) {
	n, size := shortHeader(in)
	if size == 0 {
		if n, size, err = header(in); size == 0 {
			return 0, err
		}
	}
	kind, body, elements := in[0], size, int64(0)
	if n < 0 && kind != ':' {
		kind, n = '_', 0
	}
	switch kind {
	case '$', '=', '!':
		size += int(n) + 2
		switch {
		case size > len(in):
			return 0, nil
		case in[size-1] != '\n':
			return 0, errProtocol
		case kind == '!':
			return 0, resp.Error(in[body : size-2])
		}
	case '%':
		n *= 2
		elements = n
	case '*', '~', '>':
		elements = n
	case '-':
		return 0, resp.Error(in[1 : size-2])
	case '+', ':', '_', ',', '#', '(':
	default:
		return 0, errProtocol
	}
	if r := &s.reply; s.depth == 0 {
		r.kind, r.n, r.picked, r.picks = kind, n, 0, r.picks[:0]
	}
	if kind == '$' {
		s.pick(in[:size], int(n))
	}
	s.unread[s.depth]--
	if elements > 0 {
		if s.depth == maxDepth {
			return 0, errProtocol
		}
		s.depth++
		s.unread[s.depth] = elements
	}
	return size, nil
}

func (s *skimmer) pick(encoded []byte, length int) {
	r := &s.reply
	if s.depth == s.pickDepth {
		r.picked++
		r.picks = append(r.picks, encoded...)
		r.last = r.picks[len(r.picks)-2-length : len(r.picks)-2]
	} else if s.depth == 1 && s.pickDepth > 1 {
		r.cursor = append(r.cursor[:0], encoded[len(encoded)-2-length:len(encoded)-2]...)
	}
}
