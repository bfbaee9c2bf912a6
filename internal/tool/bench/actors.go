package bench

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
)

// An actor is the state machine of one client. Both methods may queue requests.
type actor interface {
	start()
	handle(*reply) error
}

// A role is the part that some of a workload's clients play.
type role struct {
	clients  func(Params) int // if nil, Params.Clients
	greeting string           // a command that is answered before the clock starts
	blocks   bool             // its first requests block, and reach the server before the clock starts
	cast     func(*client) actor
}

var errUnasked = errors.New("the server sent a reply to no request")

// A request is a command, and a test of its reply.
type request struct {
	command string
	expect  func(*reply, *Params) bool
}

func anything(*reply, *Params) bool        { return true }
func present(r *reply, _ *Params) bool     { return r.kind != '_' }
func status(r *reply, _ *Params) bool      { return r.kind == '+' }
func integer(r *reply, _ *Params) bool     { return r.kind == ':' }
func one(r *reply, _ *Params) bool         { return r.kind == ':' && r.n == 1 }
func entryID(r *reply, _ *Params) bool     { return r.kind == '$' && r.n >= int64(len("0-1")) }
func value(r *reply, p *Params) bool       { return r.kind == '$' && r.n == int64(p.Size) }
func page(r *reply, p *Params) bool        { return r.kind == '*' && r.n == int64(min(p.Count, p.Items-1)) }
func pair(r *reply, _ *Params) bool        { return r.kind == '*' && r.n == 2 }
func single(r *reply, _ *Params) bool      { return r.kind == '*' && r.n == 1 }
func allFields(r *reply, _ *Params) bool   { return (r.kind == '*' || r.kind == '%') && r.n == 8 }
func withinCount(r *reply, p *Params) bool { return r.kind == '*' && r.n <= int64(p.Count) }
func reachedAll(r *reply, p *Params) bool  { return r.kind == ':' && r.n == int64(p.Clients) }

// A sender sends its requests in rotation, a pipeline at a time, and times each reply.
type sender struct {
	*client
	requests  []request
	templates []template
	receivers int64 // of each message; if there are none, the commands themselves are the operations

	next, awaited int // indexes of requests
	inFlight      int
	sentAt        time.Duration
}

// send is the role of clients whose every command is an operation.
func send(requests ...request) role {
	return role{cast: func(c *client) actor { return newSender(c, requests, 0) }}
}

// sendPerItem is like send, but its clients stop once they have sent a command for each item.
func sendPerItem(r request) role {
	return role{cast: func(c *client) actor {
		c.load.quota = int64(c.load.Items)
		return newSender(c, []request{r}, 0)
	}}
}

// produce is the role of clients whose every command gives one consumer a message.
func produce(r request) role {
	return role{cast: func(c *client) actor { return newSender(c, []request{r}, 1) }}
}

// publish is the role of clients whose every command gives each consumer a message.
func publish(command string) role {
	return role{cast: func(c *client) actor { return newSender(c, []request{{command, reachedAll}}, c.load.Clients) }}
}

func newSender(c *client, requests []request, receivers int) *sender {
	s := &sender{client: c, requests: requests, receivers: int64(receivers)}
	for _, r := range requests {
		s.templates = append(s.templates, c.compile(r.command))
	}
	c.load.busy++
	return s
}

func (s *sender) start() {
	l := s.load
	if l.timeIsUp() || l.sent == l.quota {
		l.busy--
		return
	}
	s.inFlight = int(min(int64(l.Pipeline), l.quota-l.sent))
	for range s.inFlight {
		s.send(&s.templates[s.next])
		s.next = s.after(s.next)
	}
	s.confirm()
	l.sent += int64(s.inFlight)
	s.sentAt = l.now
}

func (s *sender) after(i int) int {
	if i+1 == len(s.requests) {
		return 0
	}
	return i + 1
}

func (s *sender) handle(r *reply) error {
	l := s.load
	if s.inFlight == 0 {
		return s.confirmed(r, s)
	}
	if request := &s.requests[s.awaited]; !request.expect(r, &l.Params) {
		return wrongReply(request.command, r)
	}
	s.awaited = s.after(s.awaited)
	l.latency.record(l.now - s.sentAt)
	l.owed += s.receivers
	if s.receivers == 0 {
		l.operations++
	}
	s.inFlight--
	if s.inFlight == 0 && !s.confirming {
		s.start()
	}
	return nil
}

// confirm follows a batch of writes with WAITAOF, if the target asks for that.
func (c *client) confirm() {
	c.out, c.confirming = append(c.out, c.load.waitAOF...), len(c.load.waitAOF) > 0
}

// confirmed takes the reply to WAITAOF, and starts the next round.
func (c *client) confirmed(r *reply, next actor) error {
	switch {
	case !c.confirming:
		return errUnasked
	case !pair(r, nil):
		return wrongReply("WAITAOF", r)
	}
	c.confirming = false
	next.start()
	return nil
}

func wrongReply(command string, r *reply) error {
	return fmt.Errorf("unexpected reply %v to %s", r, command)
}

// A job says how a worker takes messages and acknowledges them.
type job struct {
	take string
	// What was taken is added to each of these as arguments, and must all be counted or listed in its reply.
	// The word {taken} stands for their number.
	acknowledge []string
	depth       func(resp3 bool) int
}

// Where the strings that name messages lie in replies.
func wholeReply(bool) int { return 0 }
func readIDs(resp3 bool) int {
	if resp3 {
		return 3
	}
	return 4
}

// A worker takes messages in one round trip and acknowledges them in the next.
type worker struct {
	*client
	job
	takeTemplate template
	ackWords     [][]string
	draining     bool // it has no producers: it stops at an empty reply, and times its own rounds

	taken    int
	answered int // of the commands that acknowledge
	askedAt  time.Duration
}

// consume is the role of workers that wait for what producers send.
func consume(j job) role {
	return role{cast: func(c *client) actor { return newWorker(c, j) }}
}

// drain is the role of workers that empty a backlog.
func drain(j job) role {
	return role{cast: func(c *client) actor {
		w := newWorker(c, j)
		w.draining = true
		c.load.busy++
		return w
	}}
}

func newWorker(c *client, j job) *worker {
	c.skimmer.pickDepth = j.depth(c.load.resp3)
	w := &worker{client: c, job: j, takeTemplate: c.compile(j.take)}
	for _, command := range j.acknowledge {
		w.ackWords = append(w.ackWords, c.words(command))
	}
	return w
}

func (w *worker) start() {
	if w.draining && w.load.timeIsUp() {
		w.load.busy--
		return
	}
	w.send(&w.takeTemplate)
	w.askedAt = w.load.now
}

func (w *worker) handle(r *reply) error {
	switch {
	case w.taken > 0:
		return w.acknowledged(r)
	case w.confirming:
		return w.confirmed(r, w)
	case r.kind == '_' && w.draining:
		w.load.busy--
	case r.picked == 0 || r.picked > max(w.load.Count, 1):
		return fmt.Errorf("%d messages in the reply to %s", r.picked, w.take)
	default:
		w.taken = r.picked
		for _, words := range w.ackWords {
			w.sendWithPicks(words, r)
		}
		w.confirm()
	}
	return nil
}

func (w *worker) sendWithPicks(words []string, r *reply) {
	w.out = resp.AppendHeader(w.out, '*', len(words)+r.picked)
	for _, word := range words {
		if word == "{taken}" {
			word = strconv.Itoa(r.picked)
		}
		w.out = resp.AppendBulk(w.out, word)
	}
	w.out = append(w.out, r.picks...)
}

func (w *worker) acknowledged(r *reply) error {
	l := w.load
	if r.kind != ':' && r.kind != '*' || r.n != int64(w.taken) {
		return fmt.Errorf("%w with %d messages", wrongReply(w.acknowledge[w.answered], r), w.taken)
	}
	w.answered = (w.answered + 1) % len(w.acknowledge)
	if w.answered > 0 {
		return nil
	}
	l.operations += r.n
	if w.draining {
		l.latency.record(l.now - w.askedAt)
	} else {
		l.owed -= r.n
	}
	w.taken = 0
	if !w.confirming {
		w.start()
	}
	return nil
}

// A subscriber counts the messages that are pushed to it.
type subscriber struct{ *client }

func subscribe(command string) role {
	return role{greeting: command, cast: func(c *client) actor { return subscriber{c} }}
}

func (subscriber) start() {}

func (s subscriber) handle(r *reply) error {
	if r.kind != '*' && r.kind != '>' || r.n != 3 {
		return wrongReply("a subscriber", r)
	}
	s.load.operations++
	s.load.owed--
	return nil
}

// A cursorCommand is a command with the word {cursor} in it.
type cursorCommand struct {
	args   [][]byte
	cursor *[]byte
}

func (c *client) cursorCommand(command string) cursorCommand {
	words := c.words(command)
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	return cursorCommand{args, &args[slices.Index(words, "{cursor}")]}
}

func (c cursorCommand) moveTo(prefix string, id []byte) {
	*c.cursor = append(append((*c.cursor)[:0], prefix...), id...)
}

// A pager walks through Params.Items entries a page at a time, again and again.
type pager struct {
	*client
	command cursorCommand
	claims  bool   // it follows XAUTOCLAIM's cursor instead of XRANGE's last ID
	origin  string // where each walk begins

	seen    int
	askedAt time.Duration
}

// walk is the role of clients that page with XRANGE, XREVRANGE or XAUTOCLAIM.
func walk(command string) role {
	return role{cast: func(c *client) actor {
		p := &pager{client: c, command: c.cursorCommand(command), claims: strings.HasPrefix(command, "XAUTOCLAIM")}
		c.skimmer.pickDepth = 2
		if p.claims {
			c.skimmer.pickDepth = 3
		}
		p.origin = firstID
		if strings.HasPrefix(command, "XREVRANGE") {
			p.origin = "+"
		}
		p.command.moveTo(p.origin, nil)
		c.load.busy++
		return p
	}}
}

const firstID = "0-0"

func (p *pager) start() {
	if p.load.timeIsUp() {
		p.load.busy--
		return
	}
	p.out = resp.AppendCommand(p.out, p.command.args...)
	p.askedAt = p.load.now
}

func (p *pager) handle(r *reply) error {
	l := p.load
	if want := min(l.Count, l.Items-p.seen); r.picked != want {
		return fmt.Errorf("%s gave %d entries after the first %d, not %d", p.command.args[0], r.picked, p.seen, want)
	}
	l.operations += int64(r.picked)
	l.latency.record(l.now - p.askedAt)
	p.seen += r.picked
	switch {
	case p.seen == l.Items:
		p.seen = 0
		p.command.moveTo(p.origin, nil)
	case p.claims:
		p.command.moveTo("", r.cursor)
	default:
		p.command.moveTo("(", r.last)
	}
	p.start()
	return nil
}
