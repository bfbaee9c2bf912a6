package cluster

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

var (
	faultCount = flag.Int("faults", 2, "how many faults TestProcessFaults causes")
	faultSeed  = flag.Uint64("seed", 1, "chooses the order of the faults, once each has had a turn")
)

type fault struct {
	name  string
	cause func(*testing.T, *servers.Cluster)
}

func faults() []fault {
	restart := func(t *testing.T, cluster *servers.Cluster, p *servers.Process, end func()) {
		end()
		awaitWrite(t, cluster.Leader())
		p.Start()
	}
	return []fault{
		{"kill the leader", func(t *testing.T, cluster *servers.Cluster) { p := cluster.Leader(); restart(t, cluster, p, p.Kill) }},
		{"stop the leader", func(t *testing.T, cluster *servers.Cluster) { p := cluster.Leader(); restart(t, cluster, p, p.Stop) }},
		{"kill a follower", func(t *testing.T, cluster *servers.Cluster) {
			p := cluster.Followers()[0]
			restart(t, cluster, p, p.Kill)
		}},
		{"pause the leader", func(t *testing.T, cluster *servers.Cluster) {
			leader, follower := cluster.Leader(), cluster.Followers()[0]
			leader.Signal(syscall.SIGSTOP)
			awaitWrite(t, follower)
			leader.Signal(syscall.SIGCONT)
		}},
		{"kill all three", func(_ *testing.T, cluster *servers.Cluster) {
			for _, p := range cluster.Members {
				p.Signal(syscall.SIGKILL)
			}
			for _, p := range cluster.Members {
				p.Wait()
				p.Start()
			}
		}},
		{"wipe a follower", func(t *testing.T, cluster *servers.Cluster) {
			p := cluster.Followers()[0]
			restart(t, cluster, p, func() {
				p.Kill()
				if errors.Join(os.RemoveAll(p.Dir), os.Mkdir(p.Dir, 0o750)) != nil {
					t.Fatal("cannot empty", p.Dir)
				}
			})
			cluster.Leader()
			dial(t, p.Addr()).await("MILLRACE.GROUP VIEW", `[?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "members", [`+voter+", "+voter+", "+voter+"]]")
			awaitSameData(t, cluster, "GET probe")
		}},
		{"run a script for two seconds", func(t *testing.T, cluster *servers.Cluster) {
			const spin = "local stop = redis.call('TIME')[1] + 2; while tonumber(redis.call('TIME')[1]) < stop do end; return redis.call('INCR', 'spun')"
			_, _ = wire.Connect(t, cluster.Followers()[0].Addr()).Do("EVAL", spin, "0") // any outcome is allowed
		}},
	}
}

const voter = "[?, ?, ?, ?, ?, re`leader|follower`, ?, ?, ?, ?]"

func awaitWrite(t *testing.T, p *servers.Process) {
	t.Helper()
	err := wire.Poll(func() (bool, error) {
		conn := wire.Connect(t, p.Addr())
		defer conn.Close()
		reply, err := conn.Do("INCR", "probe")
		return err == nil && reply.Err() == nil, nil
	})
	if err != nil {
		t.Fatalf("%s takes no write: %v", p.Addr(), err)
	}
}

// awaitSameData waits until every member's own copy answers the reads as the leader does.
func awaitSameData(t *testing.T, cluster *servers.Cluster, reads ...string) {
	t.Helper()
	for _, read := range reads {
		want := wire.Format(cluster.Connect(cluster.Leader()).Must(t, strings.Fields(read)...))
		for _, p := range cluster.Followers() {
			c := dial(t, p.Addr()).say("READONLY", "+OK")
			if err := wire.Poll(func() (bool, error) { return wire.Format(c.Must(t, strings.Fields(read)...)) == want, nil }); err != nil {
				t.Fatalf("%s differs from the leader in %s", p.Addr(), read)
			}
		}
	}
}

// A history is what the clients saw.
type history struct {
	sync.Mutex
	began     time.Time
	register  []porcupine.Operation
	added     map[string]string // confirmed entries, by ID
	refused   map[string]bool   // entries, by value
	delivered map[string][]string
	acked     []string
}

// TestProcessFaults runs clients against all three servers while signals strike them.
func TestProcessFaults(t *testing.T) {
	t.Parallel()
	cluster := servers.StartCluster(t, "", "--checkpoint-size", "256kb")
	cluster.Connect(cluster.Leader()).Must(t, "XGROUP", "CREATE", "jobs", "workers", "0", "MKSTREAM")
	h := &history{began: time.Now(), added: map[string]string{}, refused: map[string]bool{}, delivered: map[string][]string{}}
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for i := range 2 * len(cluster.Members) {
		c := &worker{history: h, t: t, id: i, address: cluster.Members[i/2].Addr()}
		clients.Go(func() { c.work(ctx) })
	}

	all, random := faults(), rand.New(rand.NewPCG(*faultSeed, 0))
	for i := range *faultCount {
		if i%len(all) == 0 && i > 0 { // the first round begins with the quick and common ones
			random.Shuffle(len(all), func(a, b int) { all[a], all[b] = all[b], all[a] })
		}
		h.awaitProgress(t)
		t.Log(all[i%len(all)].name)
		all[i%len(all)].cause(t, cluster)
	}
	h.awaitProgress(t)
	stop()
	clients.Wait()
	awaitWrite(t, cluster.Leader())
	h.check(t, cluster.Connect(cluster.Leader()))
	awaitSameData(t, cluster, "XRANGE jobs - +", "XPENDING jobs workers", "XINFO GROUPS jobs", "MGET probe spun")
}

func (h *history) awaitProgress(t *testing.T) {
	count := func() int {
		h.Lock()
		defer h.Unlock()
		return len(h.acked)
	}
	goal := count() + 100
	if err := wire.Poll(func() (bool, error) { return count() >= goal, nil }); err != nil {
		t.Fatalf("the clients make no progress: %v", err)
	}
}

type worker struct {
	*history
	t       *testing.T
	id      int
	address string
	conn    *wire.Conn
}

type outcome int

const (
	confirmed outcome = iota
	refused           // it had no effect
	unknown
)

func (w *worker) do(args ...string) (resp.Reply, outcome) {
	var err error
	if w.conn == nil {
		w.conn, err = wire.Dial(w.address)
		if err != nil {
			time.Sleep(10 * time.Millisecond) // its server is down, and nothing announces its return
			return resp.Reply{}, refused
		}
	}
	reply, err := w.conn.Do(args...)
	switch {
	case err != nil:
		if errors.Is(err, os.ErrDeadlineExceeded) {
			w.t.Errorf("%s left %v unanswered", w.address, args)
		}
		_, w.conn = w.conn.Close(), nil
		return reply, unknown
	case reply.Err() == nil:
		return reply, confirmed
	case !strings.HasPrefix(reply.Text, "NOLEADER") && !strings.HasPrefix(reply.Text, "BUSY"):
		w.t.Errorf("%s answered %v with %s", w.address, args, reply.Text)
	}
	return reply, refused
}

func (w *worker) note(change func()) {
	w.Lock()
	defer w.Unlock()
	change()
}

func (w *worker) work(ctx context.Context) {
	for n := 0; ctx.Err() == nil; n++ {
		value := fmt.Sprintf("%d/%d", w.id, n)
		w.useRegister(value)
		w.useRegister("")
		if reply, result := w.do("XADD", "jobs", "*", "job", value); result == confirmed {
			w.note(func() { w.added[reply.Text] = value })
		} else if result == refused {
			w.note(func() { w.refused[value] = true })
		}
		reply, result := w.do("XREADGROUP", "GROUP", "workers", strconv.Itoa(w.id), "COUNT", "1", "BLOCK", "10", "STREAMS", "jobs", ">")
		if result != confirmed || reply.Null {
			continue
		}
		id, job := entryOf(reply.Elements[0].Elements[1].Elements[0])
		w.note(func() { w.delivered[id] = append(w.delivered[id], job) })
		if _, result := w.do("XACK", "jobs", "workers", id); result == confirmed {
			w.note(func() { w.acked = append(w.acked, id) })
		}
	}
	if w.conn != nil {
		_ = w.conn.Close()
	}
}

func entryOf(entry resp.Reply) (id, job string) {
	return entry.Elements[0].Text, entry.Elements[1].Elements[1].Text
}

// An access writes a value to a register, or with "" reads it.
type access struct{ key, value string }

// useRegister takes a new register every so often, which keeps the check quick.
func (w *worker) useRegister(value string) {
	call := time.Since(w.began)
	in := access{"register:" + call.Truncate(200*time.Millisecond).String(), value}
	args := []string{"SET", in.key, value}
	if value == "" {
		args = []string{"GET", in.key}
	}
	reply, result := w.do(args...)
	op := porcupine.Operation{ClientId: w.id, Input: in, Call: int64(call), Output: reply.Text, Return: int64(time.Since(w.began))}
	if result == unknown {
		op.Return = math.MaxInt64
	}
	if result == confirmed || result == unknown && value != "" {
		w.note(func() { w.register = append(w.register, op) })
	}
}

func registerModel() porcupine.Model {
	return porcupine.Model{
		Partition: func(all []porcupine.Operation) [][]porcupine.Operation {
			byKey := map[string][]porcupine.Operation{}
			for _, op := range all {
				byKey[op.Input.(access).key] = append(byKey[op.Input.(access).key], op)
			}
			return slices.Collect(maps.Values(byKey))
		},
		Init: func() any { return "" },
		Step: func(state, input, output any) (bool, any) {
			if value := input.(access).value; value != "" {
				return true, value
			}
			return state == output, state
		},
	}
}

func (h *history) check(t *testing.T, leader *wire.Conn) {
	if result := porcupine.CheckOperationsTimeout(registerModel(), h.register, wire.Patience); result != porcupine.Ok {
		t.Errorf("reads and writes are not shown to be linearizable: %s", result)
	}
	stored, jobs, pending := map[string]string{}, map[string]bool{}, map[string]bool{}
	for _, entry := range leader.Must(t, "XRANGE", "jobs", "-", "+").Elements {
		id, job := entryOf(entry)
		if h.refused[job] || jobs[job] {
			t.Errorf("job %s was refused, or added twice", job)
		}
		stored[id], jobs[job] = job, true
	}
	for id, job := range h.added {
		if stored[id] != job {
			t.Errorf("the confirmed entry %s is lost", id)
		}
	}
	for id, times := range h.delivered {
		if len(times) != 1 || stored[id] != times[0] {
			t.Errorf("entry %s was delivered as %v, and is now %q", id, times, stored[id])
		}
	}
	for _, entry := range leader.Must(t, "XPENDING", "jobs", "workers", "-", "+", strconv.Itoa(len(stored))).Elements {
		pending[entry.Elements[0].Text] = true
	}
	for _, id := range h.acked {
		if pending[id] {
			t.Errorf("the acknowledgement of %s is lost", id)
		}
	}
	t.Logf("checked %d register operations, %d entries and %d acknowledgements", len(h.register), len(stored), len(h.acked))
}
