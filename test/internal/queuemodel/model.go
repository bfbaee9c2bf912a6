// Package queuemodel checks policies, retention and schedules against a plain
// model, through commands, while a test breaks the server in its own way.
//
// Each reply must be what the model allows at that time, so no entry comes back
// early, out of its key's order or beyond the rate, or is skipped.
// At the end every entry has been acknowledged or
// dead-lettered exactly once by each group, and once more for each redrive.
package queuemodel

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/wire"
)

// A Conn is a client's connection.
type Conn interface {
	Send(args ...string) error
	Do(args ...string) (resp.Reply, error)
}

// A Subject is a server, or a group of them, whose time of day stands still.
type Subject interface {
	// Conn returns a connection to the server that leads now.
	Conn() Conn
	// Now returns the time of day.
	Now() time.Time
	// Pass moves the time of day forward.
	Pass(time.Duration)
	// Break crashes the leader or replaces it, and returns once one serves.
	Break()
}

const (
	key         = "jobs"
	maxLen      = 30
	consumerTTL = 900
)

// A delivery is a pending entry. One without an owner is due at once.
type delivery struct {
	owner     string
	at, count int64
}

type consumer struct {
	heardAt   int64
	mayBeGone bool // it was silent for long enough, just before a break
}

type group struct {
	name                            string
	ackWait, maxDeliver, maxPending int64
	factor                          float64
	maxWait                         int64

	perKey, rate int // 0 without ORDERBY, and without RATE
	deliveredAt  []int64

	taken     map[string]bool // by ID
	pending   map[string]*delivery
	consumers map[string]*consumer
	dead      map[string]int64 // deliveries, by ID
	ends      map[string]int   // acknowledgements and dead letters, less redrives, by ID
	totals    map[string]int
}

func (g *group) deadKey() string { return key + ":" + g.name + ":dead" }

func (g *group) isDue(d *delivery, now int64) bool {
	wait := min(float64(g.ackWait)*math.Pow(g.factor, float64(d.count-1)), float64(g.maxWait))
	return d.owner == "" || float64(now-d.at) >= wait
}

func (g *group) end(id, counter string) {
	delete(g.pending, id)
	g.ends[id]++
	g.totals[counter]++
}

type scheduled struct {
	token, job string
	due        int64
}

type model struct {
	t       *testing.T
	random  *rand.Rand
	subject Subject

	entries   []string          // IDs, in order
	jobs      map[string]string // by ID
	scheduled []scheduled       // in the order of adding
	groups    []*group
	serial    int
}

// Run takes the subject, which must be empty, through random steps.
func Run(t *testing.T, subject Subject, seed uint64, steps int) {
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 7)), subject: subject, jobs: map[string]string{}}
	m.addGroup(&group{name: "patient", ackWait: 100, factor: 2, maxWait: 350, maxDeliver: 4, maxPending: 25})
	m.addGroup(&group{name: "strict", ackWait: 1200, factor: 1, maxWait: 1200, maxDeliver: 2, maxPending: 1000})
	m.addGroup(&group{name: "ordered", ackWait: 300, factor: 1, maxWait: 300, maxDeliver: 3, maxPending: 1000, perKey: 1, rate: 6})
	m.do("XCFGSET", key, "MAXLEN", maxLen)
	for range steps {
		m.step()
		m.settle()
	}
	m.drain()
}

func (m *model) addGroup(g *group) {
	g.pending, g.consumers, g.dead = map[string]*delivery{}, map[string]*consumer{}, map[string]int64{}
	g.ends, g.totals, g.taken = map[string]int{}, map[string]int{}, map[string]bool{}
	m.groups = append(m.groups, g)
	m.do("XGROUP", "CREATE", key, g.name, "$", "MKSTREAM")
	m.do("XGROUP", "CONFIG", key, g.name, "ACKWAIT", g.ackWait, "BACKOFF", g.factor, g.maxWait,
		"MAXDELIVER", g.maxDeliver, "MAXPENDING", g.maxPending, "CONSUMERTTL", consumerTTL, "RATE", g.rate, ratePeriod)
	if g.perKey > 0 {
		m.do("XGROUP", "CONFIG", key, g.name, "ORDERBY", "customer")
	}
}

func (m *model) now() int64 { return m.subject.Now().UnixMilli() }

func (m *model) do(words ...any) resp.Reply {
	m.t.Helper()
	args := make([]string, len(words))
	for i, word := range words {
		args[i] = fmt.Sprint(word)
	}
	reply, err := m.subject.Conn().Do(args...)
	if err := errors.Join(err, reply.Err()); err != nil {
		m.t.Fatalf("%s: %v", args, err)
	}
	return reply
}

func (m *model) expect(what string, got, want any) {
	m.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		m.t.Fatalf("at %d, %s:\n got %v\nwant %v", m.now(), what, got, want)
	}
}

// await polls for background work, until look returns two values that print alike.
func (m *model) await(what string, look func() (got, want any)) {
	m.t.Helper()
	var got, want any
	_ = wire.Poll(func() (bool, error) { // expect says more than a timeout would
		got, want = look()
		return fmt.Sprint(got) == fmt.Sprint(want), nil
	})
	m.expect(what, got, want)
}

func number(reply resp.Reply) int64 {
	n, _ := strconv.ParseInt(reply.Text, 10, 64) // a comparison shows any other text
	return n
}

func (m *model) totalOf(g *group, counter string) int {
	return int(number(*wire.Field(m.do("XGROUP", "CONFIG", key, g.name), counter)))
}
