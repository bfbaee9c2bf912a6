package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// Execute runs one request. The session must not be Waiting or Quitting. args
// need only stay valid until it returns.
func (s *Session) Execute(args [][]byte) {
	e := s.engine
	s.activeAt = e.time.elapsed
	e.serveWaiters() // Any that a full turn has left came first.
	s.dispatch(args, FromClient)
	e.serveWaiters()
}

// Resolve finds the command that a request calls, for deciding where it is to run.
func (s *Session) Resolve(args [][]byte) (command *Command, err error) {
	s.lastCommand, err = s.table.Resolve(args, s.lastCommand)
	s.activeAt = s.engine.time.elapsed
	return s.lastCommand, err
}

// dispatch takes a request as far as it can go: to its reply, or to a wait.
// The pushes that it causes for its own client follow the reply.
func (s *Session) dispatch(args [][]byte, from Origin) {
	e, interrupted := s.engine, s.engine.current
	e.current = s
	s.advance(args, from)
	e.current = interrupted
	if len(s.pushes.deferred.Buf) > 0 {
		s.sendDeferred()
	}
	e.broadcastChanges()
}

func (s *Session) advance(args [][]byte, from Origin) {
	e, mark := s.engine, s.Out.Mark()
	command, err := s.table.Resolve(args, s.lastCommand)
	s.lastCommand = command
	if err == nil {
		err = s.admit(command, args)
	}
	switch {
	case err == errHeld: //nolint:errorlint // It is never wrapped.
		s.awaitNews(command, args)
		return
	case err != nil:
		err = s.reject(command, err)
	case from != AfterWakeUp && s.mustPostpone(command):
		s.postpone(command, args)
		return
	case s.transaction.open && !command.Has(Immediate):
		err = s.enqueue(command, args)
	default:
		c := &s.call // Setting the fields that change is quicker than copying a literal.
		c.Args, c.Command, c.Now = args, command, e.UnixTime().Milliseconds()
		c.Origin, c.ReplyLimit = from, mark+e.maxReplyBytes()
		if err = e.invoke(c); err == errWaiting { //nolint:errorlint // never wrapped, and this is the hot path
			return
		}
	}
	s.finish(mark, err)
}

// finish ends the request whose reply began at mark.
func (s *Session) finish(mark int, err error) {
	s.sharedReadMs = 0
	if err != nil {
		s.takeBack(mark)
		s.engine.WriteError(&s.Out, err)
	}
	if s.Replies != ReplyOn {
		s.takeBack(mark)
		s.Replies = [...]ReplyMode{ReplyOff: ReplyOff, ReplySkipNext: ReplySkip, ReplySkip: ReplyOn}[s.Replies]
	}
	if limit := &s.engine.Config.ClientOutputBufferLimit.Normal; limit.Hard|limit.Soft != 0 {
		s.limitReplies(s.Out.Mark() - mark)
	}
	if cap(s.Out.Buf) != s.charged.out {
		s.account()
	}
	if s.Tracking.Caching { // That lasts through other CLIENT commands, and through a whole transaction.
		s.Tracking.Caching = s.transaction.open || s.lastCommand != nil && strings.HasPrefix(s.lastCommand.FullName, "client|")
	}
	if s.proxy != nil {
		s.proxy.Answered()
	}
	if s.Waiting() {
		s.endWait()
	}
}

// admit decides whether the session may run the command now.
func (s *Session) admit(command *Command, args [][]byte) error {
	e := s.engine
	if s.onProbation {
		if err := s.checkProbation(command); err != nil {
			return err
		}
	}
	if !s.Authenticated() && !command.Has(NoAuth) {
		return errNoAuth
	}
	if s.transaction.open && command.Has(NoMulti) {
		return resp.Error("ERR Command not allowed inside a transaction")
	}
	if err := s.Authorize(command, args, FromClient); err != nil {
		return err
	}
	if s.SpeaksOnlyPubSub() && !command.Has(WhileSubscribed) {
		return resp.Errorf("Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context",
			command.FullName)
	}
	flags := s.effectiveFlags(command)
	if s.monitoring && flags&(ReadOnly|Write|MayWrite) != 0 {
		return resp.Error("ERR Replica can't interact with the keyspace") // Redis calls a monitor a replica.
	}
	if err := s.checkRole(command, args); err != nil {
		return err
	}
	if limit := e.Config.MaxWriteSize; limit < e.Config.MaxCommandSize && command.Has(Write) && resp.ArgsSize(args) > limit {
		return ErrWriteTooBig
	}
	if flags&DenyOOM != 0 {
		// Subscribing takes no disk, and a worker may need it to drain its queue.
		if err := e.checkRoom(); err != nil && (!command.Has(PubSub) || errors.Is(err, errOOM)) {
			return err
		}
	}
	if e.Busy() && !command.Has(AllowBusy) {
		return e.ErrBusy()
	}
	return nil
}

// reject accounts for a command that was refused before it ran, which also
// dooms an open transaction. command may be nil.
func (s *Session) reject(command *Command, err error) error {
	if command != nil {
		command.Stats.Rejected++
		if command.Name == "exec" && isRedirect(err) {
			s.endTransaction()
		} else if command.Name == "exec" {
			return s.abortTransaction(err)
		}
	}
	s.transaction.doomed = s.transaction.open
	return err
}

// invoke runs a call that was admitted, and accounts for it.
func (e *Engine) invoke(c *Call) error {
	s, command, mark, started := c.Session, c.Command, c.Out.Mark(), e.time.elapsed
	var access keyspace.Access
	if s.NoTouch {
		access |= keyspace.NoTouch
	}
	if c.Origin == FromClient {
		access |= keyspace.MayWait
	}
	if command.Has(ReadOnly) {
		// A write is never cut short: its effects would stand without their reply.
		access, c.Out.Limit = access|keyspace.CountHits, c.ReplyLimit
	}
	if e.MayWrite() {
		e.keyspace.SuspendExpiry(false)
	} else {
		c.Now = cmp.Or(e.AsOf(), s.sharedReadMs, c.Now)
		// A write that has been admitted expires keys even in a pause that its own transaction began.
		e.keyspace.SuspendExpiry(!command.Has(Write))
	}
	e.keyspace.BeginCommand(c.Now, access)
	c.DB = e.keyspace.DB(s.DB)
	if len(e.monitors) > 0 && command.Has(SkipMonitor) { // A script is shown before the commands that it runs.
		e.showToMonitors(c, false)
	}

	effects, reads := e.keyspace.Stats.Effects, e.keyspace.MarkReads()
	err := c.runGuarded()

	switch changed := e.keyspace.Stats.Effects != effects; {
	case changed:
		s.depend(OnCommit)
		e.written = e.written || !command.Has(ReadOnly)
	case command.Has(ReadOnly) && len(command.Keys) > 0 && e.keyspace.ReadOnlyCommitted(reads):
		s.depend(OnLeadership)
	case s.usesData(command):
		s.depend(OnCommit)
	}
	c.Out.Limit = 0
	if s.Tracking.On && command.Has(ReadOnly) {
		e.rememberReads(c)
	}
	e.time.elapsed = e.host.Elapsed()
	took := e.time.elapsed - started
	command.Stats.Elapsed += took
	if !c.Nested() {
		e.Stats.CommandTime += took
	}
	if len(e.monitors) > 0 && (c.Origin == FromClient || c.Nested()) && !command.Has(SkipMonitor|Admin) {
		e.showToMonitors(c, err == nil && !c.Nested())
	}
	if err != nil {
		c.Out.Truncate(mark)
		err = c.explainReplyLimit(err)
		if err == errWaiting { //nolint:errorlint // as in advance
			return err
		}
	}
	e.timeCall(c, took)
	s.countCall(command, err)
	return err
}

func (s *Session) countCall(command *Command, err error) {
	if err != nil {
		command.Stats.Failed++
	}
	command.Stats.Calls++
	s.engine.Stats.Commands++
	s.commands++
}

// Written reports whether a client has changed the data or the users since the start.
// Expiry does not count, even if a read has caused it.
func (e *Engine) Written() bool { return e.written }

// runGuarded turns the panics that abandon a command into its error or its wait. Any
// other is a broken invariant, and stops the process. So is a command that fails
// to read the store, or waits for it, after it has made a change.
func (c *Call) runGuarded() (err error) {
	k := c.Engine.keyspace
	changes := ownEffects(k)
	k.Cache().Retain()
	defer func() {
		k.Cache().EndRetain()
		k.EndCommand()
		cause := recover()
		_, unread := cause.(*stream.ReadError)
		if (unread || c.Session.wait.reason == waitingForStore && errors.Is(err, errWaiting)) && ownEffects(k) != changes {
			panic(fmt.Sprintf("%s stopped for the store with its work half done: %v", c.Command.FullName, cause))
		}
		if cause != nil {
			err = c.recovered(cause)
		}
	}()
	if c.Command.Has(ClusterWide|NodeWide) && c.Engine.delegates(c.Command) {
		return c.Delegate(Undelivered)
	}
	return c.Command.Run(c)
}

// ownEffects leaves out what a command's lookups have expired, and the entries that it has sorted by key.
func ownEffects(k *keyspace.Keyspace) int64 { return k.Stats.Effects - k.Stats.UpkeepEffects }

func (c *Call) recovered(cause any) error {
	if f, cold := cause.(*keyspace.Fetch); cold {
		return c.awaitFetches(new(stream.Plan), f)
	}
	err, _ := cause.(error)
	if errors.Is(err, resp.ErrReplyTooLarge) {
		return ErrReplyTooBig
	}
	if _, ok := errors.AsType[*stream.ReadError](err); ok {
		return c.CannotRead(err)
	}
	panic(cause)
}

// CannotRead logs that the store has failed to deliver a block or a value, and returns the reply for that.
func (c *Call) CannotRead(cause error) error {
	c.Log().Error("cannot read stored data; run millrace check", "error", cause)
	return ErrCannotRead(cause)
}
