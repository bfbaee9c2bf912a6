// Package tracking knows which clients may have cached which keys, and tells them
// when those change. As in Redis, a key is its name, whatever the database.
package tracking

import (
	"cmp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/engine/pubsub"
	"github.com/millrace/millrace/internal/redis/resp"
)

// A Receiver is a client that can be sent invalidations.
type Receiver interface {
	pubsub.Receiver
	Subscribed() bool
}

// Options are those of CLIENT TRACKING.
type Options struct {
	Broadcast, OptIn, OptOut, NoLoop bool
	Redirect                         int64 // the client that gets the invalidations, unless 0
}

// A Client is one connection's tracking.
type Client struct {
	ID int64
	On bool
	Options
	Prefixes       []string // in order
	RedirectBroken bool
	Caching        bool // CLIENT CACHING has made an exception of the next command
}

// Redirection is -1 without tracking, and 0 without a redirect.
func (c *Client) Redirection() int64 {
	if !c.On {
		return -1
	}
	return c.Redirect
}

// RemembersReads reports whether the keys of the client's present command are tracked.
func (c *Client) RemembersReads() bool {
	return !c.Broadcast && (!c.OptIn || c.Caching) && (!c.OptOut || !c.Caching)
}

// A Tracker is the tracking of one shard's clients.
type Tracker struct {
	receiver func(id int64) Receiver
	clients  map[int64]*Client    // with tracking on
	prefixes map[string][]*Client // of those that broadcast
	readers  map[string][]int64   // by key, the IDs of clients, sorted
	items    int                  // in all of readers
	changes  []change             // that are still to be broadcast
	encoded  resp.Writer
}

// A change is to a key, by a client or by the passing of time.
type change struct {
	key string
	by  *Client
}

// New returns an empty tracker. receiver returns nil for a client that has gone.
func New(receiver func(id int64) Receiver) Tracker {
	return Tracker{receiver: receiver, clients: map[int64]*Client{}, prefixes: map[string][]*Client{}, readers: map[string][]int64{}}
}

// Sizes returns the figures that INFO shows.
func (t *Tracker) Sizes() (clients, keys, items, prefixes int) {
	return len(t.clients), len(t.readers), t.items, len(t.prefixes)
}

// Start turns tracking on, or changes its options and adds prefixes.
func (t *Tracker) Start(c *Client, options Options, prefixes []string) {
	c.On, c.Options, c.RedirectBroken = true, options, false
	t.clients[c.ID] = c
	if c.Broadcast && len(prefixes) == 0 {
		prefixes = []string{""}
	}
	for _, prefix := range prefixes {
		if place, known := slices.BinarySearch(c.Prefixes, prefix); !known {
			c.Prefixes, t.prefixes[prefix] = slices.Insert(c.Prefixes, place, prefix), append(t.prefixes[prefix], c)
		}
	}
}

// Stop leaves the keys that the client read in the table, where they go when they next change.
func (t *Tracker) Stop(c *Client) {
	for _, prefix := range c.Prefixes {
		t.prefixes[prefix] = slices.DeleteFunc(t.prefixes[prefix], func(other *Client) bool { return other == c })
		if len(t.prefixes[prefix]) == 0 {
			delete(t.prefixes, prefix)
		}
	}
	delete(t.clients, c.ID)
	*c = Client{ID: c.ID}
}

// Remember notes that a client has read a key. The table keeps to maxKeys, unless that is 0.
func (t *Tracker) Remember(c *Client, key []byte, maxKeys int) {
	readers := t.readers[string(key)]
	if _, known := slices.BinarySearch(readers, c.ID); known {
		return
	}
	before := len(readers)
	if before == cap(readers) { // Otherwise a key that never changes would gather IDs for ever.
		readers = slices.DeleteFunc(readers, func(id int64) bool { return t.receiver(id) == nil })
	}
	place, _ := slices.BinarySearch(readers, c.ID)
	t.readers[string(key)] = slices.Insert(readers, place, c.ID)
	t.items += len(readers) + 1 - before
	t.Evict(1, maxKeys)
}

// Evict invalidates up to n keys at random, while there are more than maxKeys, unless that is 0.
func (t *Tracker) Evict(n, maxKeys int) {
	if maxKeys == 0 || len(t.readers) <= maxKeys {
		return
	}
	for key := range t.readers {
		t.invalidateReaders(key, nil)
		n--
		if n == 0 || len(t.readers) == maxKeys {
			return
		}
	}
}

// Watching reports whether any change could call for an invalidation.
func (t *Tracker) Watching() bool { return len(t.prefixes) > 0 || len(t.readers) > 0 }

// Invalidate tells those who may have cached the key. by may be nil.
func (t *Tracker) Invalidate(key string, by *Client) {
	if len(t.prefixes) > 0 {
		t.changes = append(t.changes, change{key, by})
	}
	t.invalidateReaders(key, by)
}

func (t *Tracker) invalidateReaders(key string, by *Client) {
	readers := t.readers[key]
	for _, id := range readers {
		if c := t.clients[id]; c != nil && !c.Broadcast && (c != by || !c.NoLoop) {
			t.send(c, []string{key})
		}
	}
	t.items -= len(readers)
	delete(t.readers, key)
}

// InvalidateAll follows a flush of any database.
func (t *Tracker) InvalidateAll() {
	for _, c := range t.clients {
		t.send(c, nil)
	}
	t.readers, t.items = map[string][]int64{}, 0
}

// HasChanges reports whether Broadcast has anything to send.
func (t *Tracker) HasChanges() bool { return len(t.changes) > 0 }

// Broadcast sends one message for each prefix under which keys have changed.
func (t *Tracker) Broadcast() {
	changes := t.changes
	t.changes = nil
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.key, b.key) })
	var affected, keys []string
	for prefix := range t.prefixes {
		if len(changesUnder(changes, prefix)) > 0 {
			affected = append(affected, prefix)
		}
	}
	slices.Sort(affected)
	for _, prefix := range affected {
		under := changesUnder(changes, prefix)
		for _, c := range t.prefixes[prefix] {
			keys = keys[:0]
			for _, each := range under {
				if each.by != c || !c.NoLoop {
					keys = append(keys, each.key)
				}
			}
			if len(keys) > 0 {
				t.send(c, slices.Compact(keys))
			}
		}
	}
}

// changesUnder returns the part of the sorted changes whose keys have the prefix.
func changesUnder(changes []change, prefix string) []change {
	first, _ := slices.BinarySearchFunc(changes, prefix, func(c change, prefix string) int { return cmp.Compare(c.key, prefix) })
	end := first
	for end < len(changes) && strings.HasPrefix(changes[end].key, prefix) {
		end++
	}
	return changes[first:end]
}

// send names keys, or with nil all keys, to the client or to the one that it
// redirects to. In RESP2 only a subscriber can be told.
func (t *Tracker) send(c *Client, keys []string) {
	w, to := &t.encoded, t.receiver(cmp.Or(c.Redirect, c.ID))
	gone := to == nil
	if gone {
		to, c.RedirectBroken = t.receiver(c.ID), true
	}
	w.RESP3 = to.UsesRESP3()
	switch {
	case gone && w.RESP3:
		w.Push(2)
		w.BulkString("tracking-redir-broken")
	case w.RESP3:
		w.Push(2)
		w.BulkString("invalidate")
	case !gone && to.Subscribed() && c.Redirect != 0:
		w.Push(3)
		w.Field("message").BulkString("__redis__:invalidate")
	default:
		return
	}
	switch {
	case gone:
		w.Int64(c.Redirect)
	case keys == nil:
		w.Null()
	default:
		w.Strings(keys)
	}
	to.Push(w.Buf)
	w.Buf = pubsub.Emptied(w.Buf)
}
