// Package replication tests groups of real servers in the simulation.
package replication

import (
	"encoding/binary"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/test/internal/sim"
)

var (
	schedules = flag.Int("schedules", len(faults), "how many fault schedules to run")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first one")
)

const faultsPerSchedule = 4

// A trial is a group under load, to which faults happen.
type trial struct {
	*sim.World
	t     *testing.T
	group []*sim.Machine
	spare *sim.Machine // joins and leaves
	load  *workload

	passwords     []string // all that there have been; the last is in force
	slowlogLength int      // the value of a setting that the faults change
}

func (r *trial) leader() *sim.Machine { return r.Leader(r.members()...) }

// members includes the spare server once that has joined, since it may then lead.
func (r *trial) members() []*sim.Machine {
	if r.spare.Status().ClusterID == "" {
		return r.group
	}
	return r.Machines
}

func (r *trial) any() *sim.Machine { return r.group[r.Rand.IntN(len(r.group))] }

func (r *trial) otherThan(m *sim.Machine) *sim.Machine {
	return r.group[(slices.Index(r.group, m)+1+r.Rand.IntN(len(r.group)-1))%len(r.group)]
}

func (r *trial) coin() bool { return r.Rand.IntN(2) == 0 }

func (r *trial) loss() faultfs.Loss { return faultfs.Losses()[r.Rand.IntN(len(faultfs.Losses()))] }

func (r *trial) upTo(limit time.Duration) time.Duration {
	return time.Duration(r.Rand.Int64N(int64(limit)))
}

// wipe waits for a group that can spare a disk.
func (r *trial) wipe(m *sim.Machine) {
	r.AwaitVoters(r.group...)
	m.Wipe()
	m.Start()
}

var faults = map[string]func(*trial){
	"kill the leader":    func(r *trial) { r.leader().Crash(r.loss()) },
	"kill any server":    func(r *trial) { r.any().Crash(r.loss()) },
	"pause the leader":   func(r *trial) { r.leader().Pause() },
	"isolate the leader": func(r *trial) { r.Isolate(r.leader(), r.coin()) },
	"one-way partition": func(r *trial) {
		m, outward := r.leader(), r.coin()
		for _, other := range r.group {
			if outward {
				r.Network.Cut(m.Address, other.Address, r.coin())
			} else {
				r.Network.Cut(other.Address, m.Address, r.coin())
			}
		}
	},
	"partial partition": func(r *trial) {
		a := r.leader()
		b := r.otherThan(a)
		r.Network.Cut(a.Address, b.Address, r.coin())
		r.Network.Cut(b.Address, a.Address, r.coin())
	},
	"lose, repeat and reorder messages": func(r *trial) {
		r.Network.SetFlakiness(0.4 * r.Rand.Float64())
		time.Sleep(r.upTo(time.Second))
		if r.coin() {
			r.any().Crash(r.loss())
		}
	},
	"cut the power to all": func(r *trial) { r.CrashAll(r.loss()) },
	"depose a leader with a checkpoint pending": func(r *trial) {
		m := r.leader()
		r.Isolate(m, true)
		r.load.runScript(m, 0)
		time.Sleep(r.upTo(300 * time.Millisecond))
		_, _ = m.Do("BGSAVE")
		time.Sleep(time.Second)
	},
	"wipe a server": func(r *trial) { r.wipe(r.any()) },
	"interrupt a snapshot": func(r *trial) {
		m := r.any()
		r.wipe(m)
		sim.Within(3*time.Second, 500*time.Microsecond, func() bool { return m.Status().Syncing })
		time.Sleep(r.upTo(3 * time.Millisecond))
		switch r.Rand.IntN(3) {
		case 0:
			m.CrashNow(r.loss())
		case 1:
			r.leader().CrashNow(r.loss())
		default:
			r.Isolate(m, true)
		}
	},
	"change the members during a partition": func(r *trial) {
		m := r.leader()
		isMember := slices.ContainsFunc(m.Status().Members, func(each replica.Member) bool { return each.Address == r.spare.Address })
		m.Begin(func(group replica.Replicator, done func(error)) {
			if isMember {
				group.RemoveMember(r.spare.Address, done)
			} else {
				group.AddMember(r.spare.Address, false, done)
			}
		})
		if !isMember {
			time.Sleep(r.upTo(200 * time.Millisecond))
		}
		r.Isolate(r.any(), r.coin())
	},
	"run a script for seconds": func(r *trial) {
		m := r.leader()
		r.load.runScript(m, time.Second+r.upTo(3*time.Second))
		time.Sleep(r.upTo(time.Second))
		if r.coin() {
			r.Isolate(m, r.coin())
		}
		time.Sleep(time.Second)
	},
	"hand over": func(r *trial) {
		r.leader().Begin(func(group replica.Replicator, done func(error)) { group.Transfer("", done) })
		if r.coin() {
			r.Isolate(r.any(), r.coin())
		}
	},
	"shut the leader to new connections": func(r *trial) {
		r.Network.Shut(r.leader().Address)
		time.Sleep(3 * time.Second)
	},
	"shrink to one member": (*trial).shrinkToOne,
	"rotate the password":  (*trial).rotatePassword,
	"change a setting":     (*trial).changeSetting,
	"restart the leader": func(r *trial) {
		if err := r.leader().Stop(); err != nil {
			r.t.Error(err)
		}
	},
}

func TestFaultSchedules(t *testing.T) {
	names := slices.Sorted(maps.Keys(faults))
	for n := range *schedules {
		seed := *firstSeed + uint64(n)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			sim.Run(t, seed, func(t *testing.T, w *sim.World) {
				r := startTrial(t, w)
				for i := range faultsPerSchedule {
					name := names[w.Rand.IntN(len(names))]
					if i == 0 {
						name = names[seed%uint64(len(names))] // so that a short run has them all
					}
					w.Note(name)
					faults[name](r)
					time.Sleep(r.upTo(2500 * time.Millisecond))
					w.Note("heal")
					w.Heal()
					time.Sleep(r.upTo(time.Second))
				}
				for _, violation := range r.finish() {
					t.Error(violation)
				}
			})
		})
	}
}

// tinySettings has one of the sizes for checkpoints. Entries are cold, and values are cold, packed, or first one and then the other.
func tinySettings(w *sim.World, checkpointSizes ...string) []string {
	oneOf := func(values ...string) string { return values[w.Rand.IntN(len(values))] }
	flags := []string{"--checkpoint-size", oneOf(checkpointSizes...), "--block-size", "2kb"}
	if w.Rand.IntN(2) == 0 {
		return append(flags, "--cache-size", "8kb", "--value-cache-size", "1")
	}
	return append(flags, "--cache-size", "256", "--value-cache-size", oneOf("0", "2kb"))
}

func startTrial(t *testing.T, w *sim.World) *trial {
	// Small checkpoints trim the log, so that a server that lags needs a snapshot.
	flags := append(tinySettings(w, "16kb", "64kb", "256kb"), "--busy-reply-threshold", "2000")
	w.RebuildTime = time.Duration(w.Rand.IntN(3)) * 700 * time.Millisecond
	flags = append(flags, credentials(firstPassword)...)
	w.SetPassword(firstPassword)
	r := &trial{World: w, t: t, group: w.StartCluster(3, flags...), spare: w.Add(flags...)}
	r.passwords, r.slowlogLength = []string{firstPassword}, config.Default().SlowlogMaxLen
	r.spare.Start()
	r.load = startWorkload(t, w, r.group)
	time.Sleep(r.upTo(time.Second))
	return r
}

// finish lets the group recover, and returns what is wrong with its history.
func (r *trial) finish() (violations []string) {
	r.AwaitVoters(r.group...)
	time.Sleep(time.Second)
	r.load.stop()
	r.checkService(r.group...)
	r.checkSettings()
	final := readFinalState(r.World, func() string { return r.leader().Address }, "")
	r.AwaitSameData(r.group...)
	if final.added == 0 {
		r.t.Error("no entry was ever added")
	}
	return check(r.load.history, final)
}

// The network forges the followers' acknowledgements, so the leader releases
// replies that no majority has. Then it is lost.
func TestTheCheckCatchesRepliesReleasedBeforeTheCommit(t *testing.T) {
	sim.Run(t, 1, func(t *testing.T, w *sim.World) {
		r := startTrial(t, w)
		leader := r.leader()
		for _, other := range r.group {
			w.Network.Cut(leader.Address, other.Address, true)
		}
		w.Network.Intercept(func(_ string, frames []byte) []byte { return forgeAcknowledgements(frames) })
		r.load.runScript(leader, 0)
		time.Sleep(500 * time.Millisecond)
		leader.Wipe()
		w.Heal()
		found := strings.Join(r.finish(), "\n")
		if !strings.Contains(found, "a confirmed write was lost") {
			t.Errorf("the check found only this:\n%s", found)
		}
	})
}

func forgeAcknowledgements(frames []byte) (forged []byte) {
	const headerBytes = 9
	for len(frames) > 0 {
		end := headerBytes + binary.LittleEndian.Uint32(frames[1:])
		var m raftpb.Message
		if proto.Unmarshal(frames[headerBytes:end], &m) == nil && m.GetType() == raftpb.MsgApp {
			body, _ := proto.Marshal(&raftpb.Message{
				Type: raftpb.MsgAppResp.Enum(), From: m.To, To: m.From, Term: m.Term, Index: new(m.GetIndex() + uint64(len(m.GetEntries()))),
			})
			forged = binary.LittleEndian.AppendUint32(append(forged, peer.KindMessage), uint32(len(body)))
			forged = append(binary.LittleEndian.AppendUint32(forged, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli))), body...)
		}
		frames = frames[end:]
	}
	return forged
}

func TestTheCheckCatchesAStaleRead(t *testing.T) {
	final := finalState{placeInList: map[string]int{"a": 0}, pushed: 1}
	write := operation{verb: push, name: "a", outcome: answered, began: 1, ended: 2}
	read := operation{verb: length, outcome: answered, began: 3, ended: 4}
	write.reply.Text, read.reply.Text = "1", "1"
	if found := check([]operation{write, read}, final); len(found) > 0 {
		t.Errorf("a fresh read: %q", found)
	}
	read.reply.Text = "0"
	if found := check([]operation{write, read}, final); len(found) == 0 {
		t.Error("a stale read passed")
	}
}
