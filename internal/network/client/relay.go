package client

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/redis/resp"
)

// maxUnanswered is the size of the forwarded requests at which further ones wait.
const maxUnanswered = 1 << 20

// A relay is the state of a client whose requests go to the leader. The server
// moves its bytes: out through Requests, and in through ReceiveReplies.
//
// A request is kept until it is answered, so that it can run elsewhere if it is
// known not to have run. One that is to run here waits until all before it are
// answered, which keeps the order.
type relay struct {
	binding command.Binding // as of the last answer

	requests bytes.Buffer // the unanswered ones
	lengths  []int        // of each of them, from first on
	first    int
	written  int // how much of requests the leader may have seen

	refusals int  // how many of the next requests have waited for a leader in vain
	stalled  bool // no answer has come since the last Sweep but one

	line    []byte // the start of a line from the leader
	bulk    int    // bytes that are left of a bulk string
	pushing []byte // the start of a push, which a reply made here must not split
}

func (r *relay) unanswered() bool { return r != nil && r.requests.Len() > 0 }

// route runs or forwards a request, or else detains the client.
func (c *Client) route(args [][]byte, request []byte) {
	if c.relay == nil {
		c.relay = &relay{}
	}
	r, binding := c.relay, c.relay.binding
	if r.refusals > 0 {
		r.refusals--
		c.session.Execute(args)
		return
	}
	if r.unanswered() {
		binding = command.Free // if it is more by then, the request waits and is placed anew
	}
	switch place := c.session.Place(args, binding); {
	case place == command.Here && !r.unanswered():
		if !c.session.Routed() {
			c.relay = nil
		}
		c.session.Execute(args)
	case place == command.AtLeader && r.requests.Len() < maxUnanswered:
		r.requests.Write(request)
		r.lengths, r.binding = append(r.lengths, len(request)), max(r.binding, command.Free)
	default:
		c.detained = true
	}
}

// Reconsider has a request that could not be placed tried again.
func (c *Client) Reconsider() { c.detained = false }

// Forwarding reports whether the client has requests that the leader is yet to answer.
func (c *Client) Forwarding() bool { return c.relay.unanswered() }

// NeedsItsLeader reports whether EndRelay would have to close the client.
func (c *Client) NeedsItsLeader() bool {
	return c.relay != nil && (c.relay.written > 0 || c.relay.binding > command.Free)
}

// Requests returns the bytes to send to the leader.
func (c *Client) Requests() []byte { return c.relay.requests.Bytes()[c.relay.written:] }

// RequestsSent notes that the first n bytes of Requests are gone.
func (c *Client) RequestsSent(n int) { c.relay.written += n }

// RequestsOver reports whether the leader should learn that the client has hung
// up, so that it hands it nothing if it is blocked.
func (c *Client) RequestsOver() bool {
	return c.ended && len(c.Requests()) == 0 && (!c.unparsed || c.relay.stalled)
}

// WantsReplies reports whether the server should go on reading from the leader.
func (c *Client) WantsReplies() bool { return c.unsent() < pauseOutput }

// EndRelay says that the leader will send no more. If any request may have run
// without an answer, the client gets the replies so far, and is closed. Otherwise
// the requests are placed anew, or with refuse are run here, which refuses them.
func (c *Client) EndRelay(refuse bool) {
	r := c.relay
	c.broken, c.detained = c.broken || c.NeedsItsLeader(), false
	if c.relay = nil; c.broken || !r.unanswered() {
		return
	}
	if refuse {
		c.relay = &relay{refusals: len(r.lengths) - r.first}
	}
	r.requests.Write(c.input.Bytes())
	c.parser.Reset()
	c.input, c.unparsed = r.requests, true
}

// ReceiveReplies passes the leader's output on to the client, without the marks.
// It reports whether the leader has ended the relay. It does not keep data.
func (c *Client) ReceiveReplies(data []byte) (over bool, err error) {
	r := c.relay
	if len(r.line) > 0 {
		data = append(r.line, data...)
	}
	passed, at := 0, 0
	for !over && err == nil {
		skipped := min(r.bulk, len(data)-at)
		r.bulk, at = r.bulk-skipped, at+skipped
		length := bytes.IndexByte(data[at:], '\n') + 1
		if length == 0 {
			break
		}
		line := data[at : at+length]
		switch line[0] {
		case '$', '=', '!':
			if n, _ := resp.ParseInt(lineText(line)); n >= 0 {
				r.bulk = int(n) + len("\r\n")
			}
		case command.Mark:
			c.pass(data[passed:at])
			passed = at + length
			over, err = c.obey(lineText(line))
		}
		at += length
	}
	c.pass(data[passed:at])
	r.line = append(r.line[:0], data[at:]...)
	return over, err
}

// lineText returns what is between a line's type byte and its end.
func lineText(line []byte) []byte { return line[1:max(len(line)-len("\r\n"), 1)] }

func (c *Client) pass(output []byte) {
	if r := c.relay; !r.unanswered() {
		r.pushing = append(r.pushing, output...)
		return
	}
	c.passPushed()
	c.session.Out.Buf = append(c.session.Out.Buf, output...)
}

func (c *Client) passPushed() {
	if r := c.relay; len(r.pushing) > 0 {
		c.session.Out.Buf, r.pushing = append(c.session.Out.Buf, r.pushing...), r.pushing[:0]
	}
}

func (c *Client) obey(mark []byte) (over bool, err error) {
	r := c.relay
	var kind byte
	if len(mark) > 0 {
		kind = mark[0]
	}
	switch binding := command.Binding(kind - command.MarkAnswered); {
	case binding >= command.Free && binding <= command.Modal && r.unanswered() && r.lengths[r.first] <= r.written:
		r.forgetFirst()
		r.binding, r.stalled, c.detained = binding, false, false
	case kind == command.MarkProfile:
		err = c.session.Mirror(mark[1:])
	case kind == command.MarkPushed:
		c.passPushed()
	case kind == command.MarkSentBack:
		r.written, over = 0, true
	case kind == command.MarkKilled:
		c.broken, over = true, true
	default:
		err = fmt.Errorf("the leader sent the unexpected mark %.20q", mark)
	}
	return over, err
}

func (r *relay) forgetFirst() {
	length := r.lengths[r.first]
	r.requests.Next(length)
	r.written -= length
	// Moving the rest down only when it is the smaller part keeps that linear.
	if r.first++; 2*r.first >= len(r.lengths) {
		r.lengths, r.first = slices.Delete(r.lengths, 0, r.first), 0
	}
}

// Stalled reports whether the leader has long been silent on a request, which is
// all that a follower sees of a blocked client.
func (c *Client) Stalled() bool { return c.relay != nil && c.relay.stalled }

// sweepRelay is Sweep's work on the relay of a quiet client.
func (c *Client) sweepRelay() {
	r := c.relay
	if r.stalled = r.unanswered(); r.stalled {
		return
	}
	r.requests, r.lengths, r.line, r.pushing = bytes.Buffer{}, nil, slices.Clone(r.line), slices.Clone(r.pushing)
	if r.binding == command.NotForwarded && r.refusals == 0 {
		c.relay = nil
	}
}

// TimedOut reports whether the client has been silent for longer than allowed.
// The leader judges one that waits there.
func (c *Client) TimedOut() bool {
	return c.session.TimedOut() && !c.Forwarding() && !c.NeedsItsLeader()
}
