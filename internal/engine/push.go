package engine

import (
	"time"

	"github.com/millrace/millrace/internal/engine/pubsub"
	"github.com/millrace/millrace/internal/redis/resp"
)

const (
	// lagBytes is the backlog of pushes at which a client counts as lagging,
	// unless a quarter of the hard limit is less.
	lagBytes = 4 << 20
	// lagGrace is how long those who push to a lagging client wait for it to
	// read half of that. One that does not is given no second wait until it has.
	lagGrace = 250 * time.Millisecond
)

// pushes is a session's state for output that answers none of its requests.
type pushes struct {
	deferred resp.Writer // what came in the middle of its own reply
	backlog  int         // at least the pushed bytes that are unsent

	lagging    bool
	graceUntil time.Duration
	graceTimer timer
	overLimit  overLimit // of the pubsub class
	overNormal overLimit // of the class of its replies

	waitsFor *Session // a lagging client that this one has pushed to
}

// Subscribed reports whether the session has any channel or pattern.
func (s *Session) Subscribed() bool { return s.Subscriptions.Any() }

// SpeaksOnlyPubSub reports whether the client could not tell a reply from a message.
func (s *Session) SpeaksOnlyPubSub() bool { return s.Subscribed() && !s.Out.RESP3 }

// UsesRESP3 reports how a message for Push is to be encoded.
func (s *Session) UsesRESP3() bool { return s.Out.RESP3 }

// PushWriter returns where the running command writes a push of its own. CLIENT REPLY silences none.
func (s *Session) PushWriter() *resp.Writer {
	if s.Replies == ReplyOn {
		return &s.Out
	}
	s.pushes.deferred.RESP3 = s.Out.RESP3
	return &s.pushes.deferred
}

// Push sends an encoded message, which is held until the commit like a reply.
func (s *Session) Push(message []byte) {
	e, p := s.engine, &s.pushes
	if s.quitting {
		return
	}
	// The buffer's length bounds what is unsent, and is cheaper to ask for.
	p.backlog = min(p.backlog, len(s.Out.Buf)+len(p.deferred.Buf))
	if s == e.current || s.Busy() {
		p.deferred.Buf = append(p.deferred.Buf, message...)
	} else {
		s.writePushed(message)
	}
	s.conn.Wake()
	if cap(s.Out.Buf) != s.charged.out {
		s.accountPushes()
	}
	if p.lagging || p.overLimit.soft || p.backlog+len(message) >= e.pushWatermark() {
		s.limitBacklog(len(message))
	}
	p.backlog += len(message)
}

// accountPushes closes a receiver that there is no memory for. It cannot wait as a reply
// can, since one command may push to any number of them.
func (s *Session) accountPushes() {
	s.account()
	if e := s.engine; e.Overdrawn() && s.unsentBytes() > SmallBytes {
		e.NoteShortage("closing subscribers that have unread messages; raise memory-budget or the container's limit")
		s.dropForOutput()
	}
}

// sendDeferred releases the pushes that waited for the end of a reply.
func (s *Session) sendDeferred() {
	s.writePushed(s.pushes.deferred.Buf)
	s.pushes.deferred.Buf = pubsub.Emptied(s.pushes.deferred.Buf)
}

func (s *Session) writePushed(messages []byte) {
	s.Out.Buf = append(s.Out.Buf, messages...)
	if s.proxy != nil {
		s.proxy.Pushed()
	}
}

// pushWatermark returns the backlog from which a client is lagging. It is below
// both limits.
func (e *Engine) pushWatermark() int {
	limit, mark := &e.Config.ClientOutputBufferLimit.PubSub, lagBytes
	if limit.Hard > 0 {
		mark = min(mark, limit.Hard/4)
	}
	if limit.Soft > 0 {
		mark = min(mark, limit.Soft)
	}
	return mark
}

func (s *Session) unsentBytes() int { return s.conn.Info().OutputBytes + len(s.pushes.deferred.Buf) }

// limitBacklog slows the sender of the bytes just added, or drops the receiver.
func (s *Session) limitBacklog(added int) {
	e, p := s.engine, &s.pushes
	p.backlog = min(p.backlog, s.unsentBytes()-added)
	limit, mark, backlog := e.Config.ClientOutputBufferLimit.PubSub, e.pushWatermark(), p.backlog+added

	if p.backlog <= mark/2 {
		p.lagging = false
	}
	if backlog >= mark && !p.lagging {
		p.lagging, p.graceUntil = true, e.time.elapsed+lagGrace
		p.graceTimer.fire = func() {} // it only makes the server take a turn
		e.time.start(&p.graceTimer, p.graceUntil)
	}
	if sender := e.current; sender != nil && sender != s && p.lagging && e.time.elapsed < p.graceUntil {
		sender.pushes.waitsFor = s
	}

	s.enforce(limit, &p.overLimit, p.backlog, backlog)
}

// outrunsReceiver reports whether the session's next command should wait for a
// client that is reading what the last ones pushed.
func (s *Session) outrunsReceiver() bool {
	e, r := s.engine, s.pushes.waitsFor
	if e.sessions[r.ID] == r && e.time.elapsed < r.pushes.graceUntil && r.unsentBytes() > e.pushWatermark()/2 {
		return true
	}
	s.pushes.waitsFor = nil
	return false
}
