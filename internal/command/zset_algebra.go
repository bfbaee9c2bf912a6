package command

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

var zsetAlgebraCommands = []Command{
	{Name: "zunion", Arity: -3, Flags: ReadOnly, Keys: countedKeys(1, KeyRO|KeyAccess), run: listZSets(union),
		Syntax:  "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]",
		Summary: "Lists the members that are in any of the keys."},
	{Name: "zunionstore", Arity: -4, Flags: Write | DenyOOM, Keys: slices.Concat(keyAt(1, KeyOW|KeyUpdate), countedKeys(2, KeyRO|KeyAccess)), run: storeZSets(union),
		Syntax:  "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]",
		Summary: "Stores the members that are in any of the keys."},
	{Name: "zinter", Arity: -3, Flags: ReadOnly, Keys: countedKeys(1, KeyRO|KeyAccess), run: listZSets(intersection),
		Syntax:  "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]",
		Summary: "Lists the members that are in all of the keys."},
	{Name: "zinterstore", Arity: -4, Flags: Write | DenyOOM, Keys: slices.Concat(keyAt(1, KeyOW|KeyUpdate), countedKeys(2, KeyRO|KeyAccess)), run: storeZSets(intersection),
		Syntax:  "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]",
		Summary: "Stores the members that are in all of the keys."},
	{Name: "zdiff", Arity: -3, Flags: ReadOnly, Keys: countedKeys(1, KeyRO|KeyAccess), run: listZSets(difference),
		Syntax:  "numkeys key [key ...] [WITHSCORES]",
		Summary: "Lists the members that are in the first of the keys and no other."},
	{Name: "zdiffstore", Arity: -4, Flags: Write | DenyOOM, Keys: slices.Concat(keyAt(1, KeyOW|KeyUpdate), countedKeys(2, KeyRO|KeyAccess)), run: storeZSets(difference),
		Syntax:  "destination numkeys key [key ...]",
		Summary: "Stores the members that are in the first of the keys and no other."},
	{Name: "zintercard", Arity: -3, Flags: ReadOnly, Keys: countedKeys(1, KeyRO|KeyAccess), run: zintercard,
		Syntax: "numkeys key [key ...] [LIMIT limit]", Summary: "Counts the members that are in all of the keys."},
}

// parseOperands reads "numkeys key ...", and returns the options that follow.
func (c *Call) parseOperands(args [][]byte) (operands []operand, options [][]byte, err error) {
	n, err := parseInt(args[0])
	switch {
	case err != nil:
		return nil, nil, err
	case n < 1:
		return nil, nil, errorf("at least 1 input key is needed for '%s' command", c.Command.Name)
	case n >= int64(len(args)):
		return nil, nil, errSyntax
	}
	operands, err = c.lookUpOperands(args[1:1+n], keyspace.KindZSet)
	return operands, args[1+n:], err
}

// combineZSets reads "numkeys key ... [option ...]" and returns the result, in order.
func (c *Call) combineZSets(op setOperation, args [][]byte) (result []scoredMember, withScores bool, err error) {
	operands, options, err := c.parseOperands(args)
	a := aggregateSum
	for len(options) > 0 && err == nil {
		option := options[0]
		switch options = options[1:]; {
		case is(option, "weights") && op != difference && len(options) >= len(operands):
			err, options = parseWeights(operands, options), options[len(operands):]
		case is(option, "aggregate") && op != difference && len(options) > 0:
			a, err = parseAggregate(options[0])
			options = options[1:]
		case is(option, "withscores") && !c.Command.has(Write):
			withScores = true
		default:
			err = errSyntax
		}
	}
	if err != nil {
		return nil, false, err
	}
	result = op.apply(operands, a)
	slices.SortFunc(result, func(a, b scoredMember) int {
		if a.score != b.score {
			return cmp.Compare(a.score, b.score)
		}
		return bytes.Compare(a.member, b.member)
	})
	return result, withScores, nil
}

func parseWeights(operands []operand, weights [][]byte) error {
	for i := range operands {
		var ok bool
		if operands[i].weight, ok = resp.ParseFloat(weights[i]); !ok {
			return resp.Error("ERR weight value is not a float")
		}
	}
	return nil
}

func parseAggregate(arg []byte) (aggregate, error) {
	for a, name := range [...]string{aggregateSum: "sum", aggregateMin: "min", aggregateMax: "max", aggregateCount: "count"} {
		if is(arg, name) {
			return aggregate(a), nil
		}
	}
	return 0, errSyntax
}

func listZSets(op setOperation) func(*Call) error {
	return func(c *Call) error {
		result, withScores, err := c.combineZSets(op, c.Args[1:])
		c.startPairs(len(result), withScores)
		for _, m := range result {
			c.writeMember(m.member, m.score, withScores)
		}
		return err
	}
}

func storeZSets(op setOperation) func(*Call) error {
	return func(c *Call) error {
		result, _, err := c.combineZSets(op, c.Args[2:])
		if err != nil {
			return err
		}
		return c.storeScored(result)
	}
}

// storeScored replaces the command's first key, and replies with its new size.
func (c *Call) storeScored(result []scoredMember) error {
	if len(result) == 0 {
		c.clearDestination(c.Args[1])
		return nil
	}
	if err := c.engine.checkMembersFit(result); err != nil {
		return err
	}
	z := c.DB.CreateZSet(c.Args[1])
	for _, m := range result {
		z.Expect(len(result), len(m.member))
	}
	for _, m := range result {
		z.Put(m.member, m.score)
	}
	c.changed(z.Object, config.EventZSet, c.Command.Name)
	c.Out.Int(z.Len())
	return nil
}

func zintercard(c *Call) error {
	operands, options, err := c.parseOperands(c.Args[1:])
	if err != nil {
		return err
	}
	limit, err := parseIntersectionLimit(options)
	if err == nil {
		c.Out.Int(countCommon(operands, limit))
	}
	return err
}
