package engine

import (
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/checkpoint"
)

// errWaiting is what a command returns, by way of Block, Await or Prefetch,
// when it has no reply yet.
var errWaiting = errors.New("waiting")

// waits is what an engine's sessions are waiting for.
type waits struct {
	queues     waitQueues
	conditions []condition
	fetcher    fetcher
	postponed  []*Session
	pause      pause
}

type waitReason uint8

const (
	notWaiting waitReason = iota
	waitingForKeys
	waitingForStore
	waitingForHost
	waitingPostponed
)

// maxIdleArgs is the most memory that a session keeps for its next wait.
const maxIdleArgs = 4 << 10

// A wait is a session's unfinished command. The session runs no other meanwhile.
type wait struct {
	reason  waitReason
	serial  uint64 // tells a late answer that its wait is over
	command *Command
	saved   savedArgs
	timer   timer
	hold    hold

	blocked blockedOn             // if waitingForKeys
	fetches int                   // if waitingForStore: how many are still to arrive
	failed  []checkpoint.BlockKey // the blocks that its fetches could not read
}

// A waitRef names one wait of a session, which may be over.
type waitRef struct {
	session *Session
	serial  uint64
}

func (s *Session) waitRef() waitRef { return waitRef{s, s.wait.serial} }

func (r waitRef) over() bool { return r.session.wait.serial != r.serial }

// Waiting reports whether the session's last command is unfinished.
func (s *Session) Waiting() bool { return s.wait.reason != notWaiting }

// Blocked reports whether it waits for other clients, perhaps for ever.
func (s *Session) Blocked() bool { return s.wait.reason == waitingForKeys }

// startWaiting keeps the command for later. It may be waiting already, and then
// args are the saved ones.
func (s *Session) startWaiting(reason waitReason, command *Command, args [][]byte) {
	if !s.Waiting() {
		s.wait.saved.set(args)
	}
	s.wait.reason, s.wait.command = reason, command
	s.wait.serial++
}

// endWait tells the connection that the command has its reply.
func (s *Session) endWait() {
	fetched := s.WaitsForStore()
	s.stopWaiting()
	if fetched {
		s.conn.Continue()
	} else {
		s.conn.Wake()
	}
}

func (s *Session) stopWaiting() {
	e, w := s.engine, &s.wait
	switch w.reason {
	case waitingForKeys:
		e.waits.queues.leave(s)
		s.releaseConsumers()
	case waitingPostponed:
		e.waits.postponed = slices.DeleteFunc(e.waits.postponed, func(other *Session) bool { return other == s })
	default:
	}
	e.time.stop(&w.timer)
	w.reason, s.shortfall = notWaiting, shortfall{}
	w.hold = hold{}
	w.serial++
	if cap(w.saved.bytes)+cap(w.saved.args) > maxIdleArgs {
		w.saved = savedArgs{}
	}
}

// Await makes the command wait for an operation of the server's, and returns what the
// command is to return. The operation must call done once, later, on the engine's
// goroutine. reply then answers, unless the client has gone. The call must not be nested.
func (c *Call) Await(start func(done func(error)), reply func(c *Call, outcome error) error) error {
	s := c.Session
	s.startWaiting(waitingForHost, c.Command, c.Args)
	awaited := s.waitRef()
	start(func(outcome error) {
		if !awaited.over() {
			s.call.Args = s.wait.saved.args
			mark := s.Out.Mark()
			s.finishWaiting(mark, reply(&s.call, outcome))
		}
	})
	return errWaiting
}

// finishWaiting ends the wait with the reply since mark, instead of running the command again.
func (s *Session) finishWaiting(mark int, err error) {
	s.countCall(s.wait.command, err)
	s.finish(mark, err)
}

// mustPostpone reports whether the command has to wait before it may start.
func (s *Session) mustPostpone(command *Command) bool {
	e := s.engine
	switch {
	case s.isHeld(command), s.awaitsNews(), s.pushes.waitsFor != nil && s.outrunsReceiver():
		return true
	case s.transaction.open && !command.Has(Immediate): // It is only queued.
		return false
	case len(e.waits.queues.ready) > 0 && !e.Busy(): // A full turn has left waiters unserved, and they come first.
		return true
	}
	flags := s.effectiveFlags(command)
	return s.awaitsMemory(flags) || flags&(Write|MayWrite) != 0 &&
		(e.host.Behind() || e.turnIsFull() || flags&DenyOOM != 0 && e.keyspace.Growth() > e.accounts.maxGrowth)
}

// postpone has the command run from the start once mustPostpone allows that.
func (s *Session) postpone(command *Command, args [][]byte) {
	s.startWaiting(waitingPostponed, command, args)
	s.engine.waits.postponed = append(s.engine.waits.postponed, s)
}

// resumePostponed runs the postponed commands that may now start, in order.
func (e *Engine) resumePostponed() {
	postponed := e.waits.postponed
	e.waits.postponed = nil
	for _, s := range postponed {
		if s.wait.reason == waitingPostponed {
			if s.shortfall.room > 0 {
				e.makeRoom(s.shortfall.room)
			}
			s.dispatch(s.wait.saved.args, FromClient)
			e.serveWaiters()
		}
	}
}

// savedArgs is a copy of a command's arguments that outlives the input buffer.
type savedArgs struct {
	args  [][]byte
	bytes []byte
}

// set copies args, reusing the memory of the last copy. They must not overlap.
func (s *savedArgs) set(args [][]byte) {
	if size := resp.ArgsSize(args); size > cap(s.bytes) {
		s.bytes = make([]byte, 0, size)
	}
	s.args, s.bytes = slices.Grow(s.args[:0], len(args)), s.bytes[:0]
	for _, arg := range args {
		start := len(s.bytes)
		s.bytes = append(s.bytes, arg...)
		s.args = append(s.args, s.bytes[start:len(s.bytes):len(s.bytes)])
	}
}
