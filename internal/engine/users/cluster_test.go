package users

import (
	"log/slog"
	"testing"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/testkit/must"
)

// A follower is a Home that does not lead.
type follower struct{ data *keyspace.Keyspace }

func (f follower) Keyspace() *keyspace.Keyspace { return f.data }
func (follower) Status() replica.Status         { return replica.Status{Role: replica.Follower} }

func TestAFollowerMissesNoUserAfterResetStat(t *testing.T) {
	data := keyspace.New(nil, keyspace.Options{})
	r := NewRegistry(nil, config.Default(), slog.New(slog.DiscardHandler))
	must.Succeed(t, r.Open(follower{data}))
	data.SetCatalog(configurationEntry, []byte("the leader's"))
	must.Get(r.Follow())

	data.Stats.Reset()
	data.SetCatalog(userEntry+"worker", []byte("on"))
	must.Get(r.Follow())
	if r.Named("worker") == nil {
		t.Error("the follower lacks the user that its leader made")
	}
}
