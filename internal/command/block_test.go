package command

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/replica"
)

func wantReply(t *testing.T, c *rigClient, want string) {
	t.Helper()
	if got := c.receive(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNoCommandOvertakesAWaiterThatAFullTurnLeft(t *testing.T) {
	for line, want := range map[string]string{
		"LLEN q": "0", "EXISTS q": "0", "KEYS q": "", "LPOP q": "nil", "CLIENT UNBLOCK 1": "0", "CLIENT PAUSE 1000": "OK",
	} {
		t.Run(line, func(t *testing.T) {
			r := newRig(newMemoryStore(), 0)
			r.engine.Config.MaxWriteSize = 8 << 10
			waiter, pusher := r.connect(), r.connect()
			waiter.do("BLPOP q 1")
			pusher.do("MULTI", "SET large "+strings.Repeat("x", 2<<10), "RPUSH q job", "EXEC")
			pusher.send(strings.Fields(line)...)
			r.pass(time.Second) // nor does its own timeout
			wantReply(t, pusher, want)
			wantReply(t, waiter, "q job")
		})
	}
}

// Each way of running a command again is tried under each reason not to write.
func TestAWaitingCommandWritesNothingWhileWritesAreHeld(t *testing.T) {
	source := newRig(newMemoryStore(), 0)
	source.connect().do("XADD s 1 f v", "XGROUP CREATE s new 0", "XGROUP CREATE s read 0", "XREADGROUP GROUP read w STREAMS s >")
	store := source.checkpoint()
	holds := map[string]func(r *rig, on bool){
		"pause": func(r *rig, on bool) {
			r.connect().do(map[bool]string{true: "CLIENT PAUSE 3600000 WRITE", false: "CLIENT UNPAUSE"}[on])
		},
		"handover": func(r *rig, on bool) { r.engine.SetStatus(replica.Status{HandingOver: on}) },
	}
	for name, hold := range holds {
		for _, test := range []struct{ way, line, reply string }{
			{"timer", "XREADGROUP GROUP read c BLOCK 0 CLAIM 500 STREAMS s >", "s 1-0 f v 1000 1"},
			{"fetch", "XREADGROUP GROUP new c STREAMS s >", "s 1-0 f v"},
		} {
			t.Run(name+"/"+test.way, func(t *testing.T) {
				r := newRig(store, 0)
				waiter := r.connect()
				waiter.send(strings.Fields(test.line)...)
				if test.way == "timer" {
					r.finishJobs()
				}
				r.engine.Keyspace().TakeEffects()
				hold(r, true)
				if logged := r.pass(time.Second); logged > 0 || !waiter.Waiting() {
					t.Fatalf("it logged %d bytes, and replied %q", logged, waiter.receive())
				}
				hold(r, false)
				r.pass(0)
				wantReply(t, waiter, test.reply)
			})
		}
	}
}

func TestAHandoverHoldsAWaiterThatAFullTurnLeft(t *testing.T) {
	r := newRig(newMemoryStore(), 0)
	r.engine.Config.MaxWriteSize = 8 << 10
	waiter := r.connect()
	waiter.do("BLPOP q 0")
	r.connect().do("MULTI", "SET large "+strings.Repeat("x", 2<<10), "RPUSH q job", "EXEC")
	r.engine.Keyspace().TakeEffects()
	r.engine.SetStatus(replica.Status{HandingOver: true})
	if logged := r.pass(0); logged > 0 {
		t.Errorf("it logged %d bytes", logged)
	}
	r.engine.SetStatus(replica.Status{})
	wantReply(t, r.connect().send("LLEN", "q"), "0")
	wantReply(t, waiter, "q job")
}

func TestAPauseHoldsTheWritersThatItsTransactionWoke(t *testing.T) {
	r := newRig(newMemoryStore(), 0)
	first, second, reader, hasty, admin := r.connect(), r.connect(), r.connect(), r.connect(), r.connect()
	first.do("BLPOP q 0")
	second.do("BLPOP q 0")
	hasty.do("BLPOP q 0.5")
	reader.do("XREAD BLOCK 0 STREAMS s 0")
	admin.do("MULTI", "RPUSH q a b", "XADD s 1 f v", "CLIENT PAUSE 2000 WRITE", "EXEC")
	wantReply(t, reader, "s 1-0 f v")
	r.pass(time.Second)
	wantReply(t, hasty, "nil")
	wantReply(t, admin.send("LLEN", "q"), "2")
	admin.send("LPOP", "q")
	r.pass(time.Second)
	wantReply(t, first, "q a")
	wantReply(t, second, "q b")
	wantReply(t, admin, "nil")
}
