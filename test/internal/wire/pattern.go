package wire

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

// A Pattern describes the replies that a test accepts. test/README.md gives the notation.
// RESP3 types in it also stand for what RESP2 sends in their place, so one pattern usually serves both.
type Pattern struct {
	shape    shape
	tag      string // the word that names the type, such as "set" or "nil"
	text     string
	elements []Pattern
}

type shape int

const (
	word shape = iota // the tag alone: an integer, a null or a wildcard
	text              // tag"text"
	list              // tag[elements]
	dict              // tag{key: value}
)

// Closed stands for the end of the connection where a reply was awaited.
var Closed = resp.Reply{Kind: 'x'}

var (
	textTags = map[byte]string{'$': "", '+': "+", '-': "-", ',': "double", '(': "big", '=': "verbatim", '!': "!"}
	listTags = map[byte]string{'*': "", '~': "set", '>': "push"}
	nullTags = map[byte]string{'$': "nil", '*': "nil-array", '_': "null"}
)

// Exactly returns the pattern of one reply.
func Exactly(reply resp.Reply) Pattern {
	switch {
	case reply.Null:
		return Pattern{tag: nullTags[reply.Kind]}
	case reply.Kind == Closed.Kind:
		return Pattern{tag: "closed"}
	case reply.Kind == ':':
		return Pattern{tag: reply.Text}
	case reply.Kind == '#':
		return Pattern{tag: strconv.FormatBool(reply.Text == "t")}
	}
	if tag, ok := textTags[reply.Kind]; ok {
		return Pattern{shape: text, tag: tag, text: reply.Text}
	}
	p := Pattern{shape: list, tag: listTags[reply.Kind]}
	if reply.Kind == '%' {
		p.shape = dict
	}
	for _, element := range reply.Elements {
		p.elements = append(p.elements, Exactly(element))
	}
	return p
}

// Widen returns p with a wildcard wherever another sample of the same reply differs from it.
func (p Pattern) Widen(sample resp.Reply, protocol int) Pattern {
	switch {
	case p.Matches(sample, protocol):
		return p
	case len(p.elements) > 0 && len(p.elements) == len(sample.Elements):
		p.elements = slices.Clone(p.elements)
		for i, element := range p.elements {
			p.elements[i] = element.Widen(sample.Elements[i], protocol)
		}
		return p
	case p.shape == word && sample.Kind == ':':
		return Pattern{tag: "?int"}
	case p.shape == text && (sample.Kind == '$' || sample.Kind == '='):
		return Pattern{tag: "?string"}
	}
	return Pattern{tag: "?"}
}

// Unify returns one pattern that says all that a RESP2 and a RESP3 pattern do, if there is one.
func Unify(two, three Pattern) (Pattern, bool) {
	if three.tag == "null" {
		return two, two.shape == word && slices.Contains([]string{"nil", "nil-array", "null"}, two.tag)
	}
	if len(two.elements) != len(three.elements) {
		return Pattern{}, false
	}
	both := three
	both.elements = slices.Clone(three.elements)
	for i := range both.elements {
		var ok bool
		both.elements[i], ok = Unify(two.elements[i], three.elements[i])
		if !ok {
			return Pattern{}, false
		}
	}
	return both, two.sameHead(three) || two.sameHead(three.inRESP2())
}

func (p Pattern) sameHead(q Pattern) bool {
	return p.shape == q.shape && p.tag == q.tag && p.text == q.text
}

// inRESP2 returns p with its own type, not those of its elements, replaced by RESP2's stand-in.
func (p Pattern) inRESP2() Pattern {
	switch {
	case p.shape == dict || p.shape == list:
		p.shape, p.tag = list, ""
	case p.tag == "double" || p.tag == "big":
		p.tag = ""
	case p.tag == "verbatim":
		p.tag, p.text = "", strings.TrimPrefix(p.text, "txt:")
	case p.tag == "true":
		p.tag = "1"
	case p.tag == "false":
		p.tag = "0"
	}
	return p
}

// Matches reports whether p accepts a reply from a connection that speaks the given protocol.
func (p Pattern) Matches(reply resp.Reply, protocol int) bool {
	if matched, isWildcard := p.matchWildcard(reply); isWildcard {
		return matched
	}
	want := p
	switch {
	case protocol == 2:
		want = p.inRESP2()
	case p.tag == "nil" || p.tag == "nil-array":
		want.tag = "null"
	case p.tag == "any" || p.tag == "pairs":
		want.tag = ""
	}
	head := reply
	head.Elements = nil
	if !want.sameHead(Exactly(head)) || len(p.elements) != len(reply.Elements) {
		return false
	}
	inOrder := func(patterns []Pattern, replies []resp.Reply) bool {
		return slices.EqualFunc(patterns, replies, func(p Pattern, r resp.Reply) bool { return p.Matches(r, protocol) })
	}
	switch {
	case p.tag == "pairs" || p.tag == "any" && p.shape == dict:
		return inAnyOrder(p.elements, reply.Elements, 2, inOrder)
	case p.tag == "set" || p.tag == "any":
		return inAnyOrder(p.elements, reply.Elements, 1, inOrder)
	}
	return inOrder(p.elements, reply.Elements)
}

func (p Pattern) matchWildcard(reply resp.Reply) (matched, isWildcard bool) {
	low, high, isRange := strings.Cut(p.tag, "..")
	switch {
	case p.tag == "?":
		return reply.Kind != Closed.Kind && reply.Err() == nil, true
	case p.tag == "?int":
		return reply.Kind == ':', true
	case p.tag == "?string":
		return (reply.Kind == '$' || reply.Kind == '=') && !reply.Null, true
	case p.tag == "re":
		return regexp.MustCompile(p.text).MatchString(reply.Text), true
	case isRange:
		n := Int(reply.Text)
		return reply.Kind == ':' && n >= Int(low) && (high == "" || n <= Int(high)), true
	}
	return false, false
}

func inAnyOrder(patterns []Pattern, replies []resp.Reply, width int, match func([]Pattern, []resp.Reply) bool) bool {
	left := slices.Collect(slices.Chunk(replies, width))
	for want := range slices.Chunk(patterns, width) {
		i := slices.IndexFunc(left, func(got []resp.Reply) bool { return match(want, got) })
		if i < 0 {
			return false
		}
		left = slices.Delete(left, i, i+1)
	}
	return true
}

// Int returns the value of a decimal integer, or 0 for other text.
func Int(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
