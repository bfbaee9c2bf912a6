package config

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

// maxFileMiB is far beyond any configuration, and stops a data file given by mistake.
const maxFileMiB = 4

// A line is one line of a configuration file.
type line struct {
	text  string   // as written, with its ending
	name  string   // in lower case; empty for a comment or a blank line
	words []string // after the name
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
	if len(content) == 0 || content[0] == '#' {
		return l, nil
	}
	words, ok := splitWords(content)
	if !ok {
		return l, errors.New("unbalanced quotes")
	}
	if words[0] == "" {
		return l, errors.New("the directive's name is empty")
	}
	l.name, l.words = strings.ToLower(words[0]), words[1:]
	return l, nil
}

func splitWords(text []byte) (words []string, ok bool) {
	split, ok := resp.SplitWords(text)
	for _, word := range split {
		words = append(words, string(word))
	}
	return words, ok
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
