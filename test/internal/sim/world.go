// Package sim runs real servers in one process, on simulated disks and a
// simulated network, in virtual time.
//
// A seed fixes the faults, the workload and what each crash leaves. Go's
// scheduler and Raft's election timers stay random, so a seed makes a failure
// likely to recur, not certain. A failed test prints every server's log.
package sim

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/testkit/faultfs"
)

// patience is how long, in virtual time, anything that must happen may take.
const patience = time.Minute

// A World is machines and the network between them. It belongs to the test's
// goroutine, except for Network and Dial.
type World struct {
	// MaxEntryBytes, unless 0, lowers the limit on a log entry for the servers that start from now on.
	MaxEntryBytes int
	// RebuildTime is how long those servers take to load their data after losing the leadership.
	RebuildTime time.Duration

	Network  *Network
	Store    *Store // of the servers that have the archive setting
	Machines []*Machine
	Rand     *rand.Rand
	// TimeOfDay is what the servers that start from now on take for it.
	TimeOfDay func() time.Time

	t        *testing.T
	clients  *socketOwner
	password atomic.Pointer[string]
	ghosts   sync.WaitGroup
	log      *slog.Logger
	journal  journal
}

type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

// Run calls test with an empty world, and afterwards stops all its servers.
func Run(t *testing.T, seed uint64, test func(*testing.T, *World)) {
	synctest.Test(t, func(t *testing.T) {
		w := &World{Network: newNetwork(seed), Rand: rand.New(rand.NewPCG(seed, 0)), TimeOfDay: time.Now, t: t}
		w.Store = newStore(seed, &w.ghosts)
		w.clients = &socketOwner{network: w.Network, machine: "clients"}
		w.log = slog.New(slog.NewTextHandler(&w.journal, nil))
		defer func() {
			w.clients.die(0)
			log := w.Log()
			w.CrashAll(faultfs.Killed)
			w.ghosts.Wait()
			if t.Failed() {
				t.Log("\n" + log)
			}
		}()
		test(t, w)
	})
}

// Log returns what all servers have logged.
func (w *World) Log() string { return w.LogSince(0) }

// LogLen returns how much the servers have logged.
func (w *World) LogLen() int {
	w.journal.mu.Lock()
	defer w.journal.mu.Unlock()
	return w.journal.text.Len()
}

// LogSince returns what they have logged after so much.
func (w *World) LogSince(length int) string {
	w.journal.mu.Lock()
	defer w.journal.mu.Unlock()
	return string(w.journal.text.Bytes()[length:])
}

// Note adds a line to the log.
func (w *World) Note(what string) { w.log.Info("== " + what) }

// Add returns a new machine with an empty disk. Its server is not started.
func (w *World) Add(flags ...string) *Machine {
	m := &Machine{Address: fmt.Sprintf("127.0.0.1:%d", 7001+NodePorts*len(w.Machines)), Disk: faultfs.New(), world: w}
	m.Flags = append([]string{"--advertise", m.Address}, flags...)
	w.Machines = append(w.Machines, m)
	return m
}

// AddPeers is Add for n machines that list each other as their peers.
func (w *World) AddPeers(n int, flags ...string) []*Machine {
	var machines []*Machine
	var addresses []string
	for range n {
		m := w.Add(flags...)
		machines, addresses = append(machines, m), append(addresses, m.Address)
	}
	for _, m := range machines {
		m.Flags = append(m.Flags, "--peers", strings.Join(addresses, ","))
	}
	return machines
}

// StartCluster returns n new machines, once they are a healthy group.
func (w *World) StartCluster(n int, flags ...string) []*Machine {
	w.t.Helper()
	machines := w.AddPeers(n, flags...)
	w.Heal()
	w.AwaitVoters(machines...)
	return machines
}

// Heal mends the network, resumes every server and starts those that are down.
func (w *World) Heal() {
	w.t.Helper()
	w.Network.Heal()
	for _, m := range w.Machines {
		m.Start()
		m.process.resume()
	}
}

// CrashAll crashes every server at the same moment.
func (w *World) CrashAll(loss faultfs.Loss) {
	for _, m := range w.Machines[:min(1, len(w.Machines))] {
		m.awaitSync()
	}
	for _, m := range w.Machines {
		m.CrashNow(loss)
	}
}

// Isolate cuts a machine off from the others, though not from the clients.
func (w *World) Isolate(m *Machine, lose bool) {
	for _, other := range w.Machines {
		w.Network.Cut(m.Address, other.Address, lose)
		w.Network.Cut(other.Address, m.Address, lose)
	}
}

// Within reports whether done comes true before limit has passed.
func Within(limit, every time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(every) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Await fails the test unless done comes true.
func (w *World) Await(what string, done func() bool) {
	w.t.Helper()
	if !Within(patience, 25*time.Millisecond, done) {
		for _, m := range w.Machines {
			w.t.Logf("%+v\n%+v", m.Status(), m.Map())
		}
		w.t.Fatalf("waited in vain for %s", what)
	}
}

// Leader returns the one of machines that leads in the latest term, once one does.
func (w *World) Leader(machines ...*Machine) (leader *Machine) {
	w.t.Helper()
	w.Await("a leader", func() bool {
		var term uint64
		for _, m := range machines {
			if status := m.Status(); status.Role == replica.Leader && status.Term > term {
				leader, term = m, status.Term
			}
		}
		return leader != nil
	})
	return leader
}

// AwaitVoters returns once all of machines have a vote and the data, in one group.
func (w *World) AwaitVoters(machines ...*Machine) {
	w.t.Helper()
	w.Await("every server to be a voter", func() bool {
		var members []replica.Member
		for _, m := range w.Machines {
			if status := m.Status(); status.Role == replica.Leader && status.ClusterID == machines[0].Status().ClusterID {
				members = status.Members
			}
		}
		return !slices.ContainsFunc(machines, func(m *Machine) bool {
			status := m.Status()
			return status.Unreadable || !slices.ContainsFunc(members, func(each replica.Member) bool {
				return each.ID == status.ID && each.Voter && each.Reachable && each.Match > 0
			})
		})
	})
}

// AwaitSameData returns once all of machines have the same digest.
func (w *World) AwaitSameData(machines ...*Machine) {
	w.t.Helper()
	w.Await("the same digest on every server", func() bool {
		digests, answers := map[[32]byte]bool{}, 0
		for _, m := range machines {
			m.Visit(func(_ replica.Replicator, data *keyspace.Keyspace) {
				if digest, err := data.Digest(); err == nil {
					digests[digest] = true
					answers++
				}
			})
		}
		return answers == len(machines) && len(digests) == 1
	})
}

// A Client is a connection to a server.
type Client struct {
	net.Conn
	Timeout   time.Duration // for each reply
	in        *bufio.Reader
	signingIn bool // the reply to Dial's AUTH is still to be read
}

// SetPassword has new clients sign in with a password, and gives it to the machines that are wiped.
func (w *World) SetPassword(password string) { w.password.Store(&password) }

// Dial connects to an address. If the world's password is refused, the client's commands are.
func (w *World) Dial(address string) (*Client, error) {
	conn, err := w.clients.DialContext(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &Client{Conn: conn, Timeout: patience, in: bufio.NewReader(conn)}
	if password := w.password.Load(); password != nil {
		c.signingIn = true
		_ = c.Send("AUTH", *password) // A failure shows again at the first command.
	}
	return c, nil
}

// Send sends a command.
func (c *Client) Send(args ...string) error {
	_, err := c.Write(resp.AppendCommand(nil, args...))
	return err
}

// Receive reads a reply. An error is the connection's, never the server's.
func (c *Client) Receive() (resp.Reply, error) {
	_ = c.SetDeadline(time.Now().Add(c.Timeout)) // it never fails
	if c.signingIn {
		c.signingIn = false
		if reply, err := resp.ReadReply(c.in); err != nil {
			return reply, err
		}
	}
	return resp.ReadReply(c.in)
}

// Do is Send and Receive.
func (c *Client) Do(args ...string) (resp.Reply, error) {
	if err := c.Send(args...); err != nil {
		return resp.Reply{}, err
	}
	return c.Receive()
}

// Do runs one command on a new connection. An error reply is an error too.
func (m *Machine) Do(args ...string) (resp.Reply, error) {
	c, err := m.world.Dial(m.Address)
	if err != nil {
		return resp.Reply{}, err
	}
	defer c.Close()
	reply, err := c.Do(args...)
	if err == nil {
		err = reply.Err()
	}
	return reply, err
}

// Must is Do that must succeed.
func (m *Machine) Must(args ...string) resp.Reply {
	m.world.t.Helper()
	reply, err := m.Do(args...)
	if err != nil {
		m.world.t.Fatalf("%s on %s: %v", args[0], m.Address, err)
	}
	return reply
}
