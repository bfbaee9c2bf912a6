package scenarios

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace/millrace/test/internal/wire"
)

// A script is a scenario file. test/README.md gives the format.
type script struct {
	steps        []*step
	protocols    []int
	flags        []string // for the server
	millraceOnly bool
}

// A step is an unindented line, with the indented lines below it.
type step struct {
	line   int
	source string
	verb   string // a directive's name, or the mark after a client's name: "", "&", "<", "!" or "~"
	client string
	args   []string

	differs string               // why Redis answers otherwise, if it does
	want    map[int]wire.Pattern // by protocol
	written []string             // the expectations as the file has them
}

const (
	comment      = "#"
	continuation = "     "
)

var (
	clientWord   = regexp.MustCompile(`^([a-z])([&<!~]?)$`)
	expectations = map[string][]int{"->": {2, 3}, "2>": {2}, "3>": {3}}
)

func (s *step) readsReply() bool { return s.verb == "" || s.verb == "<" || s.verb == "~" }

func (s *script) restarts() bool {
	return slices.ContainsFunc(s.steps, func(s *step) bool { return s.verb == "restart" })
}

func parseScript(source string) (*script, error) {
	s := &script{protocols: []int{2, 3}}
	lines := strings.Split(strings.TrimRight(source, "\n"), "\n")
	for i := 0; i < len(lines); i++ {
		number, line := i+1, lines[i]
		for i+1 < len(lines) && strings.HasPrefix(lines[i+1], continuation) {
			i++
			line += "\n" + lines[i]
		}
		var err error
		if strings.HasPrefix(line, " ") && len(s.steps) > 0 {
			err = s.steps[len(s.steps)-1].expect(line)
		} else {
			err = s.addStep(number, line)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	return s, nil
}

func (s *script) addStep(number int, line string) error {
	next := &step{line: number, source: line, verb: comment, want: map[int]wire.Pattern{}}
	s.steps = append(s.steps, next)
	if strings.TrimSpace(line) == "" || strings.HasPrefix(line, comment) {
		return nil
	}
	words, err := wire.Split(line)
	if err != nil {
		return err
	}
	next.verb, next.args = words[0], words[1:]
	switch match := clientWord.FindStringSubmatch(words[0]); {
	case match != nil && (match[2] == "<") == (len(next.args) == 0):
		next.client, next.verb = match[1], match[2]
	case (next.verb == "blocked" || next.verb == "close") && len(next.args) == 1:
		next.client = next.args[0]
	case next.verb == "sleep" && len(next.args) == 1, line == "restart":
	case next.verb == "flags":
		s.flags = append(s.flags, next.args...)
	case line == "only millrace":
		s.millraceOnly = true
	case line == "only resp2":
		s.protocols = []int{2}
	case line == "only resp3":
		s.protocols = []int{3}
	default:
		return fmt.Errorf("not a step: %q", line)
	}
	return nil
}

func (s *step) expect(line string) error {
	if !s.readsReply() {
		return errors.New("the line above reads no reply")
	}
	mark, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	if mark == "differs:" && rest != "" {
		s.differs = rest
		return nil
	}
	if expectations[mark] == nil {
		return fmt.Errorf("not an expectation: %q", line)
	}
	pattern, err := wire.Parse(rest)
	for _, protocol := range expectations[mark] {
		s.want[protocol] = pattern
	}
	s.written = append(s.written, line)
	return err
}

func (s *script) String() string {
	var lines []string
	for _, step := range s.steps {
		lines = append(lines, step.source)
		if step.differs != "" {
			lines = append(lines, "  differs: "+step.differs)
		}
		lines = append(lines, step.written...)
	}
	return strings.Join(lines, "\n") + "\n"
}
