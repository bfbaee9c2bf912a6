package client

import (
	"bytes"
	"iter"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// cachedKeys is about how many keys fit the processor's cache. With more, looking ahead pays.
const cachedKeys = 2048

// lookAheadIfDue precedes each request, of which so many have run in this turn.
func (c *Client) lookAheadIfDue(requests int, rest []byte, limits resp.Limits) {
	if len(rest) > 0 && requests%keyspace.MaxLookahead == 0 && c.session.Keys().Len() > cachedKeys {
		c.lookAhead(rest, limits)
	}
}

// lookAhead names the next keys of a pipeline to the database, which then waits
// for memory once instead of several times a command. It guesses that a key is
// the first argument: a wrong guess costs only time.
func (c *Client) lookAhead(input []byte, limits resp.Limits) {
	var buffer [keyspace.MaxLookahead][]byte
	keys := buffer[:0]
	for args := range c.nextRequests(input, limits, keyspace.MaxLookahead) {
		if len(args) < 2 {
			continue
		}
		if len(keys) == 2 && bytes.Equal(keys[0], args[1]) && bytes.Equal(keys[1], args[1]) {
			return // one busy key is in the cache already
		}
		keys = append(keys, args[1])
	}
	c.session.Keys().LookAhead(keys)
}

// maxPrefetchRequests bounds the parsing that each wait for the store repeats.
const maxPrefetchRequests = 64

// prefetch has the cold values of a pipeline read while the request before them waits for the store.
func (c *Client) prefetch(input []byte, limits resp.Limits) {
	c.session.PrefetchPipeline(c.nextRequests(input[:min(len(input), maxTurnInput)], limits, maxPrefetchRequests))
}

// nextRequests yields up to n whole requests from the start of input. Each list of arguments is valid until the next.
func (c *Client) nextRequests(input []byte, limits resp.Limits, n int) iter.Seq[[][]byte] {
	return func(yield func([][]byte) bool) {
		rest := input
		for range n {
			args, length, err := c.scout.Parse(rest, limits)
			if err != nil || length == 0 {
				c.scout.Reset()
				return
			}
			if len(args) > 0 && !yield(args) {
				return
			}
			rest = rest[length:]
		}
	}
}
