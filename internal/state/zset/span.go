package zset

import "github.com/millrace/millrace/internal/state/ranked"

// A Span is the ranks with From <= rank < To. From is never above To.
type Span struct{ From, To int }

// Len returns the number of ranks.
func (s Span) Len() int { return s.To - s.From }

// Page returns what is left of s after skipping offset ranks and keeping at
// most count, from the top if reverse is set. Neither may be negative.
func (s Span) Page(offset, count int, reverse bool) Span {
	offset = min(offset, s.Len())
	count = min(count, s.Len()-offset)
	if reverse {
		return Span{s.To - offset - count, s.To - offset}
	}
	return Span{s.From + offset, s.From + offset + count}
}

// A ScoreBound is one end of a range of scores.
type ScoreBound struct {
	Score     float64
	Exclusive bool
}

// ByScore returns the ranks of the members with scores from low to high.
func (s *Set) ByScore(low, high ScoreBound) Span {
	from := s.scoresBelow(low.Score, low.Exclusive)
	return Span{from, max(from, s.scoresBelow(high.Score, !high.Exclusive))}
}

func (s *Set) scoresBelow(score float64, orEqual bool) int {
	return s.order.Count(func(e ranked.Entry) bool { return e.Score < score || (orEqual && e.Score == score) })
}

// A LexBound is one end of a range of members.
type LexBound struct {
	Member    []byte
	Exclusive bool
	Infinity  int // -1 for below every member, +1 for above every member, or 0
}

// ByLex returns the ranks of the members from low to high. As in Redis, the
// result means something only if all scores are equal.
func (s *Set) ByLex(low, high LexBound) Span {
	from := s.membersBelow(low, low.Exclusive)
	return Span{from, max(from, s.membersBelow(high, !high.Exclusive))}
}

func (s *Set) membersBelow(bound LexBound, orEqual bool) int {
	return s.order.Count(func(e ranked.Entry) bool {
		if bound.Infinity != 0 {
			return bound.Infinity > 0
		}
		return e.Member < string(bound.Member) || (orEqual && e.Member == string(bound.Member))
	})
}
