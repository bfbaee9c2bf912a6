package bench

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/internal/tool/remote"
	"github.com/millrace/millrace/millracetest"
)

func TestACrowdIsBlockedBeforeTheClockStarts(t *testing.T) {
	server := remote.Server{Address: millracetest.Start(t).Addr()}
	var clients string
	lastToConnect := role{clients: alone, cast: func(*client) actor {
		info, err := server.Do(t.Context(), "INFO", "clients")
		must.Succeed(t, err)
		clients = info.Text
		return bystander{}
	}}
	w := small(t, "many-blocked")
	w.roles = append(w.roles, lastToConnect)
	session, err := NewSession(Target{Server: server}, "")
	must.Succeed(t, err)
	_, err = session.Run(t.Context(), w)
	must.Succeed(t, err)
	if !strings.Contains(clients, "\nblocked_clients:5\r") {
		t.Errorf("not all 5 workers were waiting:\n%s", clients)
	}
}
