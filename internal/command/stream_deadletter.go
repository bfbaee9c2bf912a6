package command

import (
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// The fields that end every dead letter, in this order.
const (
	fieldStream     = "millrace-stream"
	fieldGroup      = "millrace-group"
	fieldID         = "millrace-id"
	fieldDeliveries = "millrace-deliveries"
)

// deadLetterStream looks up the stream that is to get dead letters from source.
// It need not exist.
func (c *Call) deadLetterStream(source keyspace.Stream, key string) (keyspace.Stream, error) {
	dead, err := c.DB.Stream([]byte(key))
	switch {
	case err != nil:
		return dead, resp.Error("WRONGTYPE the dead-letter key '" + quoted([]byte(key)) + "' holds a value that is not a stream")
	case c.sendsDeadLetters(dead, source):
		return dead, errorf("the dead-letter key '%s' makes a cycle: dead letters would come back to '%s'",
			quoted([]byte(key)), quoted([]byte(source.Key())))
	}
	return dead, nil
}

// authorizeDeadLetters guards a copy of o. Whoever may write to a stream can
// write, through its policies, to their dead-letter keys.
func (c *Call) authorizeDeadLetters(o *keyspace.Object) error {
	if o.Kind() != keyspace.KindStream {
		return nil
	}
	for _, g := range o.AsStream().Groups() {
		if key := g.Policy().DeadLetter; key != "" {
			if err := c.authorizeKey([]byte(key), acl.Writes); err != nil {
				return err
			}
		}
	}
	return nil
}

// sendsDeadLetters reports whether entries of from can end up in to.
func (c *Call) sendsDeadLetters(from, to keyspace.Stream) bool {
	seen := map[keyspace.Stream]bool{}
	for left := []keyspace.Stream{from}; len(left) > 0; left = left[1:] {
		s := left[0]
		if s == to {
			return true
		}
		if !s.Exists() || seen[s] {
			continue
		}
		seen[s] = true
		for _, g := range s.Groups() {
			if key := g.Policy().DeadLetter; key != "" {
				next, _ := c.DB.Stream([]byte(key)) // a key of another type is a dead end
				left = append(left, next)
			}
		}
	}
	return false
}

// deadLetterDue is the chore behind MAXDELIVER.
func (c *Call) deadLetterDue(s keyspace.Stream, g keyspace.Group) int64 {
	policy := g.Enforcement()
	if due := g.NextDue(stream.ForDeadLetter, c.Now); due > c.Now {
		policy.Failure = ""
		return due
	}
	if c.Now < policy.RetryAt && policy.RetryAt <= c.Now+choreRetryMs { // else the clock went back
		return policy.RetryAt
	}
	if !c.deadLetter(s, g, c.listDue(g, stream.ForDeadLetter, choreEntries), choreBytes) {
		return policy.RetryAt
	}
	return c.again()
}

// isSpent reports whether an entry that was delivered so often is to become a dead
// letter instead of being handed out again.
func isSpent(g keyspace.Group, deliveries int64) bool {
	policy := g.Enforcement()
	return policy != nil && policy.DeadLetter != "" && policy.Exhausts(deliveries)
}

// noteSpent lists an entry for retire. One without an owner is upkeep's already.
func (s *streamScratch) noteSpent(p stream.Pending) {
	if p.Owner != nil {
		s.spent = append(s.spent, stream.Delivery{ID: p.ID, Count: p.Count})
	}
}

// retiredAtOnce returns the spent entries that a read or claim moves itself.
func retiredAtOnce(spent []stream.Delivery) []stream.Delivery {
	return spent[:min(len(spent), choreEntries)]
}

func (c *Call) planDeadLetters(plan *stream.Plan, s keyspace.Stream, spent []stream.Delivery) {
	for _, d := range retiredAtOnce(spent) {
		s.PlanIDs(plan, []stream.ID{d.ID}, false)
	}
}

// loadDeadLetters reads what retire will, before the command changes anything.
func (c *Call) loadDeadLetters(s keyspace.Stream, g keyspace.Group, spent []stream.Delivery) {
	for _, d := range retiredAtOnce(spent) {
		c.groupCursor(s, g).Find(d.ID)
	}
}

// retire makes dead letters of spent entries, and returns the bytes that it logged.
// It releases those that it does not move, so that upkeep takes them over.
func (c *Call) retire(s keyspace.Stream, g keyspace.Group, spent []stream.Delivery, maxBytes int) int {
	if len(spent) == 0 {
		return 0
	}
	start := c.engine.keyspace.EffectBytes()
	c.deadLetter(s, g, retiredAtOnce(spent), maxBytes)
	g.Assign(nil, 0, slices.DeleteFunc(spent, func(d stream.Delivery) bool {
		p, _ := g.FindPending(d.ID)
		return p.Owner == nil
	}))
	return c.engine.keyspace.EffectBytes() - start
}

// deadLetter moves pending entries to the group's dead-letter stream, until that
// has taken maxBytes. After a failure it notes why, leaves the rest pending and
// returns false.
func (c *Call) deadLetter(s keyspace.Stream, g keyspace.Group, entries []stream.Delivery, maxBytes int) bool {
	k, policy := c.engine.keyspace, g.Enforcement()
	dead, err := c.deadLetterStream(s, policy.DeadLetter)
	if err == nil {
		err = c.engine.checkRoom()
	}
	cursor, start := c.groupCursor(s, g), k.EffectBytes()
	for i := 0; err == nil && i < len(entries) && k.EffectBytes()-start < maxBytes; i++ {
		id := entries[i].ID
		if _, pending := g.FindPending(id); !pending {
			continue // the command named it twice
		}
		if !cursor.Find(id) {
			g.Settle([]stream.ID{id}, stream.DeletedPending)
			continue
		}
		if !dead.Exists() {
			dead = c.createStream([]byte(policy.DeadLetter))
		}
		if err = c.addEntry(dead, c.packDeadLetter(s, g, cursor.Fields(), entries[i])); err == nil {
			g.Settle([]stream.ID{id}, stream.DeadLettered)
		}
	}
	if err != nil {
		c.noteDeadLetterFailure(s, g, err)
	} else {
		policy.Failure = ""
	}
	return err == nil
}

func (c *Call) noteDeadLetterFailure(s keyspace.Stream, g keyspace.Group, err error) {
	policy, text := g.Enforcement(), errorText(err)
	if text != policy.Failure {
		c.engine.log.Warn("cannot write a dead letter, so its entry stays pending", "key", s.Key(), "group", g.Name(), "error", text)
	}
	policy.Failure, policy.RetryAt = text, c.Now+choreRetryMs
	policy.Failures++
}

func (c *Call) packDeadLetter(s keyspace.Stream, g keyspace.Group, original stream.Fields, d stream.Delivery) stream.Fields {
	scratch := &c.engine.streams
	scratch.pairs = append(original.AppendPairs(scratch.pairs[:0]),
		[]byte(fieldStream), []byte(s.Key()), []byte(fieldGroup), []byte(g.Name()),
		[]byte(fieldID), []byte(d.ID.String()), []byte(fieldDeliveries), strconv.AppendInt(nil, d.Count, 10))
	scratch.fields.Pack(scratch.pairs)
	clear(scratch.pairs) // they would pin a block
	return scratch.fields
}

// addEntry adds an entry as XADD with * does.
func (c *Call) addEntry(s keyspace.Stream, fields stream.Fields) error {
	id, err := (&addOptions{choice: autoID}).nextID(s.Counters().LastID, c.Now)
	if err == nil {
		s.Add(id, fields)
		c.changed(s.Object, config.EventStream, "xadd")
	}
	return err
}
