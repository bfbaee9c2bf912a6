// Package synopsis reads a command's syntax, as Redis's manual writes it, into the
// tree of arguments that COMMAND DOCS returns.
//
//	key             a value          [a | b]        perhaps one of them
//	COUNT, *, $     a literal        <a | b>        one of them
//	a b [a b ...]   one or more
package synopsis

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode"
)

// A Kind is a type of argument, by its name in COMMAND DOCS.
type Kind string

// The kinds.
const (
	Value   Kind = "string"
	Literal Kind = "pure-token"
	OneOf   Kind = "oneof"
	Block   Kind = "block"
)

// An Argument is one node of the tree.
type Argument struct {
	Kind  Kind
	Name  string
	Token string     // a Literal's text, or the keyword before any other kind
	Parts []Argument // of a OneOf or a Block

	Optional      bool
	Multiple      bool
	MultipleToken bool // Token comes before every repeat, not just the first
}

// Flags returns the names that COMMAND DOCS has for the argument's properties.
func (a Argument) Flags() []string {
	var flags []string
	if a.Optional {
		flags = append(flags, "optional")
	}
	if a.Multiple {
		flags = append(flags, "multiple")
	}
	if a.MultipleToken {
		flags = append(flags, "multiple_token")
	}
	return flags
}

// Parse returns the arguments that syntax describes.
func Parse(syntax string) ([]Argument, error) {
	spaced := strings.NewReplacer("[", " [ ", "]", " ] ", "<", " < ", ">", " > ", "|", " | ").Replace(syntax)
	p := parser{words: strings.Fields(spaced)}
	arguments, err := p.sequence()
	if err == nil && len(p.words) > 0 {
		err = fmt.Errorf("unexpected %q", p.words[0])
	}
	return arguments, err
}

type parser struct{ words []string }

// take consumes the next word if it is this one.
func (p *parser) take(word string) bool {
	found := len(p.words) > 0 && p.words[0] == word
	if found {
		p.words = p.words[1:]
	}
	return found
}

// sequence reads up to the end of the alternative that it is in.
func (p *parser) sequence() ([]Argument, error) {
	var arguments []Argument
	for len(p.words) > 0 {
		word := p.words[0]
		if word == "|" || word == "]" || word == ">" || word == "..." {
			break
		}
		p.words = p.words[1:]
		var err error
		switch {
		case word == "[" || word == "<":
			arguments, err = p.brackets(arguments, word == "[")
		case strings.ContainsFunc(word, unicode.IsLower):
			arguments = append(arguments, Argument{Kind: Value, Name: word})
		default:
			arguments = append(arguments, Argument{Kind: Literal, Name: strings.ToLower(word), Token: word})
		}
		if err != nil {
			return nil, err
		}
	}
	return arguments, nil
}

// brackets reads what follows an opening bracket, and adds it to before.
func (p *parser) brackets(before []Argument, optional bool) ([]Argument, error) {
	var alternatives, last []Argument
	for more := true; more; more = p.take("|") {
		var err error
		if last, err = p.sequence(); err != nil {
			return nil, err
		}
		if len(last) == 0 {
			return nil, errors.New("an empty alternative")
		}
		alternatives = append(alternatives, join(last))
	}
	enclosed := alternatives[0]
	if len(alternatives) > 1 {
		enclosed = Argument{Kind: OneOf, Name: enclosed.Name + "-or-other", Parts: alternatives}
		last = []Argument{enclosed}
	}
	repeats := p.take("...")
	if closed := optional && p.take("]") || !optional && p.take(">"); !closed {
		return nil, errors.New("a bracket is not closed")
	}
	if repeats {
		enclosed.Multiple, enclosed.MultipleToken = true, enclosed.Token != "" && enclosed.Kind != Literal
		if start := len(before) - len(last); start >= 0 && reflect.DeepEqual(before[start:], last) {
			return append(before[:start], enclosed), nil
		}
	}
	enclosed.Optional = enclosed.Optional || optional
	return append(before, enclosed), nil
}

// join makes one argument of several, with a leading literal as its token.
func join(parts []Argument) Argument {
	first := parts[0]
	if len(parts) == 1 {
		return first
	}
	block := Argument{Kind: Block, Name: first.Name + "-block", Parts: parts}
	if first.Kind != Literal || first.Optional || first.Multiple {
		return block
	}
	block.Parts = parts[1:]
	if only := parts[1]; len(parts) == 2 && only.Token == "" && !only.Optional {
		block = only
	}
	block.Token = first.Token
	return block
}
