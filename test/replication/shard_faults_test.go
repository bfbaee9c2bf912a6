package replication

import (
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/redis/hashslot"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/topology"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/test/internal/sim"
)

var shardSchedules = flag.Int("shard-schedules", 12, "how many schedules of faults in splits and moves to run")

// The tags are in the four quarters of the slots, so that each first split divides two of them.
var shardTags = []string{"{b}", "{c}", "{d}", "{a}"}

// A shardTrial is a sharded cluster under load, to which faults happen while it changes.
type shardTrial struct {
	trial
	loads []*workload
}

// ask has any node that is up take a request, and tries again until one is accepted or refused for good.
func (r *shardTrial) ask(args ...string) {
	sim.Within(10*time.Second, 100*time.Millisecond, func() bool {
		_, err := r.any().Do(append([]string{"MILLRACE.SHARDS"}, args...)...)
		return err == nil
	})
}

// awaitLine returns at about the moment at which the log next has one of some messages.
func (r *shardTrial) awaitLine(messages ...string) {
	message := messages[r.Rand.IntN(len(messages))]
	from := r.LogLen()
	sim.Within(time.Second, time.Millisecond, func() bool { return strings.Contains(r.LogSince(from), message) })
	time.Sleep(r.upTo(3 * time.Millisecond))
}

var shardChanges = map[string]func(*shardTrial){
	"split": func(r *shardTrial) {
		r.ask("SPLIT", strconv.Itoa(r.Rand.IntN(2)))
		r.awaitLine("splitting", "splitting", "has split", "this server is the leader")
	},
	"rebalance": func(r *shardTrial) {
		r.ask("REBALANCE")
		r.awaitMove()
	},
	"remove a node": func(r *shardTrial) {
		if len(r.group) > 3 {
			leaving := r.any()
			r.ask("REMOVE", leaving.Address)
			r.group = others(r.group, leaving)
			r.awaitMove()
		}
	},
}

func (r *shardTrial) awaitMove() {
	r.awaitLine("fetching a copy", "fetching a snapshot", "installed a snapshot", "gets a vote", "deleting the copy")
}

func (r *shardTrial) anyMachine() *sim.Machine { return r.Machines[r.Rand.IntN(len(r.Machines))] }

var shardFaults = map[string]func(*shardTrial){
	"kill a node":           func(r *shardTrial) { r.anyMachine().CrashNow(r.loss()) },
	"kill a node in a sync": func(r *shardTrial) { r.anyMachine().Crash(r.loss()) },
	"kill two nodes": func(r *shardTrial) {
		r.anyMachine().CrashNow(r.loss())
		time.Sleep(r.upTo(20 * time.Millisecond))
		r.anyMachine().CrashNow(r.loss())
	},
	"cut the power to all": func(r *shardTrial) {
		for _, m := range r.Machines {
			m.CrashNow(r.loss())
		}
	},
	"isolate a node": func(r *shardTrial) { r.Isolate(r.anyMachine(), r.coin()) },
	"pause a node":   func(r *shardTrial) { r.anyMachine().Pause() },
	"partial partition": func(r *shardTrial) {
		a, b := r.anyMachine(), r.anyMachine()
		r.Network.Cut(a.Address, b.Address, r.coin())
		if r.coin() {
			r.Network.Cut(b.Address, a.Address, r.coin())
		}
	},
	"lose, repeat and reorder messages": func(r *shardTrial) { r.Network.SetFlakiness(0.4 * r.Rand.Float64()) },
}

func TestFaultsInSplitsAndMoves(t *testing.T) {
	faultNames := slices.Sorted(maps.Keys(shardFaults))
	for n := range *shardSchedules {
		if testing.Short() && n == 3 { // That is one for each kind of change.
			break
		}
		seed := *firstSeed + uint64(n)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			sim.Run(t, seed, func(t *testing.T, w *sim.World) {
				r := startShardTrial(t, w)
				changes := []string{"split", []string{"split", "rebalance", "remove a node"}[seed%3]}
				w.Rand.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
				for _, change := range changes {
					fault := faultNames[w.Rand.IntN(len(faultNames))]
					w.Note(change)
					shardChanges[change](r)
					w.Note(fault)
					shardFaults[fault](r)
					time.Sleep(r.upTo(2500 * time.Millisecond))
					w.Note("heal")
					w.Heal()
				}
				for _, violation := range r.finish() {
					t.Error(violation)
				}
			})
		})
	}
}

// startShardTrial begins with two shards on three nodes, and a fourth node that has none.
func startShardTrial(t *testing.T, w *sim.World) *shardTrial {
	flags := tinySettings(w, "2kb", "64kb")
	flags = append(flags, credentials(firstPassword)...)
	w.SetPassword(firstPassword)
	r := &shardTrial{trial: trial{World: w, t: t, group: w.StartSharded(3, 2, flags...)}}
	spare := w.Add(flags...)
	spare.Start()
	r.ask("ADD", spare.Address)
	for _, tag := range shardTags {
		mustFollow(t, w, r.group[0].Address, "XGROUP", "CREATE", tag+"stream", "workers", "0", "MKSTREAM")
		r.loads = append(r.loads, startClients(t, w, r.group, tag, 2))
	}
	r.group = append(r.group, spare)
	w.AwaitSettled(r.group...)
	time.Sleep(r.upTo(500 * time.Millisecond))
	return r
}

func (r *shardTrial) finish() (violations []string) {
	r.AwaitSettled(r.group...)
	time.Sleep(300 * time.Millisecond)
	for _, load := range r.loads {
		load.stopped.Store(true)
	}
	for _, load := range r.loads {
		load.stop()
		owner := func() string { return r.group[0].Map().Owner(hashslot.OfString(load.tag)).Members[0].Address }
		violations = slices.Concat(violations, check(load.history, readFinalState(r.World, owner, load.tag)), checkOneOwner(load.history))
	}
	r.AwaitSameShards(r.group...)
	return append(violations, checkShares(r.group)...)
}

// checkOneOwner finds a shard that answered for a slot after a later one had. A split only gives slots to a higher number.
func checkOneOwner(history []operation) (violations []string) {
	shardOf := func(op operation) int { return int(netip.MustParseAddrPort(op.at).Port()-1) % sim.NodePorts }
	for _, earlier := range history {
		for _, later := range history {
			if earlier.outcome == answered && later.outcome == answered && earlier.ended < later.began && shardOf(later) < shardOf(earlier) {
				return []string{fmt.Sprintf("a slot had two owners: %+v, and then %+v", earlier, later)}
			}
		}
	}
	return nil
}

// checkShares sees that the shards' own logs divide the slots as the map does, and that none has another's key.
func checkShares(nodes []*sim.Machine) (violations []string) {
	view := nodes[0].Map()
	for _, m := range nodes {
		m.VisitShards(func(_ replica.Replicator, data *keyspace.Keyspace) {
			share := data.Share()
			if s := view.Shard(share.Shard); s == nil || s.Slots != share.Slots {
				violations = append(violations, fmt.Sprintf("%s has %+v, and the map %+v", m.Address, share, s))
			}
			for o := range data.DB(0).All() {
				if !share.Slots.Has(hashslot.OfString(o.Key())) {
					violations = append(violations, fmt.Sprintf("%s has %s in %+v", m.Address, o.Key(), share))
				}
			}
		})
	}
	return violations
}

func TestTheCheckCatchesASecondOwner(t *testing.T) {
	parent, child := "127.0.0.1:7001", topology.Shift("127.0.0.1:7101", 0, 2)
	first, second := operation{outcome: answered, began: 1, ended: 2, at: parent}, operation{outcome: answered, began: 3, ended: 4, at: child}
	if found := checkOneOwner([]operation{first, second}); found != nil {
		t.Errorf("a split: %q", found)
	}
	first.at, second.at = child, parent
	if checkOneOwner([]operation{first, second}) == nil {
		t.Error("a parent that served after its child passed")
	}
}
