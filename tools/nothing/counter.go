//go:build linux

package main

import (
	"os"
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/network/poll"
	"github.com/millrace/millrace/internal/redis/resp"
)

const anyID = "1700000000000-0"

type client struct {
	link   poll.Link
	parser resp.Parser
	in     []byte
	out    resp.Writer

	wanted int // the most entries that it waits for; 0 if it waits for an element of a list
	paged  int // how far it has walked
}

// A counter answers from counts alone, whatever the key. Every message is a copy of the first.
type counter struct {
	added, undelivered int
	message            []byte // encoded
	waiting            []*client
	subscribers        []*client

	answered []*client // those with replies to send
	wrote    bool      // a real server would have something to sync
}

func (k *counter) replyTo(c *client) *resp.Writer {
	if len(c.out.Buf) == 0 {
		k.answered = append(k.answered, c)
	}
	return &c.out
}

func (k *counter) forget(c *client) {
	c.out.Buf = nil
	for _, list := range []*[]*client{&k.waiting, &k.subscribers} {
		*list = slices.DeleteFunc(*list, func(other *client) bool { return other == c })
	}
}

func (k *counter) answer(c *client, args [][]byte) {
	switch string(args[0]) {
	case "XADD":
		k.add()
		if k.message == nil {
			fields := args[position(args, "*")+1:]
			k.message = resp.AppendCommand(resp.AppendBulk([]byte("*2\r\n"), anyID), fields...)
		}
		k.replyTo(c).BulkString(anyID)
	case "SET":
		k.addValue(args[2])
		k.replyTo(c).OK()
	case "LPUSH":
		k.addValue(args[2])
		k.replyTo(c).Int(k.undelivered)
	case "XACK", "LREM":
		k.wrote = true
		k.replyTo(c).Int(len(args) - 3)
	case "XREAD", "XREADGROUP":
		k.readEntries(c, args)
	case "BLMOVE":
		k.waiting = append(k.waiting, c)
	case "XAUTOCLAIM":
		k.wrote = true
		k.replyTo(c).Array(3)
		c.out.BulkString(anyID)
		k.page(c, args)
		c.out.Array(0)
	default:
		k.answerRead(c, args)
	}
}

func (k *counter) answerRead(c *client, args [][]byte) {
	switch out := k.replyTo(c); string(args[0]) {
	case "GET":
		out.Buf = append(out.Buf, k.message...)
	case "XRANGE":
		k.page(c, args)
	case "XLEN":
		out.Int(k.added)
	case "SUBSCRIBE":
		k.subscribers = append(k.subscribers, c)
		out.Strings([]string{"subscribe", string(args[1]), "1"})
	case "PUBLISH":
		out.Int(len(k.subscribers))
		for _, s := range k.subscribers {
			s.out.Buf = resp.AppendCommand(k.replyTo(s).Buf, []byte("message"), args[1], args[2])
		}
	case "INFO":
		out.BulkString("process_id:" + strconv.Itoa(os.Getpid()))
	case "SCAN":
		out.Buf = append(out.Buf, "*2\r\n$1\r\n0\r\n*0\r\n"...)
	case "EVAL": // A workload that runs scripts uses EVALSHA, so this only sets one up.
		out.Int(1)
	case "PING", "XGROUP":
		out.OK()
	default:
		out.Error("ERR this server does not even pretend to run " + string(args[0]))
	}
}

func (k *counter) add() { k.added, k.undelivered, k.wrote = k.added+1, k.undelivered+1, true }

func (k *counter) addValue(value []byte) {
	k.add()
	if k.message == nil {
		k.message = resp.AppendBulk(nil, value)
	}
}

func (k *counter) readEntries(c *client, args [][]byte) {
	c.wanted = count(args)
	switch {
	case position(args, "BLOCK") > 0:
		k.waiting = append(k.waiting, c)
	case k.undelivered > 0:
		k.serve(c)
	default:
		k.replyTo(c).NullArray()
	}
}

// deliver serves the clients that wait, for as long as there are messages.
func (k *counter) deliver() {
	for ; len(k.waiting) > 0 && k.undelivered > 0; k.waiting = k.waiting[1:] {
		k.serve(k.waiting[0])
	}
}

func (k *counter) serve(c *client) {
	n, out := min(max(c.wanted, 1), k.undelivered), k.replyTo(c)
	if c.wanted > 0 {
		out.Buf = append(out.Buf, "*1\r\n*2\r\n$6\r\nstream\r\n"...)
		out.Array(n)
	}
	k.copyMessage(out, n)
	k.undelivered, k.wrote = k.undelivered-n, true
}

func (k *counter) page(c *client, args [][]byte) {
	n := min(count(args), k.added-c.paged)
	c.paged = (c.paged + n) % max(k.added, 1)
	c.out.Array(n)
	k.copyMessage(&c.out, n)
}

func (k *counter) copyMessage(out *resp.Writer, times int) {
	for range times {
		out.Buf = append(out.Buf, k.message...)
	}
}

func position(args [][]byte, word string) int {
	return slices.IndexFunc(args, func(arg []byte) bool { return string(arg) == word })
}

func count(args [][]byte) int {
	const unlimited = 1 << 30
	if at := position(args, "COUNT"); at > 0 {
		n, _ := resp.ParseInt(args[at+1])
		return int(n)
	}
	return unlimited
}
