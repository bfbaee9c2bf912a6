package wire

import (
	"fmt"
	"strconv"
	"strings"
)

// Split cuts a command line at spaces. An argument may be a Go string, in either kind of quotes.
func Split(line string) ([]string, error) {
	var args []string
	for line = strings.TrimSpace(line); line != ""; line = strings.TrimLeft(line, " ") {
		var arg string
		if startsQuote(line) {
			var err error
			if arg, line, err = cutQuoted(line); err != nil {
				return nil, err
			}
		} else {
			arg, line, _ = strings.Cut(line, " ")
		}
		args = append(args, arg)
	}
	return args, nil
}

// Join is the inverse of Split.
func Join(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if !isPlain(arg) || strings.ContainsAny(arg, " `") {
			words[i] = strconv.Quote(arg)
		}
	}
	return strings.Join(words, " ")
}

// isPlain reports whether text can be read without quotes.
func isPlain(text string) bool {
	return text != "" && text == strings.TrimSpace(text) && strconv.Quote(text) == `"`+text+`"`
}

func startsQuote(text string) bool {
	return strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "`")
}

func cutQuoted(text string) (value, rest string, err error) {
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil {
		return "", "", fmt.Errorf("bad quoting at %.40q", text)
	}
	value, err = strconv.Unquote(quoted)
	return value, text[len(quoted):], err
}
