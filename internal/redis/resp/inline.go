package resp

import (
	"bytes"
	"encoding/hex"
	"strings"
)

func parseInline(input []byte) (args [][]byte, length int, err error) {
	line, _, whole := bytes.Cut(input[:min(len(input), maxLineLen+1)], []byte{'\n'})
	switch {
	case !whole && len(input) > maxLineLen:
		return nil, 0, ProtocolError("too big inline request")
	case !whole:
		return nil, 0, nil
	}
	args, ok := SplitWords(line)
	if !ok {
		return nil, 0, ProtocolError("unbalanced quotes in request")
	}
	return args, len(line) + 1, nil
}

const spaces = " \t\r\n\v\f"

// SplitWords splits a line as Redis splits inline commands and configuration
// files. Double quotes allow backslash escapes, and single quotes only \'. It
// fails if a quote is left open, or is closed in the middle of a word.
func SplitWords(line []byte) (words [][]byte, ok bool) {
	for {
		line = bytes.TrimLeft(line, spaces)
		if len(line) == 0 {
			return words, true
		}
		end := bytes.IndexAny(line, " \t\r\n\"'")
		if end < 0 {
			end = len(line)
		}
		word := line[:end:end]
		line = line[end:]
		if len(line) > 0 && (line[0] == '"' || line[0] == '\'') {
			if word, line, ok = appendQuoted(word, line); !ok {
				return nil, false
			}
		}
		words = append(words, word)
	}
}

// appendQuoted unquotes the text at the start of line, and returns what follows.
func appendQuoted(word, line []byte) (_, rest []byte, ok bool) {
	quote := line[0]
	for i := 1; i < len(line); i++ {
		b := line[i]
		switch {
		case b == quote:
			rest = line[i+1:]
			return word, rest, len(rest) == 0 || strings.IndexByte(spaces, rest[0]) >= 0
		case b != '\\' || i+1 == len(line):
		case quote == '"':
			var width int
			b, width = unescape(line[i+1:])
			i += width
		case line[i+1] == quote:
			b = quote
			i++
		}
		word = append(word, b)
	}
	return nil, nil, false
}

// unescape reads what follows a backslash.
func unescape(text []byte) (b byte, width int) {
	if len(text) >= 3 && text[0] == 'x' {
		if decoded, err := hex.AppendDecode(nil, text[1:3]); err == nil {
			return decoded[0], 3
		}
	}
	if i := strings.IndexByte("nrtba", text[0]); i >= 0 {
		return "\n\r\t\b\a"[i], 1
	}
	return text[0], 1
}
