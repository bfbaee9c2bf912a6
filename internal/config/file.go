package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/millrace/millrace/internal/resp"
)

// maxFileSize is far beyond any configuration, and stops a data file given by mistake.
const maxFileSize = 4 * MiB

// A line is one line of a configuration file.
type line struct {
	text  string   // as written, with its ending
	name  string   // in lower case; empty for a comment or a blank line
	words []string // after the name
}

// readText returns a file as UTF-8, without its byte-order mark.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s is too large for a configuration file: the limit is %d MiB", path, maxFileSize/MiB)
	}
	return text, err
}

// parseFile splits the text of the file at path into its lines.
func parseFile(path string, text []byte) ([]line, error) {
	var lines []line
	for raw := range bytes.Lines(text) {
		l, err := parseLine(raw)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, len(lines)+1, err)
		}
		lines = append(lines, l)
	}
	return lines, nil
}

func parseLine(raw []byte) (line, error) {
	l, content := line{text: string(raw)}, bytes.Trim(raw, " \t\r\n\v\f")
	switch {
	// Either would let a comment swallow what an editor shows as the next lines.
	case bytes.IndexByte(content, '\r') >= 0:
		return l, errors.New("a carriage return is in the middle of the line: end lines with LF or CRLF")
	case bytes.IndexByte(content, 0) >= 0:
		return l, errors.New("the line has a NUL byte: save the file as UTF-8 text")
	case len(content) == 0 || content[0] == '#':
		return l, nil
	}
	words, ok := resp.SplitWords(content)
	if !ok {
		return l, errors.New("unbalanced quotes")
	}
	if l.name = strings.ToLower(string(words[0])); l.name == "" {
		return l, errors.New("the directive's name is empty")
	}
	for _, word := range words[1:] {
		l.words = append(l.words, string(word))
	}
	return l, nil
}

// formatLine returns a line, without its ending, that parseLine reads as these words.
func formatLine(name string, words []string) string {
	text := []byte(name)
	for _, word := range words {
		text = appendWord(append(text, ' '), word)
	}
	return string(text)
}

func appendWord(text []byte, word string) []byte {
	needsQuotes := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"'\`, r) }
	if word != "" && !strings.ContainsFunc(word, needsQuotes) {
		return append(text, word...)
	}
	text = append(text, '"')
	for _, b := range []byte(word) {
		switch {
		case b == '"' || b == '\\':
			text = append(text, '\\', b)
		case b < ' ' || b > '~':
			text = fmt.Appendf(text, `\x%02x`, b)
		default:
			text = append(text, b)
		}
	}
	return append(text, '"')
}
