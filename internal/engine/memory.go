package engine

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/system/memory"
)

// The accounts change when a buffer does and once in each turn, so a command only
// compares its needs with figures that are ready.

const (
	// MemoryPatience is how long a request waits for memory before it is refused.
	MemoryPatience = 5 * time.Second
	// SmallBytes is a request, transaction or reply that is never refused for want of room.
	SmallBytes = 64 << 10
	// replyCopies is what a reply can take while it is built: its buffer, the smaller
	// one before that, and the blocks that it is read from.
	replyCopies = 3
	// minScriptBytes lets the scripts that drain queues run however little is left.
	minScriptBytes = 8 << 20
	// shortageLogInterval keeps a stream of refusals from flooding the log.
	shortageLogInterval = 10 * time.Second
)

// Errors for what the budget has no room for.
const (
	ErrNoRoomForRequest = resp.Error("OOM not enough memory for a request of this size. Send less at a time, or raise 'memory-budget'.")
	errNoRoomForWork    = resp.Error("OOM not enough memory for this command. Use a smaller value or script, or raise 'memory-budget'.")
	errNoRoomForReply   = resp.Error("OOM not enough memory for a reply of this size. Ask for less at a time, or raise 'memory-budget'.")
)

// accounts is an engine's part in the budget.
type accounts struct {
	data, pinned, cache, checkpoints int64 // as last charged
	pinnedElsewhere                  int64 // by the other shards, at that time
	// maxGrowth bytes of new values make writers wait for a checkpoint, which has to hold them.
	maxGrowth int64
	changed   int64 // the keyspace's ChangedBytes before this turn
	reserved  int64 // the most that a command of this turn has asked Reserve for
	fetching  int64 // of the cold blocks and values that commands are waiting for

	room      int // the budget's, since the last charge
	replyRoom int
	lastReply int64 // the size of the latest that was not small
	lastMoved int64 // the part of that which its command also logged, as LMOVE does
	spared    int
	overdrawn bool

	quietUntil time.Duration // when the next shortage may be logged
}

// charges are what a session has charged to the budget.
type charges struct {
	input, replies int64
	// These are the parts that its connection has, and the capacity of Out when they were charged.
	connInput, connOutput, out int
}

// A shortfall is what a postponed command lacks the memory for.
type shortfall struct {
	room      int           // what is worth another try, or 0
	until     time.Duration // 0 until it has waited for room
	coldBytes int           // that it has to fetch, or 0
}

// charge brings an account from what was last charged to what is used now.
func (e *Engine) charge(account memory.Account, charged *int64, used int64) {
	if used != *charged {
		e.Memory.Charge(account, used-*charged)
		if account != memory.Data { // The others are charged before they allocate, or are likely to do so again.
			e.Memory.CollectFor(used - *charged)
		}
		*charged = used
	}
}

func (e *Engine) measureRoom() {
	a := &e.accounts
	a.room = int(min(e.Memory.Room(), math.MaxInt/2))
	a.replyRoom = max(a.room/replyCopies, SmallBytes)
	// While replies pile up, room is kept for their garbage and for the command that builds the next.
	unread := max(e.Memory.Used(memory.Replies)-int64(a.spared), 0)
	kept := min(unread, unread/4+2*a.lastReply) + memory.Copies*min(unread, a.lastMoved)
	slack := e.Memory.Size().Capacity() / 16
	a.overdrawn = unread > slack && int64(a.room+a.spared)-kept < -slack
}

// AccountData charges the budget for the data, and for unsaved bytes of log that the store has yet to take.
func (e *Engine) AccountData(unsaved int64) {
	const checkpointCopies = memory.Copies - 1
	a := &e.accounts
	a.maxGrowth = min(512<<20, e.Memory.Size().Capacity()/4)
	e.charge(memory.Data, &a.data, e.keyspace.Memory())
	e.charge(memory.Pinned, &a.pinned, e.keyspace.Pinned())
	a.pinnedElsewhere, a.changed = e.Memory.Others(memory.Pinned), e.keyspace.ChangedBytes()
	e.charge(memory.Cache, &a.cache, int64(e.keyspace.Cache().Stats().CachedBytes)+a.fetching)
	e.charge(memory.Checkpoints, &a.checkpoints, checkpointCopies*unsaved)
	e.charge(memory.Input, &a.reserved, 0)
	e.measureRoom()
	e.keyspace.SetSpare(e.Memory.Spare())
}

// makeRoom reports whether the clients may take so many more bytes, after evicting values if need be.
// No command may be in the middle of running.
func (e *Engine) makeRoom(bytes int) bool {
	if a := &e.accounts; bytes > a.room {
		e.charge(memory.Data, &a.data, e.keyspace.Memory())
		e.keyspace.Free(int64(bytes) - e.Memory.Spare())
		e.charge(memory.Data, &a.data, e.keyspace.Memory())
		e.measureRoom()
	}
	return bytes <= e.accounts.room
}

// Room returns how many more bytes the clients may take. It may be negative.
func (e *Engine) Room() int { return e.accounts.room }

// Overdrawn reports whether so many replies are unread that commands on data have to wait.
// Requests and reads ask for their room, but a pop or a delivery is never cut short.
func (e *Engine) Overdrawn() bool { return e.accounts.overdrawn }

// ExemptReplies leaves the replies of one client out of Overdrawn, so that any value can be popped.
func (e *Engine) ExemptReplies(bytes int) {
	e.accounts.spared = bytes
	e.measureRoom()
}

// NoteShortage counts something that was refused for want of memory, and logs it now and then.
func (e *Engine) NoteShortage(message string) {
	e.Stats.MemoryRefusals++
	if e.time.elapsed < e.accounts.quietUntil {
		return
	}
	e.accounts.quietUntil = e.time.elapsed + shortageLogInterval
	details := []any{"memory-budget", int64(e.Memory.Size()), "maxmemory", e.Config.DataLimit()}
	for account := range memory.Accounts {
		details = append(details, account.String(), e.Memory.Used(account))
	}
	e.Log.Warn("short of memory: "+message, details...)
}

// ScriptRoom returns how much memory a script may hold, beside the replies that it is given.
func (c *Call) ScriptRoom() int { return max(c.Engine.accounts.room/3, minScriptBytes) }

// Account charges the budget for the session's buffers, given those that its connection has.
func (s *Session) Account(input, output int) {
	s.charged.connInput, s.charged.connOutput = input, output
	s.account()
}

// ReplyBytes returns what the session has charged to the budget for its replies.
func (s *Session) ReplyBytes() int { return int(s.charged.replies) }

// Room returns how many more bytes the session may take. It may be negative.
func (s *Session) Room() int { return s.engine.accounts.room }

// MakeRoom reports whether the session may take so many more bytes, after evicting values if need be.
func (s *Session) MakeRoom(bytes int) bool { return s.engine.makeRoom(bytes) }

func (s *Session) account() {
	h := &s.charged
	h.out = cap(s.Out.Buf)
	waiting := cap(s.wait.saved.bytes)
	if len(s.transaction.queue) > 0 { // One that was too large has let go of its commands.
		waiting += s.transaction.bytes
	}
	input := int64(h.connInput + memory.Copies*waiting)
	replies := int64(h.connOutput + h.out + cap(s.pushes.deferred.Buf))
	if (input != h.input || replies != h.replies) && !s.closed {
		s.chargeFor(input, replies)
	}
}

func (s *Session) chargeFor(input, replies int64) {
	if grown := replies - s.charged.replies; grown > SmallBytes {
		a := &s.engine.accounts
		a.lastReply, a.lastMoved = grown, min(grown, int64(s.engine.keyspace.EffectBytes()))
	}
	s.engine.charge(memory.Input, &s.charged.input, input)
	s.engine.charge(memory.Replies, &s.charged.replies, replies)
	s.engine.measureRoom()
}

// maxReplyBytes returns the largest reply that may be built now.
func (e *Engine) maxReplyBytes() int { return min(e.Config.MaxReplySize, e.accounts.replyRoom) }

// explainReplyLimit returns what becomes of a command that has failed with err. If it
// was the budget that cut its reply short, a read waits while that can change.
func (c *Call) explainReplyLimit(err error) error {
	e, s := c.Engine, c.Session
	if !errors.Is(err, ErrReplyTooBig) || e.accounts.replyRoom >= e.Config.MaxReplySize {
		return err
	}
	passing := e.Memory.Used(memory.Checkpoints) + e.Memory.Used(memory.Input) + e.Memory.Used(memory.Replies) - s.charged.input - s.charged.replies
	passing += e.keyspace.Memory() - e.keyspace.Pinned()
	if !c.Command.Has(ReadOnly) || !c.mayWaitForRoom() || passing < int64(e.accounts.room) {
		e.NoteShortage("refusing a large reply; raise memory-budget or the container's limit")
		return errNoRoomForReply
	}
	s.takeBack(c.Out.Mark())
	return c.waitForRoom(replyCopies * min(2*e.accounts.replyRoom, e.Config.MaxReplySize))
}

// Reserve is for a short command that is about to take much memory, and has changed nothing yet. If it
// returns an error, so must the command, which is then refused or run again once there is room.
// A transaction or script cannot wait, so it may also take the room of the values that will leave.
func (c *Call) Reserve(bytes int) error {
	if bytes <= SmallBytes {
		return nil
	}
	e, a := c.Engine, &c.Engine.accounts
	lasting := e.keyspace.Pinned() + a.pinnedElsewhere + e.Memory.Used(memory.Cache)
	switch possible := int64(bytes) <= e.Memory.Size().Capacity()-lasting; {
	case bytes <= a.room || c.Session.replays || possible && c.Nested():
		e.charge(memory.Input, &a.reserved, max(a.reserved, int64(bytes)))
		return nil
	case possible && c.mayWaitForRoom():
		return c.waitForRoom(bytes)
	}
	e.NoteShortage("refusing a command that needs much; raise memory-budget or the container's limit")
	return errNoRoomForWork
}

func (c *Call) mayWaitForRoom() bool {
	s := c.Session
	patient := s.shortfall.until == 0 || c.Engine.time.elapsed < s.shortfall.until
	return patient && (c.Origin == FromClient || c.Origin == AfterFetch) && !s.Blocked()
}

// waitForRoom postpones the command, and returns what that is to return.
func (c *Call) waitForRoom(bytes int) error {
	s := c.Session
	s.shortfall.room, s.shortfall.until = bytes, cmp.Or(s.shortfall.until, c.Engine.time.elapsed+MemoryPatience)
	s.postpone(c.Command, c.Args)
	return errWaiting
}

// awaitsMemory reports whether a command with these flags has to wait for other clients to free some.
func (s *Session) awaitsMemory(flags Flags) bool {
	e := s.engine
	return e.accounts.overdrawn && flags&(ReadOnly|Write|MayWrite) != 0 ||
		e.accounts.room < s.shortfall.room && e.time.elapsed < s.shortfall.until ||
		s.shortfall.coldBytes > 0 && !e.mayFetch(s.shortfall.coldBytes)
}

// mayFetch bounds the cold data in flight, which many readers of a backlog would multiply.
// One command may always fetch what it needs.
func (e *Engine) mayFetch(coldBytes int) bool {
	fetching := e.accounts.fetching
	return fetching == 0 || coldBytes == 0 || fetching+int64(coldBytes) <= int64(e.maxFetchBytes())
}

func (e *Engine) maxFetchBytes() int { return int(min(e.Memory.Size().Capacity()/16, 1<<30)) }
