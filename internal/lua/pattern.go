package lua

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxCaptures     = 32
	maxPatternDepth = 5000
	noMatch         = -1

	// These lengths mark a capture as something other than finished text.
	captureOpen     = -1
	capturePosition = -2
)

// A matcher matches a Lua pattern by backtracking. That can take exponential
// time, so every step spends fuel.
type matcher struct {
	frame
	text, pattern string
	anchored      bool
	depth         int

	start, end   int // are the offsets of the last match
	captureCount int
	captures     [maxCaptures]struct{ start, length int }
}

func newMatcher(f frame, text, pattern string) matcher {
	pattern, anchored := strings.CutPrefix(untilNUL(pattern), "^")
	return matcher{frame: f, text: text, pattern: pattern, anchored: anchored}
}

// search finds the first match that starts at or after from.
func (m *matcher) search(from int) bool {
	if from > len(m.text) {
		return false
	}
	first := m.firstClass()
	for m.start = from; m.start <= len(m.text); m.start++ {
		if first != "" {
			m.start += m.span(m.start, len(m.text), first, false)
		}
		m.captureCount, m.depth = 0, 0
		m.end = m.match(m.start, m.pattern)
		if m.end != noMatch || m.anchored {
			return m.end != noMatch
		}
	}
	return false
}

// firstClass returns the class that a search can skip ahead to, if there is one.
func (m *matcher) firstClass() string {
	if m.anchored || m.pattern == "" || !startsWithClass(m.pattern) {
		return ""
	}
	class, rest := m.cutClass(m.pattern)
	if rest != "" && (rest[0] == '?' || rest[0] == '*' || rest[0] == '-') {
		return ""
	}
	return class
}

func startsWithClass(pattern string) bool {
	switch pattern[0] {
	case '(', ')':
		return false
	case '$':
		return len(pattern) > 1
	case '%':
		return len(pattern) == 1 || (pattern[1] != 'b' && pattern[1] != 'f' && !isDigit(pattern[1]))
	}
	return true
}

// capture returns a capture, or the whole match for a pattern that has none.
func (m *matcher) capture(i int) lua.LValue {
	if i >= m.captureCount {
		if i > 0 {
			m.fail("invalid capture index")
		}
		return lua.LString(m.text[m.start:m.end])
	}
	capture := m.captures[i]
	switch capture.length {
	case captureOpen:
		m.fail("unfinished capture")
	case capturePosition:
		return lua.LNumber(capture.start + 1)
	}
	return lua.LString(m.text[capture.start:][:capture.length])
}

func (m *matcher) pushCaptures(count int) int {
	for i := range count {
		m.stack.Push(m.capture(i))
	}
	return count
}

// match returns where a match of pattern that starts at position ends.
func (m *matcher) match(position int, pattern string) int {
	m.depth++
	if m.depth > maxPatternDepth {
		m.fail("pattern too complex")
	}
	for pattern != "" && position != noMatch {
		m.spend(1)
		position, pattern = m.step(position, pattern)
	}
	m.depth--
	return position
}

// step matches the first item of pattern, and returns what is left to match.
// An item that may have to backtrack matches all the rest too.
func (m *matcher) step(position int, pattern string) (next int, rest string) {
	switch {
	case startsWithClass(pattern):
		return m.repetition(position, pattern)
	case strings.HasPrefix(pattern, "()"):
		return m.openCapture(position, pattern[2:], capturePosition), ""
	case pattern[0] == '(':
		return m.openCapture(position, pattern[1:], captureOpen), ""
	case pattern[0] == ')':
		return m.closeCapture(position, pattern[1:]), ""
	case pattern == "$":
		return when(position == len(m.text), position), ""
	case strings.HasPrefix(pattern, "%b"):
		if len(pattern) < len("%b()") {
			m.fail("unbalanced pattern")
		}
		return m.balanced(position, pattern[2], pattern[3]), pattern[4:]
	case strings.HasPrefix(pattern, "%f"):
		return m.frontier(position, pattern[2:])
	}
	return m.backReference(position, int(pattern[1])-'1'), pattern[2:]
}

// repetition is step for a class, which may be followed by how often to match it.
func (m *matcher) repetition(position int, pattern string) (next int, rest string) {
	class, rest := m.cutClass(pattern)
	switch rest[:min(len(rest), 1)] {
	case "?":
		return m.greedy(position, class, rest[1:], 0, 1), ""
	case "*":
		return m.greedy(position, class, rest[1:], 0, len(m.text)), ""
	case "+":
		return m.greedy(position, class, rest[1:], 1, len(m.text)), ""
	case "-":
		return m.lazy(position, class, rest[1:]), ""
	}
	return when(m.matchesAt(position, class), position+1), rest
}

func when(matched bool, position int) int {
	if matched {
		return position
	}
	return noMatch
}

func (m *matcher) greedy(position int, class, rest string, least, most int) int {
	for count := m.span(position, most, class, true); count >= least; count-- {
		if end := m.match(position+count, rest); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (m *matcher) lazy(position int, class, rest string) int {
	for ; ; position++ {
		if end := m.match(position, rest); end != noMatch || !m.matchesAt(position, class) {
			return end
		}
	}
}

func (m *matcher) openCapture(position int, rest string, kind int) int {
	if m.captureCount == maxCaptures {
		m.fail("too many captures")
	}
	m.captures[m.captureCount].start, m.captures[m.captureCount].length = position, kind
	m.captureCount++
	end := m.match(position, rest)
	if end == noMatch {
		m.captureCount--
	}
	return end
}

func (m *matcher) closeCapture(position int, rest string) int {
	for i := m.captureCount - 1; i >= 0; i-- {
		if capture := &m.captures[i]; capture.length == captureOpen {
			capture.length = position - capture.start
			end := m.match(position, rest)
			if end == noMatch {
				capture.length = captureOpen
			}
			return end
		}
	}
	m.fail("invalid pattern capture")
	return noMatch
}

func (m *matcher) backReference(position, i int) int {
	if i < 0 || i >= m.captureCount || m.captures[i].length == captureOpen {
		m.fail("invalid capture index")
	}
	capture := m.captures[i]
	if capture.length == capturePosition {
		return noMatch
	}
	m.spend(capture.length / bytesPerFuel)
	return when(strings.HasPrefix(m.text[position:], m.text[capture.start:][:capture.length]), position+capture.length)
}

func (m *matcher) balanced(position int, opener, closer byte) int {
	if position == len(m.text) || m.text[position] != opener {
		return noMatch
	}
	for i, open := position+1, 1; i < len(m.text); i++ {
		m.spend(1)
		switch m.text[i] {
		case closer:
			open--
			if open == 0 {
				return i + 1
			}
		case opener:
			open++
		}
	}
	return noMatch
}

func (m *matcher) frontier(position int, pattern string) (next int, rest string) {
	if !strings.HasPrefix(pattern, "[") {
		m.fail("missing '[' after '%%f' in pattern")
	}
	set, rest := m.cutClass(pattern)
	var before, after byte
	if position > 0 {
		before = m.text[position-1]
	}
	if position < len(m.text) {
		after = m.text[position]
	}
	return when(!inSet(before, set) && inSet(after, set), position), rest
}

// cutClass splits off the leading item that stands for one character.
func (m *matcher) cutClass(pattern string) (class, rest string) {
	switch pattern[0] {
	case '%':
		if len(pattern) == 1 {
			m.fail("malformed pattern (ends with '%%')")
		}
		return pattern[:2], pattern[2:]
	case '[':
		first := 1 // The first member may be a closing bracket.
		if strings.HasPrefix(pattern, "[^") {
			first++
		}
		for i := first; i < len(pattern); i++ {
			if pattern[i] == '%' {
				i++
			} else if pattern[i] == ']' && i > first {
				return pattern[:i+1], pattern[i+1:]
			}
		}
		m.fail("malformed pattern (missing ']')")
	}
	return pattern[:1], pattern[1:]
}

func (m *matcher) matchesAt(position int, class string) bool {
	return m.span(position, 1, class, true) == 1
}

// span counts the characters from position on, up to most, whose membership of class equals inside.
func (m *matcher) span(position, most int, class string, inside bool) int {
	text := m.text[position:min(position+most, len(m.text))]
	for i := range len(text) {
		var found bool
		switch b := text[i]; class[0] {
		case '.':
			found = true
		case '%':
			found = inClass(b, class[1])
		case '[':
			m.spend(1 + len(class)/bytesPerFuel)
			found = inSet(b, class)
		default:
			found = b == class[0]
		}
		if found != inside {
			text = text[:i]
			break
		}
	}
	m.spend(len(text) / valuesPerFuel)
	return len(text)
}

func inSet(b byte, set string) bool {
	members, negated := strings.CutPrefix(set[1:len(set)-1], "^")
	for members != "" {
		found, width := members[0] == b, 1
		if members[0] == '%' && len(members) > 1 {
			found, width = inClass(b, members[1]), 2
		} else if len(members) > 2 && members[1] == '-' {
			found, width = members[0] <= b && b <= members[2], 3
		}
		if found {
			return !negated
		}
		members = members[width:]
	}
	return negated
}

// classRanges has the first and last byte of each range in a class.
var classRanges = [256]string{
	'a': "azAZ", 'c': "\x00\x1f\x7f\x7f", 'd': "09", 'l': "az", 'p': "!/:@[`{~",
	's': "\t\r  ", 'u': "AZ", 'w': "azAZ09", 'x': "09afAF", 'z': "\x00\x00",
}

// inClass tells whether b is in the class that follows a percent sign. A capital letter negates its class.
func inClass(b, class byte) bool {
	const lowerCase = 'a' - 'A'
	ranges, found := classRanges[class|lowerCase], false
	if ranges == "" {
		return b == class
	}
	for ; ranges != "" && !found; ranges = ranges[2:] {
		found = ranges[0] <= b && b <= ranges[1]
	}
	return found == (class&lowerCase != 0)
}

func isDigit(b byte) bool  { return b >= '0' && b <= '9' }
func isLetter(b byte) bool { return (b >= 'a' && b <= 'z') || (b >= 'A' && b <= 'Z') }
