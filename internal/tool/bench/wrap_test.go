package bench

import (
	"errors"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/tool/remote"
	"github.com/millrace/millrace/millracetest"
)

func encoded(commands ...string) (requests []byte) {
	for _, command := range commands {
		requests = resp.AppendCommand(requests, strings.Fields(command)...)
	}
	return requests
}

func TestWrappingLeavesOutWhatWaitsAndWhatWasQueuedBefore(t *testing.T) {
	const blocking, script = "XREAD BLOCK 0 STREAMS s $", "EVALSHA 1 0"
	relay := "EVALSHA " + scriptName(relayScript(false)) + " 0 "
	keyed := "EVALSHA " + scriptName(relayScript(false)) + " 1 a "
	batch := []string{"GET old", "GET a", script, blocking, "GET b", "WAITAOF 1 1 0", "GET c"}
	for how, want := range map[Wrapping][]string{
		Bare:          batch,
		InTransaction: {"GET old", "MULTI", "GET a", script, "EXEC", blocking, "MULTI", "GET b", "EXEC", "WAITAOF 1 1 0", "MULTI", "GET c", "EXEC"},
		InScript:      {"GET old", relay + "GET a", script, blocking, relay + "GET b", "WAITAOF 1 1 0", relay + "GET c"},
		InKeyedScript: {"GET old", keyed + "GET a", script, blocking, relay + "GET b", "WAITAOF 1 1 0", relay + "GET c"},
	} {
		w := newWrapper(how, false, "a")
		if got := w.wrap(encoded(batch...), len(encoded(batch[0]))); string(got) != string(encoded(want...)) {
			t.Errorf("wrapping %d gave %q", how, got)
		}
	}
}

// A recorder lists the replies that reach it.
type recorder struct{ replies []string }

func (*recorder) start() {}

func (r *recorder) handle(got *reply) error {
	r.replies = append(r.replies, got.String())
	return nil
}

// unwrapped feeds input to a client in pieces of the given size.
func unwrapped(input string, piece int) (string, error) {
	var r recorder
	c := (&load{wrapper: newWrapper(InTransaction, false, "")}).newClient()
	c.actor = &r
	for input != "" {
		n := copy(c.room()[:piece], input)
		if err := c.received(n); err != nil {
			return "", err
		}
		input = input[n:]
	}
	return strings.Join(r.replies, " "), nil
}

func TestActorsGetTheRepliesInsideATransactionHoweverTheyAreSplit(t *testing.T) {
	const input = "+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n+OK\r\n*2\r\n+OK\r\n:1\r\n" + "*-1\r\n" + "+OK\r\n+QUEUED\r\n*1\r\n$3\r\n1-1\r\n"
	for piece := 1; piece <= len(input); piece++ {
		if got, err := unwrapped(input, piece); got != "+0 *2 _0 $3" || err != nil {
			t.Fatalf("in pieces of %d: %q, %v", piece, got, err)
		}
	}
}

func TestAFailedTransactionFailsTheRun(t *testing.T) {
	for input, want := range map[string]error{
		"+OK\r\n+QUEUED\r\n*-1\r\n":             errTransaction,
		"+OK\r\n+QUEUED\r\n*2\r\n":              errTransaction,
		"+OK\r\n-ERR no\r\n":                    resp.Error("ERR no"),
		"+OK\r\n+QUEUED\r\n*1\r\n-ERR late\r\n": resp.Error("ERR late"),
	} {
		if _, err := unwrapped(input, len(input)); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", input, err, want)
		}
	}
}

func TestEachKindOfActorPassesItsChecksWhenWrapped(t *testing.T) {
	address := millracetest.Start(t).Addr()
	for _, how := range []Wrapping{InTransaction, InScript, InKeyedScript} {
		for _, name := range []string{"queue-batched", "drain", "xautoclaim", "delivery", "hget", "watch-exec", "lua-queue", "publish"} {
			for _, resp3 := range []bool{false, true} {
				session, err := NewSession(Target{Server: remote.Server{Address: address, RESP3: resp3}, Wrapping: how}, "")
				if err == nil {
					_, err = session.Run(t.Context(), small(t, name))
				}
				if err != nil {
					t.Errorf("%s in wrapping %d, RESP3 %v: %v", name, how, resp3, err)
				}
			}
		}
	}
}
