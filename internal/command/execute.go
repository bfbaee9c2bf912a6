package command

import (
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// Execute runs one request. The session must not be Waiting or Quitting. args
// need only stay valid until it returns.
func (s *Session) Execute(args [][]byte) {
	s.activeAt = s.engine.elapsed
	if len(s.engine.ready) > 0 {
		s.engine.serveWaiters() // they came first
	}
	s.dispatch(args, fromClient)
	s.engine.serveWaiters()
}

// dispatch takes a request as far as it can go: to its reply, or to a wait.
// The pushes that it causes for its own client follow the reply.
func (s *Session) dispatch(args [][]byte, from origin) {
	e, interrupted := s.engine, s.engine.current
	e.current = s
	s.advance(args, from)
	e.current = interrupted
	if len(s.pushes.deferred.Buf) > 0 {
		s.sendDeferred()
	}
	if len(e.tracker.changes) > 0 {
		e.broadcastChanges()
	}
}

func (s *Session) advance(args [][]byte, from origin) {
	e, mark := s.engine, s.Out.Mark()
	command, err := s.table.resolve(args, s.lastCommand)
	if s.lastCommand = command; err == nil {
		err = e.admit(s, command, args)
	}
	switch {
	case err != nil:
		err = s.reject(command, err)
	case from != afterWakeUp && e.mustPostpone(s, command):
		e.postpone(s, command, args)
		return
	case s.transaction.open && !command.has(Immediate):
		err = s.enqueue(command, args)
	default:
		c := &s.call // set field by field, which is quicker than copying a literal
		c.Args, c.Command, c.Out, c.Now = args, command, &s.Out, e.unixTime().Milliseconds()
		c.engine, c.session, c.origin, c.replyLimit = e, s, from, mark+e.config.MaxReplySize
		if err = e.invoke(c); err == errWaiting { //nolint:errorlint // never wrapped, and this is the hot path
			return
		}
	}
	s.finish(mark, err)
}

// finish ends the request whose reply began at mark.
func (s *Session) finish(mark int, err error) {
	if err != nil {
		s.takeBack(mark)
		s.engine.writeError(&s.Out, err)
	}
	if s.replies != replyOn {
		s.takeBack(mark)
		s.replies = [...]replyMode{replyOff: replyOff, replySkipNext: replySkip, replySkip: replyOn}[s.replies]
	}
	if limit := &s.engine.config.ClientOutputBufferLimit.Normal; limit.Hard|limit.Soft != 0 {
		s.limitReplies(s.Out.Mark() - mark)
	}
	if s.tracking.caching {
		s.expireCaching()
	}
	if s.forwarded != nil {
		s.markAnswered()
	}
	if s.Waiting() {
		s.stopWaiting()
		s.conn.Wake()
	}
}

// admit decides whether the session may run the command now.
func (e *Engine) admit(s *Session, command *Command, args [][]byte) error {
	if !s.Authenticated() && !command.has(NoAuth) {
		return errNoAuth
	}
	if s.transaction.open && command.has(NoMulti) {
		return resp.Error("ERR Command not allowed inside a transaction")
	}
	if err := s.authorize(command, args, fromClient); err != nil {
		return err
	}
	if s.speaksOnlyPubSub() {
		if err := checkSubscribedMode(command); err != nil {
			return err
		}
	}
	if s.monitoring && s.effectiveFlags(command)&(ReadOnly|Write|MayWrite) != 0 {
		return errMonitorKeyspace
	}
	if err := e.checkUpstream(s.effectiveFlags(command)); err != nil {
		return err
	}
	if err := e.checkStanding(s, command); err != nil {
		return err
	}
	if limit := e.config.MaxWriteSize; limit < e.config.MaxCommandSize && command.has(Write) && argsSize(args) > limit {
		return errWriteTooBig
	}
	if s.effectiveFlags(command)&DenyOOM != 0 {
		// Subscribing takes no disk, and a worker may need it to drain its queue.
		if err := e.checkRoom(); err != nil && (!command.has(PubSub) || errors.Is(err, errOOM)) {
			return err
		}
	}
	return e.checkBusy(command)
}

// checkRoom fails if there is too little memory or disk to add data.
func (e *Engine) checkRoom() error {
	switch limit := e.config.DataLimit(); {
	case limit > 0 && e.keyspace.Memory() > limit:
		return errOOM
	case e.host.DiskLow():
		return errDiskLow
	}
	return nil
}

// reject accounts for a command that was refused before it ran, which also
// dooms an open transaction. command may be nil.
func (s *Session) reject(command *Command, err error) error {
	if command != nil {
		command.stats.rejected++
		if command.Name == "exec" {
			return s.abortTransaction(err)
		}
	}
	s.transaction.doomed = s.transaction.open
	return err
}

// invoke runs a call that was admitted, and accounts for it.
func (e *Engine) invoke(c *Call) error {
	s, command, mark, started := c.session, c.Command, c.Out.Mark(), e.elapsed
	var access keyspace.Access
	if s.noTouch {
		access |= keyspace.NoTouch
	}
	if command.has(ReadOnly) {
		// A write is never cut short: its effects would stand without their reply.
		access, c.Out.Limit = access|keyspace.CountHits, c.replyLimit
	}
	e.keyspace.BeginCommand(c.Now, access)
	// A write can run in a pause that began in its own transaction.
	// Nor may another client's WATCH expire a key under a running script.
	e.keyspace.SuspendExpiry(!e.leading || e.pause.mode != notPaused && !command.has(Write) || e.atomic != nil && e.atomic != s)
	c.DB = e.keyspace.DB(s.db)
	if len(e.monitors) > 0 {
		e.beforeMonitored(c)
	}

	effects := e.keyspace.Stats.Effects

	err := c.runGuarded()

	if e.keyspace.Stats.Effects != effects || s.usesData(command) {
		s.noteDataUse()
	}
	if !e.written && e.keyspace.Stats.Effects != effects && !command.has(ReadOnly) {
		e.written = true
	}
	c.Out.Limit = 0
	if s.tracking.on && command.has(ReadOnly) {
		e.rememberReads(c)
	}
	e.elapsed = e.host.Elapsed()
	command.stats.elapsed += e.elapsed - started
	if len(e.monitors) > 0 {
		e.afterMonitored(c, err)
	}
	if err != nil {
		c.Out.Truncate(mark)
		if err == errWaiting { //nolint:errorlint // as in dispatch
			return err
		}
		command.stats.failed++
	}
	if e.isSlow(e.elapsed - started) {
		e.logSlow(c, e.elapsed-started)
	}
	e.stats.latency.Observe(e.elapsed - started)
	command.stats.calls++
	e.stats.commands++
	s.commands++
	return err
}

// runGuarded turns the two panics that abandon a command into its error. Any
// other is a broken invariant, and stops the process. So is a command that fails
// to read a block, or waits for one, after it has made a change.
func (c *Call) runGuarded() (err error) {
	k := c.engine.keyspace
	changes := ownEffects(k)
	k.Cache().Retain()
	defer func() {
		k.Cache().EndRetain()
		cause := recover()
		_, unread := cause.(*stream.ReadError)
		if (unread || c.session.wait.reason == waitingForBlocks && errors.Is(err, errWaiting)) && ownEffects(k) != changes {
			panic(fmt.Sprintf("%s stopped for a block with its work half done: %v", c.Command.FullName, cause))
		}
		if cause != nil {
			err = c.recovered(cause)
		}
	}()
	return c.Command.run(c)
}

// ownEffects leaves out the keys that a command's lookups have expired.
func ownEffects(k *keyspace.Keyspace) int64 { return k.Stats.Effects - k.Stats.ExpiredKeys }

func (c *Call) recovered(cause any) error {
	err, _ := cause.(error)
	if errors.Is(err, resp.ErrReplyTooLarge) {
		return errReplyTooBig
	}
	if _, ok := errors.AsType[*stream.ReadError](err); ok {
		c.engine.log.Error("cannot read stream entries; run millrace check", "error", err)
		return errCannotRead(err)
	}
	panic(cause)
}
