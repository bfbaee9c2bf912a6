package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/wire"
)

// Templates of commands. A ? stands for a key's number, and words in angle
// brackets for values.
const (
	streamWrites = `
XADD stream? * job <value>
XADD stream? * job <value> <name> <value>
XADD stream? MAXLEN 12 * job <value>
XREADGROUP GROUP workers <name> COUNT 3 STREAMS stream? >
XAUTOCLAIM stream? workers <name> 0 0 COUNT 2
EVAL <ackOldest> 1 stream?
EVAL <deleteOldest> 2 stream? list?`
	otherWrites = `
XGROUP CREATE stream? workers 0 MKSTREAM
XGROUP DELCONSUMER stream? workers <name>
XTRIM stream? MAXLEN 8
COPY stream0 stream1 REPLACE
COPY stream? stream? DB 1 REPLACE
RENAME stream1 stream0
SET string? <value>
APPEND string? <value>
PEXPIRE string? <century>
RPUSH list? <value> <value>
LMOVE list? list? LEFT RIGHT
LPOP list?
HSET hash? <name> <value> <value> <name>
HDEL hash? <name>
SADD set? <name> <value>
SREM set? <name>
ZADD zset? <number> <name> <number> <value>
ZPOPMIN zset?
MOVE zset? 1
DEL list? hash?
EVAL <writeThenFail> 2 string? set?`
)

// expectedErrors matches the errors that random commands may earn.
const expectedErrors = `^(NOGROUP|BUSYGROUP|ERR no such key|ERR The XGROUP subcommand requires the key|ERR source and destination|ERR on purpose)`

// lastValue is written by the last step alone.
const lastValue = "the end"

// A step is one atomic change: a command, a script or a transaction.
type step struct {
	commands   [][]string
	clockShift time.Duration // before it is sent
	saves      bool          // its reply says that all earlier steps are on disk
	reply      string        // the last one, from a server without faults
}

// A workload is a series of steps, and the data before and after each.
type workload struct {
	steps []step
	dumps []dump // dumps[n] follows n steps
}

type generator struct{ *rand.Rand }

func (g generator) command(templates string) []string {
	lines := strings.Split(strings.TrimSpace(templates), "\n")
	args := strings.Fields(lines[g.IntN(len(lines))])
	for i, arg := range args {
		args[i] = g.word(arg)
	}
	return args
}

func (g generator) word(template string) string {
	switch template {
	case "<name>":
		return string(rune('a' + g.IntN(4)))
	case "<number>":
		return strconv.Itoa(g.IntN(100))
	case "<century>":
		return strconv.FormatInt((100 * 365 * 24 * time.Hour).Milliseconds(), 10)
	case "<value>":
		return g.text(g.IntN([]int{20, 20, 600, 3000}[g.IntN(4)]))
	case "<ackOldest>":
		return `local p = redis.pcall('XPENDING', KEYS[1], 'workers', '-', '+', 1)[1]
			return p and redis.call('XACK', KEYS[1], 'workers', p[1])`
	case "<deleteOldest>":
		return `local e = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1]
			return e and redis.call('XDEL', KEYS[1], e[1]) + redis.call('RPUSH', KEYS[2], e[1])`
	case "<writeThenFail>":
		return `redis.call('SADD', KEYS[2], redis.call('APPEND', KEYS[1], 'x')) return redis.error_reply('ERR on purpose')`
	}
	return strings.Replace(template, "?", strconv.Itoa(g.IntN(keysPerType)), 1)
}

// text is random, so that it stays long when compressed.
func (g generator) text(length int) string {
	value := make([]byte, length)
	for i := range value {
		value[i] = byte('0' + g.IntN(43))
	}
	return string(value)
}

func saveStep() step { return step{commands: [][]string{{"SAVE"}}, saves: true} }

func (g generator) write() []string {
	return g.command([]string{streamWrites, otherWrites}[g.IntN(2)])
}

func (g generator) step() step {
	s := step{clockShift: time.Duration(g.IntN(300)) * time.Millisecond}
	if g.IntN(25) == 0 {
		s.clockShift = time.Duration(g.IntN(2000)-1000) * time.Hour
	}
	switch n := g.IntN(30); {
	case n == 0:
		return saveStep()
	case n < 12:
		s.commands = [][]string{{"MULTI"}}
		for range 2 + g.IntN(8) {
			s.commands = append(s.commands, g.write())
		}
		s.commands = append(s.commands, []string{"EXEC"})
	default:
		s.commands = [][]string{g.write()}
	}
	return s
}

// newWorkload makes steps from a seed, and learns their results from a server
// that meets no fault.
func newWorkload(t *testing.T, seed uint64, length int) *workload {
	t.Helper()
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	w := &workload{}
	for i := range keysPerType {
		w.steps = append(w.steps, step{commands: [][]string{{"XGROUP", "CREATE", fmt.Sprint("stream", i), "workers", "0", "MKSTREAM"}}})
	}
	for i := range length {
		w.steps = append(w.steps, g.step())
		if i == length/2 { // whatever the seed, a blob file is written and stays
			w.steps = append(w.steps, step{commands: [][]string{{"XADD", "archive", "*", "job", g.text(8000)}}}, saveStep())
		}
	}
	// The last commit is then the last step's, whatever the others did.
	w.steps = append(w.steps, step{commands: [][]string{{"APPEND", "string0", lastValue}}})

	r := mustStart(t, faultfs.New(), syncAlways)
	expected := regexp.MustCompile(expectedErrors)
	for i := 0; ; i++ {
		data, err := r.dump()
		must.Succeed(t, err)
		w.dumps = append(w.dumps, data)
		if i == len(w.steps) {
			return w
		}
		reply, err := r.take(w.steps[i])
		must.Succeed(t, err)
		for _, part := range append(reply.Elements, reply) {
			if part.Err() != nil && !expected.MatchString(part.Text) {
				t.Fatalf("step %d, %.200q: %s", i, w.steps[i].commands, part.Text)
			}
		}
		w.steps[i].reply = wire.Format(reply)
	}
}

// take runs a step, and returns its last reply, or else its first refusal.
func (r *running) take(s step) (resp.Reply, error) {
	r.clock.move(s.clockShift)
	replies, err := r.pipeline(s.commands)
	if err != nil {
		return resp.Reply{}, err
	}
	if i := slices.IndexFunc(replies, func(r resp.Reply) bool { return r.Err() != nil }); i >= 0 {
		return replies[i], nil
	}
	return replies[len(replies)-1], nil
}

// A tally counts steps.
type tally struct {
	saved     int // known to be on disk in any sync mode
	confirmed int
	sent      int
}

// progress is a tally that other goroutines can watch.
type progress struct {
	mu    sync.Mutex
	tally tally
}

func (p *progress) now() tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tally
}

func (p *progress) set(t tally) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tally = t
}

// A refusal is a reply other than the one that a healthy server gave.
type refusal struct {
	resp.Reply
	want string
}

func (r refusal) Error() string {
	return fmt.Sprintf("got %.200s, want %.200s", wire.Format(r.Reply), r.want)
}

// play sends the steps, until one fails.
func (w *workload) play(r *running, p *progress) error {
	for t := p.now(); t.confirmed < len(w.steps); p.set(t) {
		s := w.steps[t.confirmed]
		t.sent = t.confirmed + 1
		p.set(t)
		reply, err := r.take(s)
		if err == nil && wire.Format(reply) != s.reply {
			err = refusal{reply, s.reply}
		}
		if err != nil {
			return fmt.Errorf("step %d: %w", t.confirmed, err)
		}
		t.confirmed++
		if s.saves {
			t.saved = t.confirmed
		}
	}
	return nil
}

var errLost = errors.New("confirmed writes were lost")

// check fails unless data is exactly what some number of whole steps, from
// fewest to most, leave behind.
func (w *workload) check(data dump, fewest, most int) error {
	if slices.Contains(w.dumps[fewest:most+1], data) {
		return nil
	}
	if n := slices.Index(w.dumps, data); n >= 0 && n < fewest {
		return fmt.Errorf("%w: the data is that of %d steps, not of %d to %d", errLost, n, fewest, most)
	}
	return fmt.Errorf("the data is not that of %d to %d steps: %s", fewest, most, firstDifference(data, w.dumps[fewest]))
}

// checkDisk is check for what a server recovers from the disk.
func (w *workload) checkDisk(disk *faultfs.Disk, fewest, most int) error {
	data, err := recoverFrom(disk)
	if err != nil {
		return err
	}
	return w.check(data, fewest, most)
}
