package sim

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/topology"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// NodePorts is how many ports each machine has for its shards.
const NodePorts = 100

// StartSharded returns n new machines, once they have all their shards and those have settled.
func (w *World) StartSharded(n, shards int, flags ...string) []*Machine {
	w.t.Helper()
	machines := w.AddPeers(n, append([]string{"--shards", fmt.Sprint(shards)}, flags...)...)
	w.Heal()
	w.AwaitSettled(machines...)
	return machines
}

// Map returns the node's view of its cluster, which is empty if it cannot say.
func (m *Machine) Map() *topology.Map {
	view := new(topology.Map)
	if m.Up() && m.process.paused.Load() == nil {
		if reply, err := m.Do("MILLRACE.SHARDS", "MAP"); err == nil && !reply.Null {
			_ = json.Unmarshal([]byte(reply.Text), view)
		}
	}
	return view
}

// VisitShards is Visit for each of the node's shards that have slots.
func (m *Machine) VisitShards(look func(replica.Replicator, *keyspace.Keyspace)) {
	if m.Up() && m.process.paused.Load() == nil {
		m.process.VisitShards(look)
	}
}

// AwaitSettled returns the map once all of machines agree that every shard has a leader and
// just the members that it is to have, and that nothing is under way.
func (w *World) AwaitSettled(machines ...*Machine) (agreed *topology.Map) {
	w.t.Helper()
	isUnsettled := func(s topology.Shard) bool {
		return s.State != topology.Up || s.Narrowing || len(s.Members) != len(s.Placed) ||
			slices.ContainsFunc(s.Members, func(m topology.Member) bool { return !m.Online || !m.Voter })
	}
	w.Await("the cluster to settle", func() bool {
		var first string
		for _, m := range machines {
			agreed = m.Map()
			summary := describe(agreed)
			if first == "" {
				first = summary
			}
			if summary != first || len(agreed.Shards) == 0 || agreed.Task != "" || !agreed.HasControl || slices.ContainsFunc(agreed.Shards, isUnsettled) {
				return false
			}
		}
		return true
	})
	return agreed
}

func describe(m *topology.Map) string {
	var text strings.Builder
	for _, s := range m.Shards {
		fmt.Fprintln(&text, s.Number, s.Slots, s.Placed, s.Members[0].Address)
	}
	return text.String() + "."
}

// AwaitSameShards returns once all the members that machines have of each shard have the same digest.
func (w *World) AwaitSameShards(machines ...*Machine) {
	w.t.Helper()
	w.Await("the same digest on all members of each shard", func() bool {
		digests, same := map[int][32]byte{}, true
		for _, m := range machines {
			m.VisitShards(func(_ replica.Replicator, data *keyspace.Keyspace) {
				digest, err := data.Digest()
				if other, seen := digests[data.Share().Shard]; err != nil || !data.Sharded() || seen && other != digest {
					same = false
				}
				digests[data.Share().Shard] = digest
			})
		}
		return same
	})
}
