package bench

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
)

// A pacer adds entries at Params.Rate without waiting for replies. A server that stalls therefore
// delays every entry that falls due meanwhile, as it would with real producers.
type pacer struct {
	*client
	command  string
	template template
	followed bool // a follower takes the times

	inFlight int
	sentAt   []time.Duration // of the entries not yet timed, oldest first
	done     bool
}

// pace is the role of the one paced client. If it is followed, the time to the follower is measured
// instead of the time to the reply.
func pace(command string, followed bool) role {
	return role{clients: alone, cast: func(c *client) actor {
		c.load.pacer = &pacer{client: c, command: command, template: c.compile(command), followed: followed}
		c.load.busy++
		return c.load.pacer
	}}
}

// interval is how often tick should be called.
func (p *pacer) interval() time.Duration {
	const shortest = 50 * time.Microsecond
	return max(time.Second/time.Duration(p.load.Rate), shortest)
}

func (*pacer) start() {}

// tick queues the entries that have fallen due.
func (p *pacer) tick() error {
	l := p.load
	l.readClock()
	defer p.wrap(len(p.out))
	for due := int64(min(l.now, l.Duration).Seconds() * float64(l.Rate)); l.sent < due; l.sent++ {
		if int64(p.inFlight)*int64(len(p.template.encoded)) > maxBytesInFlight {
			return fmt.Errorf("the server can't keep up: %d entries are unanswered", p.inFlight)
		}
		p.send(&p.template)
		p.sentAt = append(p.sentAt, l.now)
		p.inFlight++
	}
	if l.timeIsUp() && p.inFlight == 0 && !p.done {
		p.done = true
		l.busy--
	}
	return nil
}

func (p *pacer) handle(r *reply) error {
	if p.inFlight == 0 {
		return errUnasked
	}
	if !entryID(r, nil) {
		return wrongReply(p.command, r)
	}
	p.inFlight--
	if p.followed {
		p.load.owed++
		return nil
	}
	return p.arrived(1)
}

// arrived times the n oldest entries.
func (p *pacer) arrived(n int) error {
	if n > len(p.sentAt) {
		return errors.New("more entries arrived than were sent")
	}
	for _, sentAt := range p.sentAt[:n] {
		p.load.latency.record(p.load.now - sentAt)
	}
	p.load.operations += int64(n)
	if n == len(p.sentAt) {
		p.sentAt = p.sentAt[:0] // keeps the space
	} else {
		p.sentAt = p.sentAt[n:]
	}
	return nil
}

// A follower waits in XREAD for the pacer's entries. They come in the order in which they were sent.
type follower struct {
	*client
	command cursorCommand
}

func follow(command string) role {
	return role{clients: alone, cast: func(c *client) actor {
		f := &follower{client: c, command: c.cursorCommand(command)}
		f.command.moveTo(firstID, nil)
		c.skimmer.pickDepth = readIDs(c.load.resp3)
		return f
	}}
}

func (f *follower) start() { f.out = resp.AppendCommand(f.out, f.command.args...) }

func (f *follower) handle(r *reply) error {
	if r.picked == 0 {
		return wrongReply("XREAD", r)
	}
	f.load.owed -= int64(r.picked)
	f.command.moveTo("", r.last)
	f.start()
	return f.load.pacer.arrived(r.picked)
}
