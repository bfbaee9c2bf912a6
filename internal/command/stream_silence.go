package command

import (
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// consumersPerRestMs spaces the sweeps of a large group, which look at every consumer.
const consumersPerRestMs = 20

// removeSilent is the chore behind CONSUMERTTL.
func (c *Call) removeSilent(s keyspace.Stream, g keyspace.Group) int64 {
	policy, listeningSince := g.Enforcement(), c.engine.upkeep.listeningSince
	switch {
	case g.ConsumerCount() == 0:
		return stream.Never
	case c.Now < policy.SweepAt && policy.SweepAt <= c.Now+policy.ConsumerTTL: // else the clock went back
		return policy.SweepAt
	}
	next, budget := c.Now+policy.ConsumerTTL, choreEntries*16
	for consumer := range g.EachConsumer() {
		if due := max(consumer.SilentSince(c.Now), listeningSince) + policy.ConsumerTTL; due > c.Now {
			next = min(next, due)
		} else if budget -= 1 + c.expireConsumer(s, g, consumer, budget); budget <= 0 {
			return c.again()
		}
	}
	policy.SweepAt = max(next, c.Now+min(int64(g.ConsumerCount()/consumersPerRestMs), policy.ConsumerTTL))
	return policy.SweepAt
}

// expireConsumer gives up to limit of a consumer's entries back to the group, and
// returns how many. Once it has none left, it is removed.
func (c *Call) expireConsumer(s keyspace.Stream, g keyspace.Group, consumer *stream.Consumer, limit int) int {
	owned := c.engine.streams.deliveries[:0]
	for p := range g.PendingFrom(stream.ID{}, consumer) {
		if owned = append(owned, stream.Delivery{ID: p.ID, Count: p.Count}); len(owned) == limit {
			break
		}
	}
	c.engine.streams.deliveries = owned
	if g.Requeue(owned); consumer.Pending() == 0 {
		g.DeleteConsumer(consumer)
		g.Tally(stream.ExpiredConsumers, 1)
		c.announce(s.Object, config.EventStream, "xgroup-delconsumer")
	}
	return len(owned)
}

// hearOwners counts a command that names entries, but no consumer, as a sign of
// life from their owners.
func (c *Call) hearOwners(g keyspace.Group, ids []stream.ID) {
	if policy := g.Enforcement(); policy == nil || policy.ConsumerTTL == 0 {
		return
	}
	for _, id := range ids {
		if p, _ := g.FindPending(id); p.Owner != nil {
			p.Owner.Heard(c.Now)
		}
	}
}

// blockAs keeps the consumers of a blocked read from being taken for silent.
func (s *Session) blockAs(name []byte, reads []streamRead) {
	s.releaseConsumers() // since it last ran, they may have been replaced
	b := &s.wait.blocked
	for i := range reads {
		consumer := reads[i].group.Consumer(name)
		consumer.Block()
		b.consumers = append(b.consumers, consumer)
	}
}

func (s *Session) releaseConsumers() {
	b := &s.wait.blocked
	for i, consumer := range b.consumers {
		consumer.Unblock(s.engine.unixTime().Milliseconds())
		b.consumers[i] = nil
	}
	b.consumers = b.consumers[:0]
}
