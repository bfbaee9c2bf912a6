package command

import (
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// errWaiting is what a command returns, by way of block, await or prefetch,
// when it has no reply yet.
var errWaiting = errors.New("waiting")

type waitReason uint8

const (
	notWaiting waitReason = iota
	waitingForKeys
	waitingForBlocks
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

	blocked blockedOn             // if waitingForKeys
	fetches int                   // if waitingForBlocks: how many are still to arrive
	failed  []checkpoint.BlockKey // the blocks that those before could not read
}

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

func (s *Session) stopWaiting() {
	e, w := s.engine, &s.wait
	switch w.reason {
	case waitingForKeys:
		e.leaveQueues(s)
	case waitingPostponed:
		e.postponed = slices.DeleteFunc(e.postponed, func(other *Session) bool { return other == s })
	default:
	}
	e.stopTimer(&w.timer)
	w.reason = notWaiting
	w.serial++
	if cap(w.saved.bytes)+cap(w.saved.args) > maxIdleArgs {
		w.saved = savedArgs{}
	}
}

// await makes the command wait for something that the host does, and returns
// errWaiting for it to return. The function passed to start must be called
// once, later, on the engine's goroutine, with the code that writes the reply;
// that is dropped if the client has gone. The call must not be nested.
func (c *Call) await(start func(resume func(reply func(*Call) error))) error {
	s := c.session
	s.startWaiting(waitingForHost, c.Command, c.Args)
	serial := s.wait.serial
	start(func(reply func(*Call) error) {
		if s.wait.serial == serial {
			s.call.Args = s.wait.saved.args
			s.finishWaiting(reply)
		}
	})
	return errWaiting
}

// finishWaiting ends the wait with a reply, instead of running the command again.
func (s *Session) finishWaiting(reply func(*Call) error) {
	mark, stats := s.Out.Mark(), &s.wait.command.stats
	err := reply(&s.call)
	if err != nil {
		stats.failed++
	}
	stats.calls++
	s.engine.stats.commands++
	s.commands++
	s.finish(mark, err)
}

// mustPostpone reports whether the command has to wait before it may start.
func (e *Engine) mustPostpone(s *Session, command *Command) bool {
	switch {
	case e.holds(s, command), s.pushes.waitsFor != nil && s.outrunsReceiver():
		return true
	case s.transaction.open && !command.has(Immediate): // it is only queued
		return false
	case len(e.ready) > 0 && e.atomic == nil: // a full turn has left waiters unserved, and they come first
		return true
	}
	flags := s.effectiveFlags(command)
	return flags&(Write|MayWrite) != 0 &&
		(e.host.Behind() || e.turnIsFull() || flags&DenyOOM != 0 && e.keyspace.Growth() > maxGrowthBytes)
}

// holds reports whether a pause or a handover keeps the command from running, for
// the first time or again.
func (e *Engine) holds(s *Session, command *Command) bool {
	return e.pause.mode != notPaused && e.pause.holds(s.effectiveFlags(command)) || e.standing.HandingOver && s.usesData(command)
}

func (e *Engine) postpone(s *Session, command *Command, args [][]byte) {
	s.startWaiting(waitingPostponed, command, args)
	e.postponed = append(e.postponed, s)
}

// resumePostponed runs the postponed commands that may now start, in order.
func (e *Engine) resumePostponed() {
	postponed := e.postponed
	e.postponed = nil
	for _, s := range postponed {
		if s.wait.reason == waitingPostponed {
			s.dispatch(s.wait.saved.args, fromClient)
			e.serveWaiters()
		}
	}
}
