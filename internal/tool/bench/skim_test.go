package bench

import (
	"errors"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/redis/resp"
)

const (
	twoEntries = "*2\r\n" +
		"*2\r\n$3\r\n1-1\r\n*4\r\n$1\r\nf\r\n$4\r\n\r\n*2\r\n$1\r\ng\r\n$0\r\n\r\n" +
		"*2\r\n$4\r\n1-22\r\n*2\r\n$1\r\nf\r\n$12\r\nhello, world\r\n"
	twoIDs = "$3\r\n1-1\r\n$4\r\n1-22\r\n"
)

// skimInPieces feeds a reply as a driver would, a few bytes at a time.
func skimInPieces(t *testing.T, s *skimmer, input string, piece int) {
	t.Helper()
	for start, end := 0, 0; end < len(input); {
		end = min(end+piece, len(input))
		used, complete, err := s.skim([]byte(input[start:end]))
		start += used
		if err != nil || complete != (start == len(input)) || complete != (end == len(input)) {
			t.Fatalf("%q in pieces of %d: at %d, complete %v, error %v", input, piece, start, complete, err)
		}
	}
}

func TestSkimmerGivesTheSameHoweverAReplyIsSplit(t *testing.T) {
	tests := []struct {
		input                  string
		depth                  int
		summary, picks, cursor string
	}{
		{"+OK\r\n", pickNothing, "+0", "", ""},
		{":-1\r\n", pickNothing, ":-1", "", ""},
		{":12345678901\r\n", pickNothing, ":12345678901", "", ""},
		{",1.5\r\n", pickNothing, ",0", "", ""},
		{"$-1\r\n", 0, "_0", "", ""},
		{"*-1\r\n", 0, "_0", "", ""},
		{"_\r\n", 0, "_0", "", ""},
		{"*0\r\n", 1, "*0", "", ""},
		{"$3\r\njob\r\n", 0, "$3", "$3\r\njob\r\n", ""},
		{"$300\r\n" + strings.Repeat("x", 300) + "\r\n", pickNothing, "$300", "", ""},
		{">3\r\n$7\r\nmessage\r\n$1\r\nc\r\n$1\r\nm\r\n", pickNothing, ">3", "", ""},
		{twoEntries, 2, "*2", twoIDs, ""},
		{"*1\r\n*2\r\n$1\r\ns\r\n" + twoEntries, readIDs(false), "*1", twoIDs, ""},
		{"%1\r\n$1\r\ns\r\n" + twoEntries, readIDs(true), "%2", twoIDs, "s"},
		{"*3\r\n$3\r\n2-0\r\n" + twoEntries + "*0\r\n", 3, "*3", twoIDs, "2-0"},
	}
	for _, test := range tests {
		s := skimmer{pickDepth: test.depth}
		for piece := 1; piece <= len(test.input); piece++ {
			skimInPieces(t, &s, test.input, piece)
			r := &s.reply
			if r.String() != test.summary || string(r.picks) != test.picks || string(r.cursor) != test.cursor {
				t.Fatalf("%q in pieces of %d: got %v, picks %q, cursor %q", test.input, piece, r, r.picks, r.cursor)
			}
			if test.picks == twoIDs && (r.picked != 2 || string(r.last) != "1-22") {
				t.Fatalf("%q: picked %d, the last %q", test.input, r.picked, r.last)
			}
		}
	}
}

func TestSkimmerRefusesErrorsAndGarbage(t *testing.T) {
	for input, want := range map[string]error{
		"-ERR no\r\n":                        resp.Error("ERR no"),
		"*2\r\n:1\r\n-OOM full\r\n":          resp.Error("OOM full"),
		"!3\r\nBAD\r\n":                      resp.Error("BAD"),
		"HTTP/1.1 400\r\n":                   errProtocol,
		"\r\n":                               errProtocol,
		"$-2\r\n":                            errProtocol,
		"$99999999999\r\n":                   errProtocol,
		"$1\r\nlong\r\n":                     errProtocol,
		strings.Repeat("*1\r\n", maxDepth+1): errProtocol,
		strings.Repeat("+", maxLine+1):       errProtocol,
	} {
		if _, _, err := new(skimmer).skim([]byte(input)); !errors.Is(err, want) {
			t.Errorf("%.40q: got %v, want %v", input, err, want)
		}
	}
}

func BenchmarkSkimEntries(b *testing.B) {
	entry := compile(strings.Fields(entryWords), entrySize)
	page := resp.AppendHeader(nil, '*', 1000)
	for range 1000 {
		page = entry.stamp(resp.AppendBulk(append(page, "*2\r\n"...), "1700000000000-10"), &values{})
	}
	s := skimmer{pickDepth: 2}
	b.ReportAllocs()
	for b.Loop() {
		if _, complete, err := s.skim(page); !complete {
			b.Fatal(err)
		}
	}
}
