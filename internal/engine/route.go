package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/engine/pubsub"
	"github.com/millrace/millrace/internal/redis/hashslot"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/topology"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// In a sharded cluster, a command on keys runs here, is sent elsewhere with MOVED, or is
// held until its slot has a leader. Most clients give up at once on any other answer.

// Errors for a command that runs nowhere.
const (
	ErrCrossSlot   = resp.Error("CROSSSLOT Keys in request don't hash to the same slot")
	errClusterDown = resp.Error("CLUSTERDOWN The cluster is down")
)

// holdLimit is how long a command waits for a shard that still has a majority of its nodes.
const holdLimit = 10 * time.Second

// NoSlot is the slot of a command without keys.
const NoSlot = -1

// errHeld has a command wait for news of the cluster.
var errHeld = errors.New("held")

// routing is what an engine knows of its sharded cluster.
type routing struct {
	slotMap *topology.Map // nil unless there is one
	shard   int
	slots   hashslot.Range     // that it serves, as its own log has them
	catalog *keyspace.Keyspace // the control shard's, if this is another
	news    uint64             // counts the changes to all that a route depends on
}

// A hold is a session's wait for news.
type hold struct {
	news  uint64
	until time.Duration // 0 if there is none
}

// Sharded reports whether the server is a member of a sharded cluster, or is about to form one.
func (e *Engine) Sharded() bool { return e.routing.slotMap != nil }

// Sharded is Engine.Sharded.
func (c *Call) Sharded() bool { return c.Engine.Sharded() }

// Map returns the node's view of that cluster.
func (e *Engine) Map() *topology.Map { return e.routing.slotMap }

// Shard returns the number of the engine's shard in it.
func (e *Engine) Shard() int { return e.routing.shard }

// HasSlot reports whether this member's data covers a slot.
func (e *Engine) HasSlot(slot int) bool { return e.routing.slots.Has(slot) }

// SetMap makes the engine that of a shard in a sharded cluster, or renews its view of that.
func (e *Engine) SetMap(shard int, slotMap *topology.Map) {
	for _, s := range e.sessions {
		if s.DB != 0 { // It was selected before the server had shards.
			s.Dismiss()
		}
	}
	e.routing.shard, e.routing.slotMap = shard, slotMap
	e.reroute()
}

// SetSlots says which slots the member has. Those who listen to a shard channel in another
// are unsubscribed, as by Redis.
func (e *Engine) SetSlots(slots hashslot.Range) {
	if slots == e.routing.slots {
		return
	}
	e.routing.slots = slots
	e.Tracker.InvalidateAll()
	for _, s := range e.sessions {
		for _, channel := range s.Subscriptions.Names(pubsub.Shard) {
			if !slots.Has(hashslot.OfString(channel)) {
				s.Subscriptions.Remove(pubsub.Shard, channel)
				notice := resp.Writer{RESP3: s.Out.RESP3}
				notice.Push(3)
				notice.Field("sunsubscribe").Field(channel).Int(s.Subscriptions.Len(pubsub.Shard))
				s.Push(notice.Buf)
			}
		}
	}
	e.reroute()
}

// reroute lets the held commands try again, and sends on the blocked ones whose keys are now elsewhere.
func (e *Engine) reroute() {
	e.routing.news++
	if !e.Sharded() {
		return
	}
	for _, s := range e.sessions {
		if s.Blocked() && s.wait.blocked.count > 0 {
			if err := s.route(s.wait.command, s.wait.saved.args); err != nil && !errors.Is(err, errHeld) {
				s.Unblock(err)
			}
		}
	}
}

// Slot returns that of a command's keys, or NoSlot. It fails if they are in several.
func (c *Command) Slot(args [][]byte) (int, error) {
	if c.Name == "sunsubscribe" { // A client may leave a channel whose slot has moved.
		return NoSlot, nil
	}
	// Most commands have one key, and the walk over several allocates.
	if len(c.Keys) == 1 && c.Keys[0].Find == nil {
		if first, last := c.Keys[0].bounds(args); first == last {
			return hashslot.Of(args[first]), nil
		}
	}
	return c.commonSlot(args)
}

func (c *Command) commonSlot(args [][]byte) (int, error) {
	slot := NoSlot
	for index := range c.KeyIndexes(args) {
		next := hashslot.Of(args[index])
		if slot != NoSlot && next != slot {
			return NoSlot, ErrCrossSlot
		}
		slot = next
	}
	return slot, nil
}

// route returns nil if the command may run here.
func (s *Session) route(command *Command, args [][]byte) error {
	e, flags := s.engine, s.effectiveFlags(command)
	slot, err := s.slotOf(command, args)
	leads := e.role.Role == replica.Leader
	switch {
	case err != nil:
		return err
	case slot != NoSlot:
		copyServes := flags&PubSub != 0 || s.ReadOnly && flags&Write == 0
		if e.HasSlot(slot) && (leads || copyServes && !e.role.Unreadable && e.role.Leader != "") {
			return nil
		}
		return s.redirect(slot)
	case e.role.HandingOver && !command.Has(AnyServer|ThisServer) && !e.Busy():
		return errHeld
	case command.Has(ClusterWide|NodeWide) || flags&(ReadOnly|Write|MayWrite) == 0:
		return nil
	case len(e.Map().Shards) == 0:
		return s.holdOr(holdLimit, errClusterDown)
	case flags&Write != 0 && e.IsReplica():
		return ErrReplica
	case flags&PubSub == 0 && e.role.Unreadable:
		return ErrLoading
	}
	return nil
}

// slotOf returns the slot of a command, which for EXEC is that of all the queued ones.
func (s *Session) slotOf(command *Command, args [][]byte) (int, error) {
	t := &s.transaction
	if !t.open || t.doomed || command.Name != "exec" {
		return command.Slot(args)
	}
	slot := NoSlot
	for _, queued := range t.queue {
		next, _ := queued.command.Slot(queued.args) // It would not have been queued.
		if next != NoSlot && slot != NoSlot && next != slot {
			return NoSlot, ErrCrossSlot
		}
		slot = max(slot, next)
	}
	return slot, nil
}

func (s *Session) redirect(slot int) error {
	e := s.engine
	switch owner := e.Map().Owner(slot); {
	case owner != nil && owner.State == topology.Down:
		return errClusterDown
	case owner == nil || owner.State != topology.Up,
		owner.LedBy(e.Map().Self) && topology.PortOffset(owner.Number) == topology.PortOffset(e.Shard()): // The map is behind.
		return s.holdOr(holdLimit, errClusterDown)
	default:
		return resp.Error(fmt.Sprintf("MOVED %d %s", slot, s.Endpoint(owner.Members[0], owner.Number)))
	}
}

// isRedirect reports whether an error is one with which route turns down a command on keys.
func isRedirect(err error) bool {
	return errors.Is(err, ErrCrossSlot) || errors.Is(err, errClusterDown) || strings.HasPrefix(err.Error(), "MOVED ")
}

// Endpoint returns the host and port at which the session's client reaches a member of a shard.
// As in Redis, an IPv6 host has no brackets.
func (s *Session) Endpoint(member topology.Member, shard int) string {
	address := member.Address
	if address == "" { // A lone node that advertises no address is where the client found it.
		local := s.conn.Info().LocalAddr
		if s.conn.Info().Unix {
			local = "127.0.0.1:" + strconv.Itoa(s.engine.Config.Port)
		}
		address = topology.Shift(local, s.engine.Shard(), shard)
	}
	return bracketless.Replace(address)
}

var bracketless = strings.NewReplacer("[", "", "]", "")

// holdOr returns errHeld, or refusal once the command has been held for limit.
func (s *Session) holdOr(limit time.Duration, refusal error) error {
	e, h := s.engine, &s.wait.hold
	if h.until == 0 && limit > 0 {
		h.until = e.time.elapsed + limit
	}
	if e.time.elapsed >= h.until && !s.Blocked() {
		*h = hold{} // The next command gets its own time.
		return refusal
	}
	return errHeld
}

// awaitNews makes a command wait that route has held. One that is blocked waits as it is.
func (s *Session) awaitNews(command *Command, args [][]byte) {
	e, h := s.engine, &s.wait.hold
	if !s.Blocked() {
		h.news, h.until = e.routing.news, cmp.Or(h.until, e.time.elapsed+holdLimit)
		s.postpone(command, args)
	}
}

// awaitsNews leaves it to the sweep to see that there is a turn when the time is up.
func (s *Session) awaitsNews() bool {
	h := &s.wait.hold
	return h.until != 0 && h.news == s.engine.routing.news && (s.engine.time.elapsed < h.until || s.engine.role.HandingOver)
}

// AwaitNews makes the command wait for a change in the cluster and run again, unless it has waited
// for limit or cannot wait. The command must return an error from it.
func (c *Call) AwaitNews(limit time.Duration) (waiting error) {
	if c.Nested() || c.Session.holdOr(limit, nil) == nil {
		return nil
	}
	c.Session.awaitNews(c.Command, c.Args)
	return errWaiting
}

// losesOutput reports whether a leader that steps down in a sharded cluster has to close a
// connection. The others stay, and are sent on by MOVED.
func (s *Session) losesOutput() bool {
	unconfirmed := s.engine.role.Unreadable && (s.unsentBytes() > 0 || len(s.Sections) > 0 || s.wait.reason == waitingForStore)
	return s.dependence != Independent || s.conn.Info().Holding || unconfirmed || s.Blocked() && s.wait.blocked.count == 0
}
