package differential

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// A side is one of the two servers.
type side struct {
	*servers.Process
	observer   *wire.Conn
	observedDB int
}

// A session is a connection to each server, both in the same state.
type session struct {
	name            string
	redis, millrace *wire.Conn

	db      int
	inMulti bool
	queued  [][]string
	parked  []string // the command that it is blocked in
}

// A pair sends commands to both servers, and ends the test at the first difference.
type pair struct {
	t               *testing.T
	redis, millrace side
	sessions        []*session
	rules           ruleBook
	transcript      transcript
}

func (p *pair) connect() {
	for _, s := range p.sessions {
		p.check(errors.Join(s.redis.Close(), s.millrace.Close()))
	}
	p.sessions = nil
	for _, server := range []*side{&p.redis, &p.millrace} {
		server.observer, server.observedDB = wire.Connect(p.t, server.Addr()), 0
	}
	for i, name := range []string{"a", "b", "c", "d"} {
		s := &session{name: name, redis: wire.Connect(p.t, p.redis.Addr()), millrace: wire.Connect(p.t, p.millrace.Addr())}
		p.sessions = append(p.sessions, s)
		if i%2 == 1 {
			p.run(s, []string{"HELLO", "3"}, false)
		}
	}
}

func (p *pair) ask(server *side, db int, args ...string) resp.Reply {
	if db != server.observedDB {
		server.observedDB = db
		p.ask(server, db, "SELECT", strconv.Itoa(db))
	}
	reply, err := server.observer.Do(args...)
	p.check(err)
	return reply
}

func (p *pair) newExchange(db int, args []string) *exchange {
	return &exchange{
		args:        args,
		askRedis:    func(args ...string) resp.Reply { return p.ask(&p.redis, db, args...) },
		askMillrace: func(args ...string) resp.Reply { return p.ask(&p.millrace, db, args...) },
	}
}

// run sends one command to both servers, and compares all that comes of it.
func (p *pair) run(s *session, args []string, parks bool) {
	p.transcript.command(s.name, args)
	r := p.rules.find(args)
	if r.follows(args) {
		p.lead(s, args, r)
	} else {
		p.runBoth(s, args, parks)
	}
	if has(args[:1], "MULTI", "EXEC", "DISCARD", "RESET", "SELECT") {
		p.refresh(s)
	}
	if woke := p.collectWoken(); woke || r.stamps {
		time.Sleep(time.Until(time.Now().Truncate(time.Millisecond).Add(time.Millisecond)))
	}
}

func (p *pair) runBoth(s *session, args []string, parks bool) {
	p.check(errors.Join(s.redis.Send(args...), s.millrace.Send(args...)))
	redisBlocked, millraceBlocked := p.blocked(&p.redis, s.redis), p.blocked(&p.millrace, s.millrace)
	if parks && redisBlocked && millraceBlocked {
		s.parked = args
		p.transcript.parked(s.name)
		return
	}
	if redisBlocked {
		p.unblock(&p.redis, s.redis)
	}
	if millraceBlocked {
		p.unblock(&p.millrace, s.millrace)
	}
	if redisBlocked {
		p.transcript.parked(s.name)
		p.transcript.unblocked(s.name)
	}
	p.compareReplies(s, args)
	if parks && redisBlocked != millraceBlocked {
		p.check(errors.New("only one server blocked"))
	}
}

// lead lets Millrace make its choice, and has Redis follow.
func (p *pair) lead(s *session, args []string, r rule) {
	x := p.newExchange(s.db, args)
	p.check(s.millrace.Send(args...))
	x.millrace = p.receive(s.millrace)
	if x.millrace.Err() == nil {
		var err error
		if args, err = r.follow(x); err != nil {
			p.check(fmt.Errorf("%w\nMillrace: %s", err, wire.Format(x.millrace)))
		}
		p.transcript.add("# Redis followed with " + wire.Join(args))
	}
	p.check(s.redis.Send(args...))
	x.redis = p.receive(s.redis)
	p.verify(x, r.compare)
}

func (p *pair) compareReplies(s *session, args []string) {
	x := p.newExchange(s.db, args)
	x.redis, x.millrace = p.receive(s.redis), p.receive(s.millrace)
	switch {
	case s.inMulti && x.redis.Kind == '+' && x.redis.Text == "QUEUED":
		s.queued = append(s.queued, args)
		p.verify(x, identical)
	case has(args[:1], "EXEC") && len(s.queued) > 0 && len(x.redis.Elements) == len(s.queued) &&
		len(x.millrace.Elements) == len(s.queued):
		for i, queued := range s.queued {
			part := p.newExchange(s.db, queued)
			part.redis, part.millrace = x.redis.Elements[i], x.millrace.Elements[i]
			p.verify(part, p.rules.find(queued).compare)
		}
	default:
		p.verify(x, p.rules.find(args).compare)
	}
}

// refresh learns from Redis what a command did to the connection.
func (p *pair) refresh(s *session) {
	info := p.describe(&p.redis, s.redis)
	s.db, s.inMulti = int(wire.Int(info["db"])), strings.Contains(info["flags"], "x")
	if !s.inMulti {
		s.queued = nil
	}
}

// collectWoken compares the replies of the clients that the last command woke. The others must still wait on both servers.
func (p *pair) collectWoken() (woke bool) {
	for _, s := range p.sessions {
		if s.parked == nil {
			continue
		}
		redisWaits, millraceWaits := p.describe(&p.redis, s.redis).Blocked(), p.describe(&p.millrace, s.millrace).Blocked()
		switch {
		case redisWaits && millraceWaits:
			continue
		case redisWaits:
			p.check(fmt.Errorf("only Millrace woke %s, with %s", s.name, wire.Format(p.receive(s.millrace))))
		case millraceWaits && !s.millrace.Readable(clockSlackMs*time.Millisecond/10):
			p.check(fmt.Errorf("only Redis woke %s, with %s", s.name, wire.Format(p.receive(s.redis))))
		}
		p.transcript.add(s.name + "<")
		p.compareReplies(s, s.parked)
		s.parked, woke = nil, true
	}
	return woke
}

func (p *pair) release(s *session) {
	p.transcript.unblocked(s.name)
	p.unblock(&p.redis, s.redis)
	p.unblock(&p.millrace, s.millrace)
	p.compareReplies(s, s.parked)
	s.parked = nil
}

func (p *pair) blocked(server *side, conn *wire.Conn) bool {
	blocked, err := server.observer.AwaitBlocked(conn)
	p.check(err)
	return blocked
}

func (p *pair) unblock(server *side, conn *wire.Conn) {
	p.ask(server, server.observedDB, "CLIENT", "UNBLOCK", p.describe(server, conn)["id"])
}

func (p *pair) describe(server *side, conn *wire.Conn) wire.ClientInfo {
	info, err := server.observer.Describe(conn)
	p.check(err)
	return info
}

func (p *pair) receive(conn *wire.Conn) resp.Reply {
	reply, err := conn.Receive()
	p.check(err)
	return reply
}

func (p *pair) verify(x *exchange, compare func(*exchange) error) {
	if err := judge(x, compare); err != nil {
		p.check(fmt.Errorf("%w\ncommand:  %.500s\n%s", err, wire.Join(x.args), contrast(x.redis, x.millrace)))
	}
}

// check ends the test if there is an error.
func (p *pair) check(err error) {
	if err == nil {
		return
	}
	if wire.IsClosed(err) {
		p.millrace.Kill() // so that all of a panic's output has arrived
		err = fmt.Errorf("%w; Millrace's log:\n%.4000s", err, p.millrace.Log())
	}
	p.t.Fatalf("%v\n\n%s", err, p.transcript.report())
}
