package command

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/testkit/must"
)

// A remoteClient comes from another host.
type remoteClient struct{ *rigClient }

func (remoteClient) Info() engine.ConnInfo { return engine.ConnInfo{} }

func TestProtectedModeLetsOnlyMembersIn(t *testing.T) {
	r := newRig(newMemoryStore(), 0)
	connect := func() *rigClient {
		c := &rigClient{rig: r}
		c.Session = must.Get(r.engine.Connect(remoteClient{c}))
		return c
	}
	if _, err := r.engine.Connect(remoteClient{}); err == nil {
		t.Error("a server without a cluster takes a stranger")
	}

	r.engine.Users.SetKey("key")
	signIn := "AUTH " + replica.MemberUser
	if got := connect().do(signIn+" key", "PING"); got != "PONG" {
		t.Errorf("a member got %q", got)
	}
	for _, lines := range [][]string{{"PING"}, {"MILLRACE.PEER"}, {"AUTH default any", "PING"}, {signIn + " guess", "MILLRACE.PEER"}} {
		if c := connect(); !strings.HasPrefix(c.do(lines...), "DENIED") || !c.Quitting() {
			t.Errorf("%q has let a stranger in", lines)
		}
	}
	silent := connect()
	r.pass(time.Minute)
	r.engine.Sweep()
	if got := silent.receive(); !strings.HasPrefix(got, "DENIED") || !silent.Quitting() {
		t.Errorf("a silent stranger got %q", got)
	}
}
