package resp

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
)

var testLimits = Limits{ArgBytes: 100, CommandBytes: 300}

// parseAll feeds input step bytes at a time, and describes each request and the error.
func parseAll(input []byte, step int, limits Limits) (results []string) {
	var p Parser
	for start, end := 0, 0; ; {
		args, length, err := p.Parse(input[start:end], limits)
		switch {
		case err != nil:
			return append(results, strings.TrimPrefix(err.Error(), "ERR Protocol error: "))
		case length > 0:
			results, start = append(results, fmt.Sprintf("%q", args)), start+length
		case end == len(input):
			return results
		default:
			end = min(end+step, len(input))
		}
	}
}

var parserCases = map[string][]string{
	"*2\r\n$4\r\nECHO\r\n$0\r\n\r\n*1\r\n$10\r\n0123\r\n6789\r\n": {`["ECHO" ""]`, `["0123\r\n6789"]`},
	"*0\r\n*-1\r\n\r\nPING\n":                                     {`[]`, `[]`, `[]`, `["PING"]`},
	`SET "a\x41\n" 'it\'s' b"c d"` + "\r\n":                       {`["SET" "aA\n" "it's" "bc d"]`},
	"*2\r\n$1\r\na\r\n$1":                                         nil,
	"GET \"a\"b\r\n":                                              {"unbalanced quotes in request"},
	"GET 'a\r\n":                                                  {"unbalanced quotes in request"},
	"*x\r\n":                                                      {"invalid multibulk length"},
	"*01\r\n":                                                     {"invalid multibulk length"},
	"*2147483648\r\n":                                             {"invalid multibulk length"},
	"*11\r\n":                                                     {"the command is larger than 'max-command-size'"},
	"*1\r\n:1\r\n":                                                {"expected '$', got ':'"},
	"*1\r\n$-1\r\n":                                               {"invalid bulk length"},
	"*1\r\n$101\r\n":                                              {"invalid bulk length"},
	"*1\r\n$9223372036854775807\r\n":                              {"invalid bulk length"},
	"*3\r\n" + strings.Repeat("$99\r\n"+strings.Repeat("x", 99)+"\r\n", 3): {"the command is larger than 'max-command-size'"},
}

func TestRequestsParseTheSameHoweverTheyArrive(t *testing.T) {
	for input, want := range parserCases {
		for step := 1; step <= len(input); step++ {
			if got := parseAll([]byte(input), step, testLimits); !slices.Equal(got, want) {
				t.Fatalf("%q in steps of %d gives %q, want %q", input, step, got, want)
			}
		}
	}
}

func TestLinesAndStrangersAreBounded(t *testing.T) {
	long := strings.Repeat("1", maxLineLen+1)
	for input, want := range map[string]string{
		long:                  "too big inline request",
		"*" + long:            "too big mbulk count string",
		"*1\r\n$" + long:      "too big bulk count string",
		"*11\r\n":             "unauthenticated multibulk length",
		"*1\r\n$16385\r\nabc": "unauthenticated bulk length",
	} {
		got := parseAll([]byte(input), 4096, Limits{ArgBytes: 1 << 20, CommandBytes: 1 << 20, Unauthenticated: true})
		if !slices.Equal(got, []string{want}) {
			t.Errorf("%.20q gives %q, want %q", input, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for input := range parserCases {
		f.Add([]byte(input), uint8(0))
	}
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		whole := parseAll(input, len(input), testLimits)
		if pieces := parseAll(input, int(step)+1, testLimits); !slices.Equal(pieces, whole) {
			t.Fatalf("in pieces it gives %q, and whole %q", pieces, whole)
		}
		var p Parser
		args, _, _ := p.Parse(input, testLimits)
		again := parseAll(AppendCommand(nil, args...), 1<<20, Limits{ArgBytes: 1 << 20, CommandBytes: 1 << 24})
		if want := fmt.Sprintf("%q", args); !slices.Equal(again, []string{want}) {
			t.Fatalf("%s, encoded again, gives %q", want, again)
		}
	})
}

func TestShortLengthsAreReadAsLongOnesAre(t *testing.T) {
	for i := range 1 << 16 {
		a, b := byte(i), byte(i>>8)
		for _, line := range [][]byte{{a, b, '\r', '\n'}, {a, b, '\n', 'x'}, {'1', '2', a, b}, {'7', a, b, '\n'}} {
			text, _, ended := bytes.Cut(line, []byte("\r\n"))
			want, ok := ParseInt(text)
			wantNext := len(text) + 2
			if !ended || !ok || want < 0 {
				want, wantNext = -1, 0
			}
			if n, next := shortLength(line, 0); int64(n) != want || next != wantNext {
				t.Fatalf("%q gave %d and %d, want %d and %d", line, n, next, want, wantNext)
			}
		}
	}
}
