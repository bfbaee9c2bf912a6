// Package cluster checks clusters of real processes from the outside: forwarding,
// Sentinel, replicas, membership, and what survives signals.
package cluster

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

const password = "secret"

func TestMain(m *testing.M) { servers.Main(m) }

// A talker sends inline commands, and checks replies in the notation of the scenarios.
type talker struct {
	*wire.Conn
	t *testing.T
}

func dial(t *testing.T, address string) talker { return talker{wire.Connect(t, address), t} }

func signIn(t *testing.T, address string) talker {
	t.Helper()
	return dial(t, address).say("AUTH "+password, "+OK")
}

func (c talker) send(lines ...string) talker {
	c.t.Helper()
	c.Say(c.t, strings.Join(lines, "\r\n")+"\r\n")
	return c
}

func (c talker) next(want string) (reply resp.Reply, matches bool) {
	c.t.Helper()
	reply, pattern := c.Next(c.t, want)
	return reply, pattern.Matches(reply, 2) || pattern.Matches(reply, 3)
}

func (c talker) expect(wants ...string) talker {
	c.t.Helper()
	for _, want := range wants {
		if reply, ok := c.next(want); !ok {
			c.t.Fatalf("got %.300s, want %s", wire.Format(reply), want)
		}
	}
	return c
}

func (c talker) say(line, want string) talker {
	c.t.Helper()
	return c.send(line).expect(want)
}

// refuses checks that the reply is an error with this start.
func (c talker) refuses(line, start string) {
	c.t.Helper()
	if reply, _ := c.send(line).next("?"); reply.Err() == nil || !strings.HasPrefix(reply.Text, start) {
		c.t.Fatalf("%s: got %.300s, want the error %s", line, wire.Format(reply), start)
	}
}

// await repeats a command until its reply is the wanted one.
func (c talker) await(line, want string) {
	c.t.Helper()
	var reply resp.Reply
	err := wire.Poll(func() (ok bool, _ error) {
		reply, ok = c.send(line).next(want)
		return ok, nil
	})
	if err != nil {
		c.t.Fatalf("%s: got %.300s, want %s", line, wire.Format(reply), want)
	}
}

// contains is a pattern for a string with a match of a regular expression in it.
func contains(expression string) string { return "re`(?s).*" + expression + ".*`" }
