package command

import "github.com/millrace/millrace/internal/redis/acl"

const (
	noClusterSummary = "Refused, as by a Redis that is not in a cluster."

	clusterQuery  = Loading | Stale
	clusterChange = Admin | Stale | NoAsyncLoading
)

var refuseCluster = refuse("ERR This instance has cluster support disabled")

// Clients send these to learn whether they face a cluster.
var clusterCommands = []Command{
	{Name: "readonly", Arity: 1, Flags: Loading | Stale | Fast, Categories: acl.Connection, run: readOnly(true),
		Summary: "Has a follower answer this connection's reads from its own copy."},
	{Name: "readwrite", Arity: 1, Flags: Loading | Stale | Fast, Categories: acl.Connection, run: readOnly(false),
		Summary: "Has the leader answer this connection's reads again."},
	{Name: "asking", Arity: 1, Flags: Fast, Categories: acl.Connection, run: refuseCluster, Summary: noClusterSummary},
	{Name: "cluster", Arity: -2, Summary: noClusterSummary, Subcommands: []Command{
		clusterSubcommand("addslots", -3, clusterChange),
		clusterSubcommand("addslotsrange", -4, clusterChange),
		clusterSubcommand("bumpepoch", 2, clusterChange),
		clusterSubcommand("count-failure-reports", 3, Admin|clusterQuery),
		clusterSubcommand("countkeysinslot", 3, Stale),
		clusterSubcommand("delslots", -3, clusterChange),
		clusterSubcommand("delslotsrange", -4, clusterChange),
		clusterSubcommand("failover", -2, clusterChange),
		clusterSubcommand("flushslots", 2, clusterChange),
		clusterSubcommand("forget", 3, clusterChange),
		clusterSubcommand("getkeysinslot", 4, Stale),
		clusterSubcommand("help", 2, clusterQuery),
		clusterSubcommand("info", 2, clusterQuery),
		clusterSubcommand("keyslot", 3, clusterQuery),
		clusterSubcommand("links", 2, clusterQuery),
		clusterSubcommand("meet", -4, clusterChange),
		clusterSubcommand("migration", -4, clusterChange),
		clusterSubcommand("myid", 2, clusterQuery),
		clusterSubcommand("myshardid", 2, clusterQuery),
		clusterSubcommand("nodes", 2, clusterQuery),
		clusterSubcommand("replicas", 3, Admin|clusterQuery),
		clusterSubcommand("replicate", 3, clusterChange),
		clusterSubcommand("reset", -2, Admin|NoScript|Stale),
		clusterSubcommand("saveconfig", 2, clusterChange),
		clusterSubcommand("set-config-epoch", 3, clusterChange),
		clusterSubcommand("setslot", -4, clusterChange),
		clusterSubcommand("shards", 2, clusterQuery),
		clusterSubcommand("slaves", 3, Admin|clusterQuery),
		clusterSubcommand("slot-stats", -4, clusterQuery),
		clusterSubcommand("slots", 2, clusterQuery),
		clusterSubcommand("syncslots", -3, clusterChange),
	}},
}

func clusterSubcommand(name string, arity int, flags Flags) Command {
	return Command{Name: name, Arity: arity, Flags: flags, run: refuseCluster, Summary: noClusterSummary}
}
