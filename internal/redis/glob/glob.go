// Package glob matches text against the patterns of KEYS, SCAN and PSUBSCRIBE.
//
// A star matches any run of bytes, a question mark any one byte, and brackets one
// byte of a set such as [abc], [a-c] or [^a]. A backslash makes the next byte
// literal. Every pattern is valid. Matching allocates nothing, and its time is at
// worst the product of the two lengths.
package glob

import "strings"

// Match reports whether the whole of text matches pattern.
func Match(pattern, text string) bool { return match(pattern, text, false) }

// MatchFold is Match without regard to the case of ASCII letters.
func MatchFold(pattern, text string) bool { return match(pattern, text, true) }

// IsLiteral reports whether pattern matches nothing but itself.
func IsLiteral(pattern string) bool { return !strings.ContainsAny(pattern, `*?[\`) }

// match goes back only to the latest star: whatever an earlier star could take
// in addition, the latest can take instead.
func match(pattern, text string, fold bool) bool {
	if text == "" {
		// As in Redis, where "**" does not match the empty key.
		return pattern == "" || pattern == "*"
	}
	p, t := 0, 0
	afterStar, starEnd := -1, 0
	for t < len(text) {
		if p < len(pattern) {
			if pattern[p] == '*' {
				p++
				if p == len(pattern) {
					return true
				}
				afterStar, starEnd = p, t
				continue
			}
			if width, ok := matchByte(pattern[p:], text[t], fold); ok {
				p += width
				t++
				continue
			}
		}
		if afterStar < 0 {
			return false
		}
		starEnd++
		p, t = afterStar, starEnd
	}
	return strings.TrimLeft(pattern[p:], "*") == ""
}

// matchByte tests b against the first element of pattern, which is not a star,
// and returns that element's width.
func matchByte(pattern string, b byte, fold bool) (width int, ok bool) {
	switch {
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '[':
		return matchSet(pattern, b, fold)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, lower(pattern[1], fold) == lower(b, fold)
	default:
		return 1, lower(pattern[0], fold) == lower(b, fold)
	}
}

// matchSet is matchByte for a set. One that is never closed runs to the end of
// the pattern, and a range may be written in either direction.
func matchSet(pattern string, b byte, fold bool) (width int, ok bool) {
	b = lower(b, fold)
	rest, negated := strings.CutPrefix(pattern[1:], "^")
	for rest != "" && rest[0] != ']' {
		from, to, n := rest[0], rest[0], 1
		switch {
		case rest[0] == '\\' && len(rest) > 1:
			from, to, n = rest[1], rest[1], 2
		case len(rest) > 2 && rest[1] == '-':
			to, n = rest[2], 3
		}
		from, to = lower(from, fold), lower(to, fold)
		ok = ok || min(from, to) <= b && b <= max(from, to)
		rest = rest[n:]
	}
	return len(pattern) - len(strings.TrimPrefix(rest, "]")), ok != negated
}

func lower(b byte, fold bool) byte {
	if fold && 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}
