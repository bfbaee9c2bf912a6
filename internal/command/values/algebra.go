package values

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/members"
	"github.com/millrace/millrace/internal/state/set"
	"github.com/millrace/millrace/internal/state/zset"
)

// Union, intersection and difference, for sets and sorted sets alike.

// A ScoredMember points into an operand. Its bytes stay valid if that key is
// deleted or replaced, since its structure is then dropped unchanged.
type ScoredMember struct {
	Member []byte
	Score  float64
}

// An Operand is a sorted set, or else a set whose members all score 1.
type Operand struct {
	sorted *zset.Set
	plain  *set.Set
	Weight float64
}

// LookUpOperands takes keys of the command's own kind, and plain sets always.
func LookUpOperands(c *engine.Call, keys [][]byte, kind keyspace.Kind) ([]Operand, error) {
	operands, empty := make([]Operand, len(keys)), new(set.Set)
	for i, key := range keys {
		switch o := c.DB.Lookup(key); {
		case o == nil:
			operands[i] = Operand{plain: empty, Weight: 1}
		case o.Kind() == keyspace.KindSet:
			operands[i] = Operand{plain: o.AsSet().Set, Weight: 1}
		case o.Kind() == kind:
			operands[i] = Operand{sorted: o.AsZSet().Set, Weight: 1}
		default:
			return nil, keyspace.ErrWrongType
		}
	}
	return operands, nil
}

func (o Operand) size() int {
	if o.sorted != nil {
		return o.sorted.Len()
	}
	return o.plain.Len()
}

func (o Operand) score(member []byte) (float64, bool) {
	if o.sorted != nil {
		return o.sorted.Score(member)
	}
	return 1, o.plain.Has(member)
}

// all yields each member and its score.
func (o Operand) all(yield func([]byte, float64) bool) {
	if o.sorted != nil {
		o.sorted.All()(yield)
		return
	}
	for i, n := 0, o.plain.Len(); i < n && yield(o.plain.At(i), 1); i++ {
	}
}

// sortBySize also fixes the order in which scores are added, and so their
// rounding, to Redis's.
func sortBySize(operands []Operand) {
	slices.SortStableFunc(operands, func(a, b Operand) int { return cmp.Compare(a.size(), b.size()) })
}

// An Aggregate says how the scores of one member combine.
type Aggregate uint8

// The ways to aggregate.
const (
	AggregateSum Aggregate = iota
	AggregateMin
	AggregateMax
	AggregateCount // the sum of the weights
)

func (a Aggregate) weigh(o Operand, score float64) float64 {
	if a == AggregateCount {
		return o.Weight
	}
	return float64(o.Weight * score) // the conversion forbids a fused multiply-add
}

func (a Aggregate) combine(total, score float64) float64 {
	switch {
	case a == AggregateSum || a == AggregateCount:
		return zeroIfNaN(total + score)
	case a == AggregateMin && score < total, a == AggregateMax && score > total:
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

// A SetOperation combines sets or sorted sets.
type SetOperation uint8

// The operations.
const (
	Union SetOperation = iota
	Intersection
	Difference
)

// Apply returns the result in no particular order. It may reorder operands.
func (op SetOperation) Apply(operands []Operand, a Aggregate) []ScoredMember {
	switch op {
	case Union:
		return unite(operands, a)
	case Intersection:
		return slices.Collect(intersect(operands, a))
	default:
		return subtract(operands[0], operands[1:])
	}
}

func unite(operands []Operand, a Aggregate) []ScoredMember {
	sortBySize(operands)
	likely := 0 // the two largest: many operands mostly overlap
	for _, o := range operands[max(len(operands)-2, 0):] {
		likely += o.size()
	}
	result, places := make([]ScoredMember, 0, likely), make(map[string]int, likely)
	for _, o := range operands {
		for member, score := range o.all {
			score = zeroIfNaN(a.weigh(o, score))
			if i, seen := places[string(member)]; seen {
				result[i].Score = a.combine(result[i].Score, score)
			} else {
				places[members.Borrow(member)] = len(result)
				result = append(result, ScoredMember{member, score})
			}
		}
	}
	return result
}

func intersect(operands []Operand, a Aggregate) iter.Seq[ScoredMember] {
	sortBySize(operands)
	return func(yield func(ScoredMember) bool) {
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
			if !yield(ScoredMember{member, total}) {
				return
			}
		}
	}
}

// subtract reads each of the others or probes it, whichever is less work, so
// that many small sets do not each cost a pass over a large one.
func subtract(first Operand, others []Operand) []ScoredMember {
	var probed []Operand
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
	result := make([]ScoredMember, 0, first.size())
	for member, score := range first.all {
		holds := func(o Operand) bool {
			_, found := o.score(member)
			return found
		}
		if (len(excluded) == 0 || !excluded[string(member)]) && !slices.ContainsFunc(probed, holds) {
			result = append(result, ScoredMember{member, score})
		}
	}
	return result
}

// CountCommon returns the size of the intersection, up to limit unless that is 0.
func CountCommon(operands []Operand, limit int64) int {
	count := 0
	for range intersect(operands, AggregateSum) {
		count++
		if int64(count) == limit {
			break
		}
	}
	return count
}

// ParseIntersectionLimit reads the options of SINTERCARD and ZINTERCARD.
func ParseIntersectionLimit(options [][]byte) (limit int64, err error) {
	for ; len(options) > 0 && err == nil; options = options[2:] {
		if len(options) < 2 || !resp.Is(options[0], "limit") {
			return 0, resp.ErrSyntax
		}
		limit, err = resp.IntArgAtLeast(options[1], 0, resp.Error("ERR LIMIT can't be negative"))
	}
	return limit, err
}

// CheckMembersFit fails unless there is room to log all the members.
func CheckMembersFit(c *engine.Call, members []ScoredMember) error {
	bytes := 0
	for _, m := range members {
		bytes += len(m.Member) + engine.EffectOverhead
	}
	return c.CheckWriteSize(bytes)
}
