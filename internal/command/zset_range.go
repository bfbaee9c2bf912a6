package command

import (
	"bytes"
	"slices"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/zset"
)

var zsetRangeCommands = []Command{
	{Name: "zrange", Arity: -4, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: zrange(byChoice, lowestFirst),
		Syntax:  "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
		Summary: "Lists the members in a range of ranks, scores or names."},
	{Name: "zrevrange", Arity: -4, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: zrange(byRank, highestFirst),
		Syntax: "key start stop [WITHSCORES]", Summary: "Lists a range of ranks, highest first."},
	{Name: "zrangebyscore", Arity: -4, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: zrange(byScore, lowestFirst),
		Syntax: "key min max [WITHSCORES] [LIMIT offset count]", Summary: "Lists a range of scores, lowest first."},
	{Name: "zrevrangebyscore", Arity: -4, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: zrange(byScore, highestFirst),
		Syntax: "key max min [WITHSCORES] [LIMIT offset count]", Summary: "Lists a range of scores, highest first."},
	{Name: "zrangebylex", Arity: -4, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: zrange(byLex, lowestFirst),
		Syntax: "key min max [LIMIT offset count]", Summary: "Lists a range of names, lowest first."},
	{Name: "zrevrangebylex", Arity: -4, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: zrange(byLex, highestFirst),
		Syntax: "key max min [LIMIT offset count]", Summary: "Lists a range of names, highest first."},
	{Name: "zrangestore", Arity: -5, Flags: Write | DenyOOM, Keys: slices.Concat(keyAt(1, KeyOW|KeyUpdate), keyAt(2, KeyRO|KeyAccess)), run: zrangestore,
		Syntax: "dst src min max [BYSCORE | BYLEX] [REV] [LIMIT offset count]", Summary: "Stores what ZRANGE would list."},
	{Name: "zcount", Arity: 4, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: zcount(byScore),
		Syntax: "key min max", Summary: "Counts the members in a range of scores."},
	{Name: "zlexcount", Arity: 4, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: zcount(byLex),
		Syntax: "key min max", Summary: "Counts the members in a range of names."},
	{Name: "zremrangebyrank", Arity: 4, Flags: Write, Keys: keyAt(1, KeyRW|KeyDelete), run: zremrange(byRank),
		Syntax: "key start stop", Summary: "Removes a range of ranks."},
	{Name: "zremrangebyscore", Arity: 4, Flags: Write, Keys: keyAt(1, KeyRW|KeyDelete), run: zremrange(byScore),
		Syntax: "key min max", Summary: "Removes a range of scores."},
	{Name: "zremrangebylex", Arity: 4, Flags: Write, Keys: keyAt(1, KeyRW|KeyDelete), run: zremrange(byLex),
		Syntax: "key min max", Summary: "Removes a range of names."},
}

// A rangeKind says what the two ends of a range are.
type rangeKind uint8

const (
	byChoice rangeKind = iota // of the options: by rank unless they say otherwise
	byRank
	byScore
	byLex
)

// A rangeQuery picks a span of a sorted set.
type rangeQuery struct {
	kind          rangeKind
	reverse       bool
	withScores    bool
	offset, count int64 // of LIMIT; a negative count has no limit

	ranks   [2]int64
	scores  [2]zset.ScoreBound
	members [2]zset.LexBound
}

// parse reads "start stop [option ...]".
func (q *rangeQuery) parse(args [][]byte, storing bool) error {
	if err := q.parseOptions(args[2:], storing); err != nil {
		return err
	}
	switch {
	case q.kind == byRank && q.count != -1:
		return resp.Error("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case q.kind == byLex && q.withScores:
		return resp.Error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	for i, arg := range args[:2] {
		if q.reverse && q.kind != byRank {
			i = 1 - i
		}
		if err := q.parseBound(i, arg); err != nil {
			return err
		}
	}
	return nil
}

func (q *rangeQuery) parseOptions(options [][]byte, storing bool) (err error) {
	mayReverse := q.kind == byChoice
	for q.count = -1; len(options) > 0 && err == nil; options = options[1:] {
		switch option := options[0]; {
		case is(option, "withscores") && !storing:
			q.withScores = true
		case is(option, "limit") && len(options) > 2:
			if q.offset, err = parseInt(options[1]); err == nil {
				q.count, err = parseInt(options[2])
			}
			options = options[2:]
		case is(option, "rev") && mayReverse && !q.reverse:
			q.reverse = true
		case is(option, "byscore") && q.kind == byChoice:
			q.kind = byScore
		case is(option, "bylex") && q.kind == byChoice:
			q.kind = byLex
		default:
			err = errSyntax
		}
	}
	if q.kind == byChoice {
		q.kind = byRank
	}
	return err
}

func (q *rangeQuery) parseBound(end int, arg []byte) (err error) {
	rest, exclusive := bytes.CutPrefix(arg, []byte("("))
	switch {
	case q.kind == byRank:
		q.ranks[end], err = parseInt(arg)
	case q.kind == byScore:
		score, ok := resp.ParseLooseFloat(rest)
		if q.scores[end] = (zset.ScoreBound{Score: score, Exclusive: exclusive}); !ok {
			err = resp.Error("ERR min or max is not a float")
		}
	case is(arg, "-"):
		q.members[end].Infinity = -1
	case is(arg, "+"):
		q.members[end].Infinity = 1
	case exclusive || bytes.HasPrefix(arg, []byte("[")):
		q.members[end] = zset.LexBound{Member: arg[1:], Exclusive: exclusive}
	default:
		err = resp.Error("ERR min or max not valid string range item")
	}
	return err
}

func (q *rangeQuery) span(z keyspace.ZSet) zset.Span {
	var span zset.Span
	switch {
	case !z.Exists():
		return span
	case q.kind == byRank:
		first, count := indexRange(q.ranks[0], q.ranks[1], z.Len())
		return zset.Span{To: z.Len()}.Page(first, count, q.reverse)
	case q.offset < 0:
		return span
	case q.kind == byScore:
		span = z.ByScore(q.scores[0], q.scores[1])
	default:
		span = z.ByLex(q.members[0], q.members[1])
	}
	if q.count < 0 {
		return span.Page(int(q.offset), span.Len(), q.reverse)
	}
	return span.Page(int(q.offset), int(q.count), q.reverse)
}

// findRange reads "key start stop [option ...]" into q, and runs it.
func (c *Call) findRange(q *rangeQuery, args [][]byte) (keyspace.ZSet, zset.Span, error) {
	if err := q.parse(args[1:], c.Command.has(Write)); err != nil {
		return keyspace.ZSet{}, zset.Span{}, err
	}
	z, err := c.DB.ZSet(args[0])
	return z, q.span(z), err
}

func zrange(kind rangeKind, reverse bool) func(*Call) error {
	return func(c *Call) error { return c.listRangeOfZSet(rangeQuery{kind: kind, reverse: reverse}) }
}

func (c *Call) listRangeOfZSet(q rangeQuery) error {
	z, span, err := c.findRange(&q, c.Args[1:])
	if c.startPairs(span.Len(), q.withScores); span.Len() > 0 {
		for member, score := range z.Range(span, q.reverse) {
			c.writeMember(member, score, q.withScores)
		}
	}
	return err
}

func zrangestore(c *Call) error {
	z, span, err := c.findRange(&rangeQuery{}, c.Args[2:])
	if err != nil {
		return err
	}
	result := make([]scoredMember, 0, span.Len())
	if span.Len() > 0 {
		for member, score := range z.Range(span, lowestFirst) {
			result = append(result, scoredMember{member, score})
		}
	}
	return c.storeScored(result)
}

func zcount(kind rangeKind) func(*Call) error {
	return func(c *Call) error {
		_, span, err := c.findRange(&rangeQuery{kind: kind}, c.Args[1:])
		c.Out.Int(span.Len())
		return err
	}
}

func zremrange(kind rangeKind) func(*Call) error {
	return func(c *Call) error {
		z, span, err := c.findRange(&rangeQuery{kind: kind}, c.Args[1:])
		c.removeSpan(z, span, c.Command.Name)
		c.Out.Int(span.Len())
		return err
	}
}

func (c *Call) removeSpan(z keyspace.ZSet, span zset.Span, event string) {
	if span.Len() == 0 {
		return
	}
	left := z.Len() - span.Len()
	if left > 0 { // or else deleting the key does it at once
		z.RemoveSpan(span)
	}
	c.shrank(z.Object, left, config.EventZSet, event)
}
