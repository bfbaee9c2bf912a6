// Package client is one connection's protocol: bytes in, bytes out.
//
// Invariants:
//   - Output is offered for sending only once the log index that it was held
//     for is committed, so nobody sees what could still vanish.
//   - A client that does not read has its commands paused, and its input kept
//     up to a limit. So its memory is bounded, and it holds nobody else up.
//   - Its buffers are charged to the memory budget, and a large request is read
//     only once the budget has room to run it.
package client

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
)

const (
	// maxTurnInput is how much of its input a client runs before others get a turn.
	maxTurnInput = 256 << 10
	// pauseOutput is the unsent output at which a client's commands pause; see HasRoomForOutput.
	pauseOutput = 1 << 20
	// enoughInput is the input at which the server stops reading from a client
	// that waits for nothing but the server.
	enoughInput = 1 << 20
	// maxStrangerInput is the input that is kept for a client that has not signed in.
	maxStrangerInput = 2 * enoughInput
	// maxIdleBuffer is the largest buffer that a quiet client keeps.
	maxIdleBuffer = 1 << 10
)

// ErrHTTP reports an HTTP request, which a web page could have aimed at the port.
var ErrHTTP = errors.New("it sent an HTTP request, which may be a cross-protocol attack")

var errStrangerInput = errors.New("it has not signed in, and sends far ahead of the replies that it has read")

// A Client turns one connection's input into commands, and holds their replies.
// Any error from it means that the connection is to be dropped at once.
type Client struct {
	session *engine.Session
	config  *config.Config

	parser   resp.Parser
	scout    resp.Parser // runs ahead of it
	input    bytes.Buffer
	reserved int  // of the budget, for the large request that is arriving
	lapsed   bool // that request has stalled, and has to reserve again
	unparsed bool // input may hold a whole request
	ended    bool // no more input will come
	broken   bool // by a protocol error, or a Source's failure
	rejected bool // it was a protocol error

	router   Router // nil while every request runs here
	detained bool   // the next request waits for the router

	output output

	bytesIn, bytesOut int64
	keptUpAt          int64 // bytesIn when it last read most of its replies
	sweptAt           int64 // bytesIn+bytesOut at the last Sweep
}

// New returns the client of a session.
func New(session *engine.Session, cfg *config.Config) *Client {
	return &Client{session: session, config: cfg}
}

// Session returns the client's session.
func (c *Client) Session() *engine.Session { return c.session }

// Receive takes input, and runs as much of it as it may. It does not keep data.
func (c *Client) Receive(data []byte) error {
	c.bytesIn += int64(len(data))
	c.session.NoteRead(len(data))
	if c.broken || c.session.Quitting() {
		return nil
	}
	if c.input.Len() > 0 {
		c.input.Write(data)
		c.unparsed = true
		return c.Resume()
	}
	used, err := c.run(data)
	c.input.Write(data[used:])
	return err
}

// Resume runs input that was kept.
func (c *Client) Resume() error {
	used, err := c.run(c.input.Bytes())
	c.input.Next(used)
	if used > 0 {
		c.reserved = 0
	}
	c.forgetIfBlocked()
	if limit := c.config.ClientQueryBufferLimit; err == nil && c.input.Len() > limit {
		c.session.NoteInputLimit()
		return fmt.Errorf("it sent more than client-query-buffer-limit (%d bytes) ahead of the replies that it has read", limit)
	}
	if err == nil && c.input.Len() > maxStrangerInput && !c.session.Authenticated() {
		return errStrangerInput
	}
	return err
}

func (c *Client) run(input []byte) (used int, err error) {
	c.unparsed = true
	for requests := 0; used < maxTurnInput && c.mayRun(); requests++ {
		limits := resp.Limits{
			ArgBytes: c.config.ProtoMaxBulkLen, CommandBytes: c.config.MaxCommandSize,
			Unauthenticated: !c.session.Authenticated(),
		}
		args, length, err := c.parser.Parse(input[used:], limits)
		switch {
		case err != nil && c.awaitsRouter():
			c.parser.Reset()
			c.detained = true // the error comes after the replies
			return used, nil
		case err != nil:
			c.session.Fail(err)
			c.broken, c.rejected = true, true
			return len(input), nil
		case length == 0:
			c.unparsed = false
			return used, nil
		case len(args) > 0 && isHTTP(args[0]):
			return used, ErrHTTP
		case len(args) == 0:
		case c.router == nil:
			c.lookAheadIfDue(requests, input[used+length:], limits)
			c.session.Execute(args)
		default:
			if requests > 0 && !c.router.Unanswered() { // The request before this one has run here.
				c.lookAheadIfDue(requests-1, input[used+length:], limits)
			}
			c.detained = !c.router.Route(args, input[used:used+length], c.bytesIn-int64(len(input)-used-length))
			if c.detained {
				return used, nil
			}
		}
		used += length
		if used < len(input) && c.session.WaitsForStore() {
			c.prefetch(input[used:], limits)
		}
	}
	c.unparsed = used < len(input)
	return used, nil
}

func isHTTP(word []byte) bool {
	switch len(word) {
	case len("post"):
		return word[0]|0x20 == 'p' && bytes.EqualFold(word, []byte("post"))
	case len("host:"):
		return word[4] == ':' && bytes.EqualFold(word, []byte("host:"))
	}
	return false
}

func (c *Client) mayRun() bool {
	s := c.session
	return !c.broken && !c.detained && !s.Waiting() && !s.Quitting() && len(s.Sections) == 0 && c.HasRoomForOutput()
}

// Runnable reports whether Resume has something to do.
func (c *Client) Runnable() bool { return c.unparsed && c.mayRun() }

// WantsInput reports whether the server should go on reading. A client that is
// not reading its replies may be stuck in a write until we take all of it, and
// only reading tells when a blocked one has gone.
func (c *Client) WantsInput(outputStalled bool) bool {
	enough := enoughInput
	if c.session.Room() < enoughInput {
		enough = 0
	}
	stuck := outputStalled && !c.mayRun() && !c.session.Waiting()
	return !c.ended && (c.input.Len() <= enough || !c.unparsed || stuck || c.session.Blocked() || c.router != nil && c.router.Stalled())
}

// EndInput notes that the client will send no more. What it sent still runs.
func (c *Client) EndInput() {
	c.ended = true
	c.forgetIfBlocked()
}

// forgetIfBlocked sees that a client which has gone is handed nothing, while
// its earlier replies still go out.
func (c *Client) forgetIfBlocked() {
	if c.ended && c.session.Blocked() {
		c.session.Close()
		c.broken = true
	}
}

// Finished reports whether nothing is left but to close the connection.
func (c *Client) Finished() bool {
	s := c.session
	c.forgetIfBlocked()
	over := c.broken || s.Quitting() || (c.ended && !c.unparsed && !s.Waiting() && !c.awaitsRouter())
	return over && c.unsent()+c.unsentOfPiece() == 0 && len(s.Sections) == 0
}

// MayBeWriting reports whether the client may still be sending a request that was rejected.
func (c *Client) MayBeWriting() bool { return c.rejected && !c.ended }

// Close ends the session. A Source that TakeSource lent out is the caller's to close.
func (c *Client) Close() {
	c.session.Close()
	c.dropSections()
}

// Sweep frees the buffers of a client that was quiet since the last Sweep, and reports whether it was.
func (c *Client) Sweep() (quiet bool) {
	traffic := c.bytesIn + c.bytesOut
	if c.reserved > 0 && traffic-c.sweptAt < engine.SmallBytes && !c.unparsed {
		c.lapse()
	}
	if traffic != c.sweptAt {
		c.sweptAt = traffic
		return false
	}
	c.scout.Release()
	c.parser.Release()
	c.Trim(maxIdleBuffer)
	c.Account()
	return true
}

// Describe fills in the client's part of info.
func (c *Client) Describe(info *engine.ConnInfo) {
	info.InputBytes, info.OutputBytes = c.input.Len(), c.unsent()
	info.Holding = len(c.output.holds) > 0
	info.PieceBytes = c.unsentOfPiece()
	info.BytesIn, info.BytesOut = c.bytesIn, c.bytesOut
}
