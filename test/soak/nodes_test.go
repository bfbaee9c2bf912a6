//go:build linux

package soak

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// firstShards is how many a cluster begins with. The plan splits each once.
const firstShards = 2

// A setup is the servers' settings, and the size of the data that goes with them.
type setup struct {
	sharded bool // three nodes with an archive, or else one server
	cold    bool // the records outgrow the memory for values
	flags   string
	entries int64 // in the history, which outgrows the cache
	records int64
	backlog int // of the ordered queue, which drains only a job a key at a time
	pause   time.Duration
}

func setupFor(sharded, long bool) setup {
	s := setup{sharded: sharded, pause: *pause, entries: 300_000, records: 6000, backlog: maxBacklog}
	switch {
	case !long: // Seconds must be enough for checkpoints and cold reads, and for the last jobs.
		s.cold, s.flags = true, "--checkpoint-size 256kb --cache-size 64kb --value-cache-size 1 --block-size 4kb"
		s.entries, s.records, s.backlog = 2000, 100, 300
		if sharded { // Elections and splits are slow on a machine that has no core to spare.
			s.pause = max(s.pause, 20*time.Millisecond)
		}
	case sharded:
		s.cold, s.flags, s.entries, s.records = true, "--memory-budget 128mb --maxmemory 4mb", 15_000, 3000
	}
	return s
}

// start runs the servers for the first time.
func (s *soak) start() {
	flags := strings.Fields(s.flags)
	if !s.sharded {
		s.nodes, s.shards = []*servers.Process{servers.Program(s.t, servers.Build(s.t), flags...)}, 1
		return
	}
	s.archive, s.shards = "file://"+s.t.TempDir(), firstShards
	flags = append(flags, "--archive", s.archive, "--archive-retention", fmt.Sprintf("%ds", retention()/time.Second))
	s.nodes = servers.ProgramSharded(s.t, 3, firstShards, flags...)
	s.awaitBases()
}

// liveNodes yields those that have not been killed.
func (s *soak) liveNodes() iter.Seq[*servers.Process] {
	return func(yield func(*servers.Process) bool) {
		for _, node := range s.nodes {
			if !slices.Contains(s.down, node) && !yield(node) {
				return
			}
		}
	}
}

func shardAddress(node *servers.Process, shard int) string {
	return fmt.Sprint("127.0.0.1:", node.Port+shard)
}

// ports yields the address of each member that runs.
func (s *soak) ports() iter.Seq[string] {
	return func(yield func(string) bool) {
		for node := range s.liveNodes() {
			for shard := range s.shards {
				if !yield(shardAddress(node, shard)) {
					return
				}
			}
		}
	}
}

// ask sends a command that must succeed at any member, whatever its role.
func (s *soak) ask(address string, args ...string) resp.Reply {
	conn, err := wire.Dial(address)
	s.check(err)
	defer conn.Close()
	return conn.Must(s.t, args...)
}

// kill ends one node, or one time in three all of them.
func (s *soak) kill() {
	s.revive()
	s.down = s.nodes
	if s.kills%3 != 1 {
		s.down = []*servers.Process{s.nodes[s.random.IntN(len(s.nodes))]}
	}
	s.kills++
	s.halting.Store(true)
	for _, node := range s.down {
		node.Kill()
	}
	if len(s.down) == len(s.nodes) {
		s.stopActors()
		s.revive()
	}
}

func (s *soak) revive() {
	for _, node := range s.down {
		node.Start()
	}
	s.down = nil
}

// split halves the next shard, under load.
func (s *soak) split() {
	s.revive()
	servers.AwaitSettled(s.t, s.nodes[0])
	servers.Run(s.t, 0, "cluster", "split", strconv.Itoa(s.shards-firstShards), "--port", strconv.Itoa(s.nodes[0].Port))
	s.shards++
}
