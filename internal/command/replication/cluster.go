package replication

import (
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
)

const (
	noClusterSummary = "Refused, as by a Redis that is not in a cluster."

	clusterQuery  = engine.Loading | engine.Stale
	clusterChange = engine.Admin | engine.Stale | engine.NoAsyncLoading
)

func refuseCluster(*engine.Call) error {
	return resp.Error("ERR This instance has cluster support disabled")
}

// readOnly is READONLY or READWRITE. A server without peers refuses both, as Redis does.
func (f *Commands) readOnly(on bool) func(*engine.Call) error {
	return func(c *engine.Call) error {
		if c.Engine.Status().Role == replica.Leader && len(f.host.View().Members) <= 1 {
			return refuseCluster(c)
		}
		c.Session.ReadOnly = on
		c.Out.OK()
		return nil
	}
}

// Clients send these to learn whether they face a cluster.
func (f *Commands) clusterCommands() []engine.Command {
	return []engine.Command{
		{Name: "readonly", Arity: 1, Flags: engine.Loading | engine.Stale | engine.Fast | engine.AnyServer, Categories: acl.Connection, Run: f.readOnly(true),
			Summary: "Has a follower answer this connection's reads from its own copy."},
		{Name: "readwrite", Arity: 1, Flags: engine.Loading | engine.Stale | engine.Fast | engine.AnyServer, Categories: acl.Connection, Run: f.readOnly(false),
			Summary: "Has the leader answer this connection's reads again."},
		{Name: "asking", Arity: 1, Flags: engine.Fast | engine.AnyServer, Categories: acl.Connection, Run: refuseCluster, Summary: noClusterSummary},
		{Name: "cluster", Arity: -2, Flags: engine.AnyServer, Summary: noClusterSummary, Subcommands: []engine.Command{
			clusterSubcommand("addslots", -3, clusterChange),
			clusterSubcommand("addslotsrange", -4, clusterChange),
			clusterSubcommand("bumpepoch", 2, clusterChange),
			clusterSubcommand("count-failure-reports", 3, engine.Admin|clusterQuery),
			clusterSubcommand("countkeysinslot", 3, engine.Stale),
			clusterSubcommand("delslots", -3, clusterChange),
			clusterSubcommand("delslotsrange", -4, clusterChange),
			clusterSubcommand("failover", -2, clusterChange),
			clusterSubcommand("flushslots", 2, clusterChange),
			clusterSubcommand("forget", 3, clusterChange),
			clusterSubcommand("getkeysinslot", 4, engine.Stale),
			clusterSubcommand("help", 2, clusterQuery),
			clusterSubcommand("info", 2, clusterQuery),
			clusterSubcommand("keyslot", 3, clusterQuery),
			clusterSubcommand("links", 2, clusterQuery),
			clusterSubcommand("meet", -4, clusterChange),
			clusterSubcommand("migration", -4, clusterChange),
			clusterSubcommand("myid", 2, clusterQuery),
			clusterSubcommand("myshardid", 2, clusterQuery),
			clusterSubcommand("nodes", 2, clusterQuery),
			clusterSubcommand("replicas", 3, engine.Admin|clusterQuery),
			clusterSubcommand("replicate", 3, clusterChange),
			clusterSubcommand("reset", -2, engine.Admin|engine.NoScript|engine.Stale),
			clusterSubcommand("saveconfig", 2, clusterChange),
			clusterSubcommand("set-config-epoch", 3, clusterChange),
			clusterSubcommand("setslot", -4, clusterChange),
			clusterSubcommand("shards", 2, clusterQuery),
			clusterSubcommand("slaves", 3, engine.Admin|clusterQuery),
			clusterSubcommand("slot-stats", -4, clusterQuery),
			clusterSubcommand("slots", 2, clusterQuery),
			clusterSubcommand("syncslots", -3, clusterChange),
		}},
	}
}

func clusterSubcommand(name string, arity int, flags engine.Flags) engine.Command {
	return engine.Command{Name: name, Arity: arity, Flags: flags, Run: refuseCluster, Summary: noClusterSummary}
}
