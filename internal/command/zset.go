package command

import (
	"math"
	"strconv"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

var zsetCommands = []Command{
	{Name: "zadd", Arity: -4, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: zadd,
		Syntax:  "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]",
		Summary: "Adds members, or changes their scores."},
	{Name: "zincrby", Arity: 4, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, keyEdited), run: zincrby,
		Syntax: "key increment member", Summary: "Adds to a member's score."},
	{Name: "zrem", Arity: -3, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyDelete), run: zrem,
		Syntax: "key member [member ...]", Summary: "Removes members."},
	{Name: "zcard", Arity: 2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO), run: zcard,
		Syntax: "key", Summary: "Counts the members."},
	{Name: "zscore", Arity: 3, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: zscore,
		Syntax: "key member", Summary: "Returns a member's score."},
	{Name: "zmscore", Arity: -3, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: zmscore,
		Syntax: "key member [member ...]", Summary: "Returns the scores of the named members."},
	{Name: "zrank", Arity: -3, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: zrank(lowestFirst),
		Syntax: "key member [WITHSCORE]", Summary: "Returns a member's place, counted from the lowest."},
	{Name: "zrevrank", Arity: -3, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO|KeyAccess), run: zrank(highestFirst),
		Syntax: "key member [WITHSCORE]", Summary: "Returns a member's place, counted from the highest."},
	{Name: "zrandmember", Arity: -2, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: zrandmember,
		Syntax: "key [count [WITHSCORES]]", Summary: "Picks members at random."},
	{Name: "zscan", Arity: -3, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: zscan,
		Syntax: "key cursor [MATCH pattern] [COUNT count]", Summary: "Walks through the members, some at a time."},
}

// The two directions in which a sorted set is read, as values of "reverse".
const (
	lowestFirst  = false
	highestFirst = true
)

type zaddOptions struct {
	updateCondition
	countChanged, increase bool
}

// parse reads the options at the start of args, and returns the pairs after them.
func (o *zaddOptions) parse(args [][]byte) ([][]byte, error) {
	for len(args) > 0 && o.take(args[0]) {
		args = args[1:]
	}
	switch {
	case len(args) == 0 || len(args)%2 != 0:
		return nil, errSyntax
	case o.nx && o.xx:
		return nil, resp.Error("ERR XX and NX options at the same time are not compatible")
	case (o.gt && o.lt) || (o.nx && (o.gt || o.lt)):
		return nil, resp.Error("ERR GT, LT, and/or NX options at the same time are not compatible")
	case o.increase && len(args) > 2:
		return nil, resp.Error("ERR INCR option supports a single increment-element pair")
	}
	return args, nil
}

func (o *zaddOptions) take(option []byte) bool {
	switch {
	case o.add(option):
	case is(option, "ch"):
		o.countChanged = true
	case is(option, "incr"):
		o.increase = true
	default:
		return false
	}
	return true
}

// newScore returns the score that a member is to get, if the options allow one.
func (o *zaddOptions) newScore(given, current float64, found bool) (score float64, allowed bool) {
	if !found {
		return given, !o.xx
	}
	if o.increase {
		given += current
	}
	refused := o.nx || (o.gt && given <= current) || (o.lt && given >= current)
	return given, !refused
}

func zadd(c *Call) error    { return c.addScores(zaddOptions{}) }
func zincrby(c *Call) error { return c.addScores(zaddOptions{increase: true}) }

func (c *Call) addScores(o zaddOptions) error {
	pairs, err := o.parse(c.Args[2:])
	if err != nil {
		return err
	}
	scores := make([]float64, 0, 16)
	for i := 0; i < len(pairs); i += 2 {
		score, ok := resp.ParseFloat(pairs[i])
		if scores = append(scores, score); !ok {
			return errNotFloat
		}
	}
	z, err := c.DB.ZSet(c.Args[1])
	if err != nil {
		return err
	}
	if !z.Exists() && !o.xx {
		z = c.DB.CreateZSet(c.Args[1])
	}
	if o.increase {
		return c.increaseScore(z, &o, pairs[1], scores[0])
	}
	z.Expect(len(scores), 0)
	before, changed := z.Len(), 0
	for i, given := range scores {
		current, found := z.Score(pairs[2*i+1])
		if score, allowed := o.newScore(given, current, found); allowed && (!found || score != current) {
			z.Put(pairs[2*i+1], score)
			changed++
		}
	}
	if changed > 0 {
		c.changed(z.Object, config.EventZSet, "zadd")
	}
	if !o.countChanged {
		changed = z.Len() - before
	}
	c.Out.Int(changed)
	return nil
}

func (c *Call) increaseScore(z keyspace.ZSet, o *zaddOptions, member []byte, increment float64) error {
	current, found := z.Score(member)
	score, allowed := o.newScore(increment, current, found)
	if allowed && math.IsNaN(score) {
		return resp.Error("ERR resulting score is not a number (NaN)")
	}
	if allowed && (!found || score != current) {
		z.Put(member, score)
		c.changed(z.Object, config.EventZSet, "zincr")
	}
	c.writeScore(score, allowed)
	return nil
}

func zrem(c *Call) error {
	z, err := c.DB.ZSet(c.Args[1])
	removed := countSuccesses(c.Args[2:], z.Remove)
	if removed > 0 {
		c.shrank(z.Object, z.Len(), config.EventZSet, "zrem")
	}
	c.Out.Int(removed)
	return err
}

func zcard(c *Call) error {
	z, err := c.DB.ZSet(c.Args[1])
	c.Out.Int(z.Len())
	return err
}

func (c *Call) writeScore(score float64, found bool) {
	if found {
		c.Out.Double(score)
	} else {
		c.Out.Null()
	}
}

// writeMember writes one element of what startPairs began.
func (c *Call) writeMember(member []byte, score float64, withScore bool) {
	if withScore {
		c.startPair()
	}
	if c.Out.Bulk(member); withScore {
		c.Out.Double(score)
	}
}

func zscore(c *Call) error {
	z, err := c.DB.ZSet(c.Args[1])
	c.writeScore(z.Score(c.Args[2]))
	return err
}

func zmscore(c *Call) error {
	z, err := c.DB.ZSet(c.Args[1])
	c.Out.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		c.writeScore(z.Score(member))
	}
	return err
}

func zrank(reverse bool) func(*Call) error {
	return func(c *Call) error {
		withScore := len(c.Args) == 4
		if len(c.Args) > 4 {
			return errArity(c.Command)
		}
		if withScore && !is(c.Args[3], "withscore") {
			return errSyntax
		}
		z, err := c.DB.ZSet(c.Args[1])
		score, found := z.Score(c.Args[2])
		switch {
		case !found && withScore:
			c.Out.NullArray()
			return err
		case !found:
			c.Out.Null()
			return err
		case withScore:
			c.Out.Array(2)
		}
		rank, _ := z.Rank(c.Args[2])
		if reverse {
			rank = z.Len() - 1 - rank
		}
		if c.Out.Int(rank); withScore {
			c.Out.Double(score)
		}
		return nil
	}
}

func zrandmember(c *Call) error {
	s, err := c.parseSample("withscores")
	if err != nil {
		return err
	}
	z, err := c.DB.ZSet(c.Args[1])
	if err != nil {
		return err
	}
	return c.writeSample(s, z.Len(), func(i int) {
		member, score := z.At(z.Len() - 1 - i) // Redis lists a whole set from the top
		c.writeMember(member, score, s.paired)
	})
}

func zscan(c *Call) error {
	return c.scanMembers(keyspace.KindZSet, func(o *keyspace.Object, s *memberScan) uint64 {
		z := o.AsZSet()
		return z.Scan(s.cursor, s.count, func(member []byte, score float64) {
			if s.offer(member) {
				var text [32]byte
				s.write(appendScanScore(text[:0], score, z.Compact()))
			}
		})
	})
}

// appendScanScore prints a score as ZSCAN does, which for a skiplist is "%.17g".
func appendScanScore(dst []byte, score float64, compact bool) []byte {
	if compact || math.IsInf(score, 0) {
		return resp.AppendFloat(dst, score)
	}
	return strconv.AppendFloat(dst, score, 'g', 17, 64)
}
