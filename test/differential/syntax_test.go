package differential

import (
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
)

// A form is a command whose syntax has been compiled.
type form struct {
	command
	expand   production
	keywords []string // for mutations to insert
}

// A production appends arguments to g.args.
type production func(g *gen)

var (
	syntaxToken = regexp.MustCompile("`[^`]*`" + `|"(?:[^"\\]|\\.)*"|#\{|[][(){}|]|[^][(){}|\s]+`)
	closers     = map[string]string{"[": "]", "(": ")", "{": "}", "#{": "}"}
)

// compile panics on a mistake in a family's syntax.
func (f family) compile() []form {
	words := commonWords()
	maps.Copy(words, f.words)
	var forms []form
	for _, c := range f.commands {
		p := &syntaxParser{source: c.syntax, tokens: syntaxToken.FindAllString(c.syntax, -1), words: words}
		expand := p.alternatives("")
		if c.build != nil {
			expand = func(g *gen) { g.args = c.build(g) }
		}
		forms = append(forms, form{command: c, expand: expand, keywords: p.keywords})
	}
	return forms
}

type syntaxParser struct {
	source   string
	tokens   []string
	words    map[string]word
	keywords []string
}

func (p *syntaxParser) next() string {
	if len(p.tokens) == 0 {
		return ""
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	return token
}

func (p *syntaxParser) alternatives(closer string) production {
	sequences := [][]production{nil}
	for token := p.next(); token != closer; token = p.next() {
		if token == "|" {
			sequences = append(sequences, nil)
			continue
		}
		last := len(sequences) - 1
		sequences[last] = append(sequences[last], p.item(token))
	}
	return func(g *gen) {
		for _, item := range sequences[g.IntN(len(sequences))] {
			item(g)
		}
	}
}

func (p *syntaxParser) item(token string) production {
	if closer, opens := closers[token]; opens {
		return repeated(token, p.alternatives(closer))
	}
	if token == "" || token == "]" || token == ")" || token == "}" {
		panic(fmt.Sprintf("unbalanced brackets in %q", p.source))
	}
	if len(token) > 2 && token[0] == '<' {
		w := p.words[strings.Trim(token, "<>")]
		if w == nil {
			panic(fmt.Sprintf("unknown word %s in %q", token, p.source))
		}
		return func(g *gen) { g.args = append(g.args, w(g)) }
	}
	if text, err := strconv.Unquote(token); err == nil {
		token = text
	}
	p.keywords = append(p.keywords, token)
	return func(g *gen) { g.args = append(g.args, token) }
}

func repeated(bracket string, inner production) production {
	return func(g *gen) {
		times := 1
		switch {
		case bracket == "[" && g.percent(60):
			times = 0
		case strings.HasSuffix(bracket, "{"):
			times += g.IntN(3)
		}
		if bracket == "#{" {
			g.args = append(g.args, strconv.Itoa(times))
		}
		for range times {
			inner(g)
		}
	}
}
