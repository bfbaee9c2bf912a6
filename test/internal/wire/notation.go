package wire

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

const (
	lineWidth  = 120
	separators = " \n,:"
)

var (
	wholeLine  = regexp.MustCompile(`^[-+][A-Za-z]`)
	singleWord = regexp.MustCompile(`^\w+$`)
	knownWord  = regexp.MustCompile(`^(-?\d+(\.\.(-?\d+)?)?|nil|nil-array|null|true|false|closed|\?|\?int|\?string)$`)
)

// Format writes a reply in the notation of patterns, on one line.
func Format(reply resp.Reply) string { return Exactly(reply).String() }

// String writes the pattern on one line.
func (p Pattern) String() string {
	if p.shape == text && wholeLine.MatchString(p.tag+p.text) && isPlain(p.text) && p.tag != "" {
		return p.tag + p.text
	}
	return p.nested()
}

func (p Pattern) nested() string {
	switch {
	case p.shape == word:
		return p.tag
	case p.tag == "+" && singleWord.MatchString(p.text):
		return p.tag + p.text
	case p.tag == "re" && strconv.CanBackquote(p.text):
		return "re`" + p.text + "`"
	case p.shape == text:
		return p.tag + strconv.Quote(p.text)
	}
	return p.enclose(", ", func(element Pattern, _ int) string { return element.nested() })
}

// Wrapped writes the pattern, which starts at the given column, on as many lines as it needs.
func (p Pattern) Wrapped(column int) string {
	if len(p.elements) == 0 {
		return p.String()
	}
	return p.wrapped(column)
}

func (p Pattern) wrapped(column int) string {
	if line := p.nested(); len(p.elements) == 0 || column+len(line) <= lineWidth {
		return line
	}
	column += len(p.tag) + 1
	return p.enclose(",\n"+strings.Repeat(" ", column), func(element Pattern, offset int) string {
		return element.wrapped(column + offset)
	})
}

// enclose joins the elements. The offset passed to write is the width of a map value's key.
func (p Pattern) enclose(separator string, write func(element Pattern, offset int) string) string {
	var items []string
	if p.shape == list {
		for _, element := range p.elements {
			items = append(items, write(element, 0))
		}
		return p.tag + "[" + strings.Join(items, separator) + "]"
	}
	for pair := range slices.Chunk(p.elements, 2) {
		key := pair[0].nested() + ": "
		items = append(items, key+write(pair[1], len(key)))
	}
	return p.tag + "{" + strings.Join(items, separator) + "}"
}

// Parse reads a pattern.
func Parse(source string) (Pattern, error) {
	source = strings.TrimSpace(source)
	if wholeLine.MatchString(source) {
		return Pattern{shape: text, tag: source[:1], text: source[1:]}, nil
	}
	p, rest, err := cutPattern(source)
	if err == nil && rest != "" {
		err = fmt.Errorf("text after the reply: %.40q", rest)
	}
	return p, err
}

func cutPattern(source string) (p Pattern, rest string, err error) {
	end := strings.IndexAny(source+" ", separators+"[]{}\"`")
	p.tag, rest = source[:end], source[end:]
	switch {
	case startsQuote(rest):
		p.shape = text
		p.text, rest, err = cutQuoted(rest)
		if err == nil && p.tag == "re" {
			_, err = regexp.Compile(p.text)
		}
	case strings.HasPrefix(rest, "["):
		p.shape = list
		p.elements, rest, err = cutElements(rest[1:], "]")
	case strings.HasPrefix(rest, "{"):
		p.shape = dict
		p.elements, rest, err = cutElements(rest[1:], "}")
		if err == nil && len(p.elements)%2 != 0 {
			err = errors.New("a map has a key without a value")
		}
	case strings.HasPrefix(p.tag, "+"):
		p = Pattern{shape: text, tag: "+", text: p.tag[1:]}
	case !knownWord.MatchString(p.tag):
		err = fmt.Errorf("not a reply: %.40q", source)
	}
	return p, rest, err
}

func cutElements(source, closer string) ([]Pattern, string, error) {
	var elements []Pattern
	for {
		source = strings.TrimLeft(source, separators)
		if rest, done := strings.CutPrefix(source, closer); done {
			return elements, rest, nil
		}
		element, rest, err := cutPattern(source)
		if err != nil {
			return nil, "", err
		}
		elements, source = append(elements, element), rest
	}
}
