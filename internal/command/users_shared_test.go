package command

import (
	"log/slog"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/testkit/must"
)

// A stoppedClock is a Host that can only tell the time.
type stoppedClock struct{ Host }

func (stoppedClock) Now() time.Time         { return time.Unix(1, 0) }
func (stoppedClock) Elapsed() time.Duration { return 0 }

func TestAFollowerMissesNoUserAfterResetStat(t *testing.T) {
	data := keyspace.New(nil, keyspace.Options{})
	e := NewEngine(data, config.Default(), stoppedClock{}, slog.New(slog.DiscardHandler))
	e.SetStanding(replica.Status{Role: replica.Follower})
	data.SetCatalog(configurationEntry, []byte("the leader's"))
	must.Succeed(t, e.FollowUsers())

	e.resetStats()
	data.SetCatalog(userEntry+"worker", []byte("on"))
	must.Succeed(t, e.FollowUsers())
	if e.users.byName["worker"] == nil {
		t.Error("the follower lacks the user that its leader made")
	}
}
