package lua

import (
	"math"
	"strconv"
	"strings"
)

// normalizeTokens respells the tokens that gopher-lua's lexer reads differently
// from Lua 5.1's, and keeps each on its line. The name goto, which that lexer
// reserves, becomes gotoAlias.
func normalizeTokens(source, gotoAlias string) string {
	var out strings.Builder
	out.Grow(len(source))
	for rest := source; rest != ""; {
		token := rest[:tokenLength(rest)]
		reject := func(message string) {
			panic(syntaxError{1 + strings.Count(source[:len(source)-len(rest)], "\n"), message})
		}
		switch {
		case token == "goto":
			out.WriteString(gotoAlias)
		case token == "\f" || token == "\v":
			out.WriteByte(' ')
		case strings.HasPrefix(token, "--") && longBracketLength(token[2:]) == 0:
			out.WriteString("--") // The lexer takes "--[=" for the start of a long comment.
		case startsNumeral(token):
			value, ok := parseNumber(token)
			if !ok {
				reject("malformed number near '" + token[:min(len(token), maxShownToken)] + "'")
			}
			out.WriteString(respellNumeral(token, value))
		case (token[0] == '"' || token[0] == '\'') && hasLargeEscape(token):
			reject("escape sequence too large near '" + token[:1] + "'")
		default:
			out.WriteString(token)
		}
		rest = rest[len(token):]
	}
	return out.String()
}

// respellNumeral avoids a leading zero, which gopher-lua reads as octal, a
// binary exponent, which it rejects, and an overflow, which it reads as NaN.
func respellNumeral(token string, value float64) string {
	switch {
	case math.IsInf(value, 0):
		return "(1e308*10)"
	case token[0] == '0':
		return strconv.FormatFloat(value, 'g', -1, 64) + " "
	}
	return token
}

// tokenLength measures the comment, string, numeral or name that starts text.
// Other tokens are taken a byte at a time, except for "..", which may precede a digit.
func tokenLength(text string) int {
	const digits = "0123456789"
	rest := text
	switch {
	case strings.HasPrefix(text, "--"):
		if length := longBracketLength(text[2:]); length > 0 {
			return 2 + length
		}
		if end := strings.IndexAny(text, "\r\n"); end >= 0 {
			return end
		}
		return len(text)
	case text[0] == '"' || text[0] == '\'':
		end := 1
		for ; end < len(text) && text[end] != text[0]; end++ {
			if text[end] == '\\' {
				end++
			}
		}
		return min(end+1, len(text))
	case strings.HasPrefix(text, ".."):
		return 2
	case startsNumeral(text):
		rest = strings.TrimLeft(text, digits+".")
		if rest != "" && (rest[0] == 'e' || rest[0] == 'E') {
			rest = cutSign(rest[1:])
		}
	}
	for rest != "" && (isLetter(rest[0]) || isDigit(rest[0]) || rest[0] == '_') {
		rest = rest[1:]
	}
	return max(len(text)-len(rest), longBracketLength(text), 1)
}

func startsNumeral(text string) bool {
	text = strings.TrimPrefix(text, ".")
	return text != "" && isDigit(text[0])
}

// longBracketLength measures a long string such as [==[text]==], or returns 0.
func longBracketLength(text string) int {
	if !strings.HasPrefix(text, "[") {
		return 0
	}
	body, opened := strings.CutPrefix(strings.TrimLeft(text[1:], "="), "[")
	if !opened {
		return 0
	}
	_, after, _ := strings.Cut(body, "]"+text[1:len(text)-len(body)-1]+"]")
	return len(text) - len(after)
}

// hasLargeEscape finds an escape above \255, which the lexer would truncate.
func hasLargeEscape(quoted string) bool {
	for i := 0; i+3 < len(quoted); i++ {
		if quoted[i] == '\\' {
			i++
			if code, err := strconv.ParseUint(quoted[i:i+3], 10, 16); err == nil && code > math.MaxUint8 {
				return true
			}
		}
	}
	return false
}
