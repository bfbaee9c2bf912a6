package settings

import (
	"log/slog"
	"testing"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine/users"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/testkit/must"
)

// A server is a Keeper whose keyspace may be another's, which stands in for replication.
type server struct {
	Home // the tests call for none of its other methods
	*Keeper
	data    *keyspace.Keyspace
	role    replica.Role
	cluster string
}

func (s *server) Keyspace() *keyspace.Keyspace { return s.data }
func (s *server) Status() replica.Status       { return replica.Status{Role: s.role} }
func (s *server) Identity() (string, uint64)   { return s.cluster, 1 }
func (*server) ReadGiven() ([]byte, error)     { return nil, nil }
func (*server) WriteGiven([]byte) error        { return nil }

func start(data *keyspace.Keyspace, role replica.Role, cluster string, flags ...string) *server {
	cfg, log := config.Default(), slog.New(slog.DiscardHandler)
	must.Do(cfg.ApplyFlags(flags))
	s := &server{Keeper: NewKeeper(cfg, users.NewRegistry(nil, cfg, log), log), data: data, role: role, cluster: cluster}
	must.Do(s.Open(s))
	return s
}

func newData() *keyspace.Keyspace {
	data := keyspace.New(nil, keyspace.Options{})
	data.Upgrade()
	return data
}

func TestAFollowerMissesNoUserAfterResetStat(t *testing.T) {
	data := newData()
	data.SetCatalog(legacyEntry, []byte("the leader's"))
	follower := start(data, replica.Follower, "a")

	data.Stats.Reset()
	data.SetCatalog("user/worker", []byte("on"))
	must.Get(follower.Follow())
	if follower.users.Named("worker") == nil {
		t.Error("the follower lacks the user that its leader made")
	}
}

func TestABackupBringsNeitherItsClustersKeyNorItsSettings(t *testing.T) {
	for _, cluster := range []string{"", "new"} {
		data := newData()
		oldKey := start(data, replica.Leader, "old", "--requirepass", "old", "--timeout", "7").users.Key()
		restored := start(data, replica.Follower, "", "--requirepass", "new")
		restored.role, restored.cluster = replica.Leader, cluster
		must.Get(restored.Follow())
		for _, s := range []*server{restored, start(data, replica.Follower, cluster, "--requirepass", "new")} {
			if user := s.users.Default(); user.Accepts("old") || !user.Accepts("new") || s.config.Timeout != 0 {
				t.Errorf("in cluster %q, the backup's settings are in force", cluster)
			}
			if key := string(data.CatalogEntry(keyEntry)); key == oldKey || key != s.users.Key() || (key == "") != (cluster == "") {
				t.Errorf("in cluster %q, the key is %q, and was %q", cluster, key, oldKey)
			}
		}
	}
}

func TestAJoinerShowsThatItsClusterHasNoPassword(t *testing.T) {
	data := newData()
	start(data, replica.Leader, "a")
	if joiner := start(data, replica.Follower, "a", "--requirepass", "own"); joiner.config.RequirePass != "" {
		t.Error("CONFIG GET would show a password that opens nothing")
	}
}

func TestADefaultLimitFollowsEachMembersMemory(t *testing.T) {
	data := newData()
	leader, follower := start(data, replica.Leader, "a"), start(data, replica.Follower, "a")
	follower.config.FitTo(256 * config.MiB)
	fitted := follower.config.MaxWriteSize
	must.Succeed(t, leader.Set([]config.Setting{{Name: "max-reply-size", Value: "400mb"}}))
	must.Get(follower.Follow())
	if c := follower.config; c.MaxWriteSize != fitted || fitted == leader.config.MaxWriteSize || c.MaxReplySize != 400*config.MiB {
		t.Errorf("the follower may write %d bytes and reply with %d", c.MaxWriteSize, c.MaxReplySize)
	}
}
