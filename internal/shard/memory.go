package shard

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/system/memory"
)

// Short of memory, a shard first frees spare buffers, then stops reading from the clients
// that need more, and last refuses their requests or closes those that hold the most.

const (
	// overdraftPatience is how long clients get to read their replies, while all others wait for that.
	overdraftPatience = 2 * time.Second
	// leanBufferBytes is the spare buffer that a client keeps while all of them together hold much.
	leanBufferBytes = 4 << 10
	// leanReadBytes is the most that one turn reads from a client while memory is short.
	// TLS needs more than two records.
	leanReadBytes = 64 << 10
)

var errHoardsMemory = errors.New("memory is short, and it holds the most in unread replies")

// pressure is how a shard's clients stand to the memory budget.
type pressure struct {
	starved []*conn       // not read from until there is room, oldest first
	fedAt   time.Duration // when one of them last got its room
	closeAt time.Duration // when an overdraft has lasted too long; 0 if there is none
}

// shortOfMemory reports whether the clients have used most of what they are always allowed.
func (cs *clients) shortOfMemory() bool {
	return int64(cs.engine.Room()) < cs.engine.Memory.Size().Capacity()/16
}

// largeBufferBytes returns the size from which an empty buffer is not kept for the next request.
func (cs *clients) largeBufferBytes() int {
	return int(min(cs.engine.Memory.Size().Capacity()/64, 32<<20))
}

// spareBufferBytes returns the largest empty buffer that a client may keep now.
func (cs *clients) spareBufferBytes() int {
	budget := cs.engine.Memory
	if budget.Used(memory.Input)+budget.Used(memory.Replies) > budget.Size().Capacity()/16 {
		return leanBufferBytes
	}
	return cs.largeBufferBytes()
}

// settleMemory frees what the client can spare, and reports whether more may be read from it.
func (c *conn) settleMemory(outputStalled bool) (read bool) {
	cs := c.clients
	read = c.client.WantsInput(outputStalled)
	fed := !read || c.client.Reserve()
	if freed := c.client.Trim(cs.spareBufferBytes()); freed > cs.largeBufferBytes() && !cs.engine.Busy() {
		cs.engine.Sweep() // The commands have scratch space of the same size.
	}
	c.client.Account()
	if !fed && !c.starved {
		c.starvedAt, cs.starved = cs.engine.Elapsed(), append(cs.starved, c)
	}
	c.starved = c.starved || !fed
	return read && fed
}

// relieveMemory runs between turns. The sweep sees to it that there is one each second.
func (cs *clients) relieveMemory() {
	cs.engine.ExemptReplies(0)
	if cs.engine.Overdrawn() {
		cs.trimAndSpare()
	}
	switch now := cs.engine.Elapsed(); {
	case !cs.engine.Overdrawn():
		cs.closeAt = 0
	case cs.closeAt == 0:
		cs.closeAt = now + overdraftPatience
	case now >= cs.closeAt:
		cs.closeHoarders()
	}
	cs.starved = slices.DeleteFunc(cs.starved, func(c *conn) bool {
		c.starved = !c.closed && !c.feedOrRefuse()
		return !c.starved
	})
}

// trimAndSpare frees every spare buffer. If one client alone is then the cause of
// the overdraft, as when it pops a large value, nobody waits for it.
func (cs *clients) trimAndSpare() {
	all, largest := 0, 0
	for c := range cs.all {
		c.client.Squeeze()
		c.client.Account()
		all, largest = all+c.replyBytes(), max(largest, c.replyBytes())
	}
	if int64(all-largest) <= cs.engine.Memory.Size().Capacity()/8 {
		cs.engine.ExemptReplies(largest)
	}
}

func (c *conn) replyBytes() int { return c.client.Session().ReplyBytes() }

// closeHoarders closes the clients that hold the most, until the others fit.
func (cs *clients) closeHoarders() {
	cs.engine.NoteShortage("closing clients that do not read their replies; raise memory-budget or the container's limit")
	for _, c := range slices.SortedFunc(maps.Keys(cs.all), func(a, b *conn) int { return cmp.Compare(b.replyBytes(), a.replyBytes()) }) {
		if !cs.engine.Overdrawn() {
			return
		}
		cs.engine.Stats.MemoryDrops++
		c.Drop(errHoardsMemory)
	}
}

// feedOrRefuse reports whether a starved client's wait is over. Nobody is refused while
// others that have waited are getting their turn.
func (c *conn) feedOrRefuse() bool {
	cs, now := c.clients, c.clients.engine.Elapsed()
	switch {
	case c.client.Reserve():
		cs.fedAt = now
	case now-max(c.starvedAt, cs.fedAt) >= engine.MemoryPatience:
		cs.engine.NoteShortage("refusing a client's requests; raise memory-budget or the container's limit")
		c.ran(c.client.RefuseInput())
	default:
		return false
	}
	c.client.Account()
	c.Activate()
	return true
}
