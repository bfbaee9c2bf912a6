package wire

import (
	"bufio"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/redis/resp"
)

// Every scenario rests on the matcher, so it must refuse what differs by as little as a type byte.
func TestPatternMatches(t *testing.T) {
	for _, c := range []struct {
		pattern, reply string
		protocol       int
		want           bool
	}{
		{`+OK`, "+OK", 2, true},
		{`"OK"`, "+OK", 2, false},
		{`-ERR no such key`, "-ERR no such key", 3, true},
		{`-1`, ":-1", 2, true},
		{`1`, "$1 1", 2, false},
		{`nil`, "$-1", 2, true},
		{`nil`, "*-1", 2, false},
		{`nil`, "$-1", 3, false},
		{`nil-array`, "_", 3, true},
		{`[]`, "*-1", 2, false},
		{`{"a": 1}`, "*2 $1 a :1", 2, true},
		{`{"a": 1}`, "*2 $1 a :1", 3, false},
		{`{"a": 1}`, "%1 $1 a :1", 2, false},
		{`{1: 2, 3: 4}`, "%2 :3 :4 :1 :2", 3, false},
		{`any{1: 2, 3: 4}`, "%2 :3 :4 :1 :2", 3, true},
		{`any{1: 2, 3: 4}`, "%2 :3 :2 :1 :4", 3, false},
		{`set[1, 2]`, "~2 :2 :1", 3, true},
		{`any[1, 1]`, "*2 :2 :1", 3, false},
		{`double"1.5"`, "$3 1.5", 2, true},
		{`double"1.5"`, "$3 1.5", 3, false},
		{`[5..9, ?int]`, "*2 :9 :0", 2, true},
		{`5..9`, ":10", 2, false},
		{`?`, "-ERR", 2, false},
		{"re`^\\d-0$`", "$3 7-0", 2, true},
	} {
		frame := c.reply
		if frame[0] != '-' {
			frame = strings.ReplaceAll(frame, " ", "\r\n")
		}
		reply, err := resp.ReadReply(bufio.NewReader(strings.NewReader(frame + "\r\n")))
		if err != nil {
			t.Fatal(err)
		}
		pattern, err := Parse(c.pattern)
		if err != nil || pattern.String() != c.pattern {
			t.Errorf("%s was read as %s (%v)", c.pattern, pattern, err)
		}
		if got := pattern.Matches(reply, c.protocol); got != c.want {
			t.Errorf("%s on %q in RESP%d: got %v", c.pattern, c.reply, c.protocol, got)
		}
	}
}
