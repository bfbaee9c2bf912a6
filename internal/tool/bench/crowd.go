package bench

import (
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
)

func alone(Params) int       { return 1 }
func crowdSize(p Params) int { return p.Items }

// crowd gives a role a client for each item. Their arrival is not timed, since it could fill a short run.
func crowd(r role) role {
	r.clients, r.blocks = crowdSize, true
	return r
}

// broadcast is the role of one producer whose every entry goes to each of a crowd.
func broadcast(command string) role {
	return role{clients: alone, cast: func(c *client) actor {
		return newSender(c, []request{{command, entryID}}, c.load.Items)
	}}
}

// A bystander only keeps its connection open.
type bystander struct{}

func idle() role { return role{cast: func(*client) actor { return bystander{} }} }

func (bystander) start()              {}
func (bystander) handle(*reply) error { return errUnasked }

// A watcher waits in one XREAD on a stream for each item. Two of them take turns: each answers an
// entry by adding the next to one of the streams. So every server gives one entry for each read.
type watcher struct {
	*client
	add     template
	head    []byte        // the read up to its IDs
	addedAt time.Duration // latency is of a round: two entries and two reads
	added   bool          // the next reply is XADD's
}

func watchStreams(add string) role {
	return role{clients: func(Params) int { return 2 }, cast: func(c *client) actor {
		words := c.words("XREAD COUNT 1 BLOCK 0 STREAMS")
		w := &watcher{client: c, add: c.compile(add), head: resp.AppendHeader(nil, '*', len(words)+2*c.load.Items)}
		for _, word := range words {
			w.head = resp.AppendBulk(w.head, word)
		}
		var name [hexWidth]byte
		for i := range c.load.Items {
			putHex(name[:], uint32(i))
			w.head = resp.AppendBulk(w.head, c.load.prefix+"stream:"+string(name[:]))
		}
		c.skimmer.pickDepth, c.load.busy = readIDs(c.load.resp3), 1
		return w
	}}
}

func (w *watcher) start() {
	if w.number == 0 {
		w.read()
	} else {
		w.answer()
	}
}

func (w *watcher) answer() {
	w.send(&w.add)
	w.added, w.addedAt = true, w.load.now
	w.read()
}

// read asks for what follows the last entry that was sent to any of the streams.
func (w *watcher) read() {
	id := resp.AppendBulk(nil, strconv.Itoa(lowestID+int(w.load.values.sequence)-1)+"-0")
	w.out = append(w.out, w.head...)
	for range w.load.Items {
		w.out = append(w.out, id...)
	}
}

func (w *watcher) handle(r *reply) error {
	l := w.load
	switch {
	case w.added && entryID(r, nil):
		w.added = false
		return nil
	case w.added || r.picked != 1:
		return wrongReply("XADD and XREAD", r)
	}
	l.operations++
	l.latency.record(l.now - w.addedAt)
	if l.timeIsUp() {
		l.busy = 0
	} else {
		w.answer()
	}
	return nil
}
