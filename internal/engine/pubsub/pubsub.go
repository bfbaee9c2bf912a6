// Package pubsub keeps subscriptions, and delivers messages and keyspace events to them.
package pubsub

import (
	"maps"
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/glob"
	"github.com/millrace/millrace/internal/redis/resp"
)

// A Kind is one of the separate spaces of names that a client can subscribe to.
type Kind uint8

// The kinds.
const (
	Channel Kind = iota
	Pattern
	Shard
	kinds
)

// A Receiver is a client that messages can be pushed to.
type Receiver interface {
	// Push sends an encoded message, which it does not keep.
	Push(message []byte)
	UsesRESP3() bool
}

// A Broker has the subscriptions of some clients. Its zero value is empty.
type Broker struct {
	topics [kinds]topics

	encoded          resp.Writer
	channel, payload []byte
}

// A topic is a name and its subscribers, of which there is at least one.
type topic struct {
	name        string
	subscribers []*Subscriptions
	place       int // in topics.all
}

// topics are those of one kind.
type topics struct {
	byName map[string]*topic
	all    []*topic
}

// Names returns the names that have subscribers.
func (b *Broker) Names(kind Kind) (names []string) {
	for _, t := range b.topics[kind].all {
		names = append(names, t.name)
	}
	return names
}

// Len returns the number of Names.
func (b *Broker) Len(kind Kind) int { return len(b.topics[kind].all) }

// Subscribers counts those of one name.
func (b *Broker) Subscribers(kind Kind, name []byte) int {
	if t := b.topics[kind].byName[string(name)]; t != nil {
		return len(t.subscribers)
	}
	return 0
}

// Publish sends a message to a channel or a shard channel, and returns the number of subscriptions that it matched.
func (b *Broker) Publish(kind Kind, channel, payload []byte) int {
	n := b.deliver(b.topics[kind].byName[string(channel)], kind, channel, payload)
	if patterns := b.topics[Pattern].all; kind == Channel && len(patterns) > 0 {
		name := string(channel)
		for _, t := range patterns {
			if glob.Match(t.name, name) {
				n += b.deliver(t, Pattern, channel, payload)
			}
		}
	}
	return n
}

// deliver pushes a message to the subscribers of t, which may be nil, and counts
// them. It is encoded once: the two protocols differ in its first byte alone.
func (b *Broker) deliver(t *topic, kind Kind, channel, payload []byte) int {
	if t == nil {
		return 0
	}
	w := &b.encoded
	w.Array(3 + resp.CountTrue(kind == Pattern))
	w.BulkString([kinds]string{Channel: "message", Pattern: "pmessage", Shard: "smessage"}[kind])
	if kind == Pattern {
		w.BulkString(t.name)
	}
	w.Bulk(channel)
	w.Bulk(payload)
	for _, s := range t.subscribers {
		w.Buf[0] = '*'
		if s.receiver.UsesRESP3() {
			w.Buf[0] = '>'
		}
		s.receiver.Push(w.Buf)
	}
	w.Buf = Emptied(w.Buf)
	return len(t.subscribers)
}

// PublishEvent sends a keyspace event on the kinds of channel that are turned on.
func (b *Broker) PublishEvent(on config.Events, db int, key, event string) {
	if b.Len(Channel)+b.Len(Pattern) == 0 {
		return
	}
	send := func(space, subject, payload string) {
		b.channel = strconv.AppendInt(append(b.channel, space...), int64(db), 10)
		b.channel, b.payload = append(append(b.channel, "__:"...), subject...), append(b.payload, payload...)
		b.Publish(Channel, b.channel, b.payload)
		b.channel, b.payload = Emptied(b.channel), Emptied(b.payload)
	}
	if on&config.EventKeyspace != 0 {
		send("__keyspace@", key, event)
	}
	if on&config.EventKeyevent != 0 {
		send("__keyevent@", event, key)
	}
}

// Emptied returns the buffer of a message for reuse, unless it has grown too large to keep.
func Emptied(buf []byte) []byte {
	const maxIdleBytes = 64 << 10
	if cap(buf) > maxIdleBytes {
		return nil
	}
	return buf[:0]
}

// Subscriptions are one client's. They must not be copied once there are any.
type Subscriptions struct {
	broker   *Broker
	receiver Receiver
	places   [kinds]map[string]int // among the subscribers of each name
	total    int
}

// NewSubscriptions returns those of a client that has none yet.
func (b *Broker) NewSubscriptions(to Receiver) Subscriptions {
	return Subscriptions{broker: b, receiver: to}
}

// Any reports whether there is a subscription.
func (s *Subscriptions) Any() bool { return s.total > 0 }

// Len counts those of one kind.
func (s *Subscriptions) Len(kind Kind) int { return len(s.places[kind]) }

// Names returns those of one kind, in order.
func (s *Subscriptions) Names(kind Kind) []string { return slices.Sorted(maps.Keys(s.places[kind])) }

// AllowedBy reports whether allows approves of every subscription.
func (s *Subscriptions) AllowedBy(allows func(name string, isPattern bool) bool) bool {
	for kind := range kinds {
		for name := range s.places[kind] {
			if !allows(name, kind == Pattern) {
				return false
			}
		}
	}
	return true
}

// Add subscribes to a name, if that is new.
func (s *Subscriptions) Add(kind Kind, name string) {
	if _, already := s.places[kind][name]; already {
		return
	}
	set := &s.broker.topics[kind]
	if set.byName == nil {
		set.byName = map[string]*topic{}
	}
	if s.places[kind] == nil {
		s.places[kind] = map[string]int{}
	}
	t := set.byName[name]
	if t == nil {
		t = &topic{name: name, place: len(set.all)}
		set.byName[name], set.all = t, append(set.all, t)
	}
	s.places[kind][t.name], t.subscribers = len(t.subscribers), append(t.subscribers, s)
	s.total++
}

// Remove ends a subscription, if there is one.
func (s *Subscriptions) Remove(kind Kind, name string) {
	place, found := s.places[kind][name]
	if !found {
		return
	}
	set := &s.broker.topics[kind]
	t := set.byName[name]
	moveLast(&t.subscribers, place).places[kind][t.name] = place
	delete(s.places[kind], name)
	s.total--
	if len(t.subscribers) == 0 {
		moveLast(&set.all, t.place).place = t.place
		delete(set.byName, name)
	}
}

// Clear ends every subscription.
func (s *Subscriptions) Clear() {
	for kind := range kinds {
		for name := range s.places[kind] {
			s.Remove(kind, name)
		}
		s.places[kind] = nil
	}
}

// moveLast removes the element at place by moving the last one there, and
// returns the one that it moved.
func moveLast[T any](list *[]*T, place int) *T {
	n := len(*list) - 1
	last := (*list)[n]
	(*list)[place] = last
	*list = slices.Delete(*list, n, n+1)
	return last
}
