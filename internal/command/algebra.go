package command

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/members"
	"github.com/millrace/millrace/internal/state/set"
	"github.com/millrace/millrace/internal/state/zset"
)

// Union, intersection and difference, for sets and sorted sets alike.

// A scoredMember's bytes are a view of an operand. They stay valid if that key
// is deleted or replaced, since its structure is then dropped unchanged.
type scoredMember struct {
	member []byte
	score  float64
}

// An operand is a sorted set, or else a set whose members all score 1.
type operand struct {
	sorted *zset.Set
	plain  *set.Set
	weight float64
}

// lookUpOperands takes keys of the command's own kind, and plain sets always.
func (c *Call) lookUpOperands(keys [][]byte, kind keyspace.Kind) ([]operand, error) {
	operands, empty := make([]operand, len(keys)), new(set.Set)
	for i, key := range keys {
		switch o := c.DB.Lookup(key); {
		case o == nil:
			operands[i] = operand{plain: empty, weight: 1}
		case o.Kind() == keyspace.KindSet:
			operands[i] = operand{plain: o.AsSet().Set, weight: 1}
		case o.Kind() == kind:
			operands[i] = operand{sorted: o.AsZSet().Set, weight: 1}
		default:
			return nil, keyspace.ErrWrongType
		}
	}
	return operands, nil
}

func (o operand) size() int {
	if o.sorted != nil {
		return o.sorted.Len()
	}
	return o.plain.Len()
}

func (o operand) score(member []byte) (float64, bool) {
	if o.sorted != nil {
		return o.sorted.Score(member)
	}
	return 1, o.plain.Has(member)
}

// all yields each member and its score.
func (o operand) all(yield func([]byte, float64) bool) {
	if o.sorted != nil {
		o.sorted.All()(yield)
		return
	}
	for i, n := 0, o.plain.Len(); i < n && yield(o.plain.At(i), 1); i++ {
	}
}

// sortBySize also fixes the order in which scores are added, and so their
// rounding, to Redis's.
func sortBySize(operands []operand) {
	slices.SortStableFunc(operands, func(a, b operand) int { return cmp.Compare(a.size(), b.size()) })
}

// An aggregate says how the scores of one member combine.
type aggregate uint8

const (
	aggregateSum aggregate = iota
	aggregateMin
	aggregateMax
	aggregateCount // the sum of the weights
)

func (a aggregate) weigh(o operand, score float64) float64 {
	if a == aggregateCount {
		return o.weight
	}
	return float64(o.weight * score) // the conversion forbids a fused multiply-add
}

func (a aggregate) combine(total, score float64) float64 {
	switch {
	case a == aggregateSum || a == aggregateCount:
		return zeroIfNaN(total + score)
	case a == aggregateMin && score < total, a == aggregateMax && score > total:
		return score
	}
	return total
}

func zeroIfNaN(score float64) float64 {
	if math.IsNaN(score) {
		return 0
	}
	return score
}

type setOperation uint8

const (
	union setOperation = iota
	intersection
	difference
)

// apply returns the result in no particular order. It may reorder operands.
func (op setOperation) apply(operands []operand, a aggregate) []scoredMember {
	switch op {
	case union:
		return unite(operands, a)
	case intersection:
		return slices.Collect(intersect(operands, a))
	default:
		return subtract(operands[0], operands[1:])
	}
}

func unite(operands []operand, a aggregate) []scoredMember {
	sortBySize(operands)
	likely := 0 // the two largest: many operands mostly overlap
	for _, o := range operands[max(len(operands)-2, 0):] {
		likely += o.size()
	}
	result, places := make([]scoredMember, 0, likely), make(map[string]int, likely)
	for _, o := range operands {
		for member, score := range o.all {
			score = zeroIfNaN(a.weigh(o, score))
			if i, seen := places[string(member)]; seen {
				result[i].score = a.combine(result[i].score, score)
			} else {
				places[members.Borrow(member)] = len(result)
				result = append(result, scoredMember{member, score})
			}
		}
	}
	return result
}

func intersect(operands []operand, a aggregate) iter.Seq[scoredMember] {
	sortBySize(operands)
	return func(yield func(scoredMember) bool) {
	candidates:
		for member, score := range operands[0].all {
			total := zeroIfNaN(a.weigh(operands[0], score))
			for _, o := range operands[1:] {
				score, found := o.score(member)
				if !found {
					continue candidates
				}
				total = a.combine(total, a.weigh(o, score))
			}
			if !yield(scoredMember{member, total}) {
				return
			}
		}
	}
}

// subtract reads each of the others or probes it, whichever is less work, so
// that many small sets do not each cost a pass over a large one.
func subtract(first operand, others []operand) []scoredMember {
	var probed []operand
	excluded := map[string]bool{}
	for _, o := range others {
		if o.size() > first.size()/4 {
			probed = append(probed, o)
			continue
		}
		for member := range o.all {
			excluded[members.Borrow(member)] = true
		}
	}
	result := make([]scoredMember, 0, first.size())
	for member, score := range first.all {
		holds := func(o operand) bool {
			_, found := o.score(member)
			return found
		}
		if (len(excluded) == 0 || !excluded[string(member)]) && !slices.ContainsFunc(probed, holds) {
			result = append(result, scoredMember{member, score})
		}
	}
	return result
}

// countCommon returns the size of the intersection, up to limit unless that is 0.
func countCommon(operands []operand, limit int64) int {
	count := 0
	for range intersect(operands, aggregateSum) {
		if count++; int64(count) == limit {
			break
		}
	}
	return count
}

// parseIntersectionLimit reads the options of SINTERCARD and ZINTERCARD.
func parseIntersectionLimit(options [][]byte) (limit int64, err error) {
	for ; len(options) > 0 && err == nil; options = options[2:] {
		if len(options) < 2 || !is(options[0], "limit") {
			return 0, errSyntax
		}
		limit, err = parseIntAtLeast(options[1], 0, resp.Error("ERR LIMIT can't be negative"))
	}
	return limit, err
}
