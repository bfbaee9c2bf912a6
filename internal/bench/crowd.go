package bench

import (
	"strconv"

	"github.com/millrace/millrace/internal/resp"
)

func alone(Params) int       { return 1 }
func crowdSize(p Params) int { return min(p.Items, MaxConnections) }

// crowd gives a role a client for each item.
func crowd(r role) role {
	r.clients = crowdSize
	return r
}

// broadcast is the role of one producer whose every entry goes to several readers.
func broadcast(command string, readers func(Params) int) role {
	return role{clients: alone, cast: func(c *client) actor {
		return newSender(c, []request{{command, entryID}}, readers(c.load.Params))
	}}
}

// A bystander only keeps its connection open.
type bystander struct{}

func idle() role { return role{cast: func(*client) actor { return bystander{} }} }

func (bystander) start()              {}
func (bystander) handle(*reply) error { return errUnasked }

// A watcher waits in one XREAD on a stream for each item. One producer numbers the entries across all of
// those streams, so the count of what has arrived gives the ID to read on from in each.
type watcher struct {
	*client
	head []byte // the request up to its IDs
	seen int
}

func watchStreams() role {
	return role{cast: func(c *client) actor {
		words := c.words("XREAD BLOCK 0 STREAMS")
		w := &watcher{client: c, head: resp.AppendHeader(nil, '*', len(words)+2*c.load.Items)}
		for _, word := range words {
			w.head = resp.AppendBulk(w.head, word)
		}
		var name [hexWidth]byte
		for i := range c.load.Items {
			putHex(name[:], uint32(i))
			w.head = resp.AppendBulk(w.head, c.load.prefix+"stream:"+string(name[:]))
		}
		c.skimmer.pickDepth = readIDs(c.load.resp3)
		return w
	}}
}

func (w *watcher) start() {
	id := resp.AppendBulk(nil, strconv.Itoa(lowestID+w.seen-1))
	w.out = append(w.out, w.head...)
	for range w.load.Items {
		w.out = append(w.out, id...)
	}
}

func (w *watcher) handle(r *reply) error {
	if r.picked == 0 {
		return wrongReply("XREAD", r)
	}
	w.seen += r.picked
	w.load.operations += int64(r.picked)
	w.load.owed -= int64(r.picked)
	w.start()
	return nil
}
