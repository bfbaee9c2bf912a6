package stream

import (
	"math"

	"github.com/millrace/millrace/internal/state/codec"
)

// Never is the time, in Unix ms, of what does not fall due.
const Never = math.MaxInt64

// MaxMillis bounds every length of time in a policy, at about a hundred years,
// so that adding one to a time cannot overflow.
const MaxMillis = 100 * 365 * 24 * 3600 * 1000

// The largest values that a policy takes, beside MaxMillis.
const (
	MaxPolicyCount   = math.MaxInt32
	MaxBackoffFactor = 1000
)

// A Policy says what the server does for a group by itself. Zero turns an
// option off, and times are in milliseconds.
type Policy struct {
	AckWait       int64
	BackoffFactor float64
	BackoffMax    int64
	MaxDeliver    int64
	// DeadLetter is the key that gets the dead letters, or empty if there are none.
	DeadLetter string
	// DeadLetterNamed tells a key that the operator chose from the default one.
	DeadLetterNamed bool
	MaxPending      int64
	ConsumerTTL     int64
	Flow            Flow
}

// A Flow is the part of a Policy that format 2 added, and that is encoded apart.
type Flow struct {
	OrderBy    string // the field that holds an entry's key
	PerKey     int64  // at least 1 with OrderBy
	Rate       int64  // deliveries in any RatePeriod
	RatePeriod int64
}

// Encode writes the options, for an effect, a checkpoint or a digest.
func (f Flow) Encode(w *codec.Writer) { w.Text(f.OrderBy).Int(f.PerKey).Int(f.Rate).Int(f.RatePeriod) }

// DecodeFlow reads what Encode wrote, and fails unless XGROUP CONFIG could have set it.
func DecodeFlow(r *codec.Reader) Flow {
	f := Flow{r.Text(), r.Int(), r.Int(), r.Int()}
	if min(f.PerKey, f.Rate, f.RatePeriod) < 0 || max(f.PerKey, f.Rate) > MaxPolicyCount || f.RatePeriod > MaxMillis ||
		(f.OrderBy == "") != (f.PerKey == 0) || (f.Rate == 0) != (f.RatePeriod == 0) {
		r.Fail()
		return Flow{}
	}
	return f
}

// Valid reports whether XGROUP CONFIG could have set the policy.
func (p *Policy) Valid() bool {
	backsOff := p.BackoffFactor >= 1 && p.BackoffFactor <= MaxBackoffFactor && p.BackoffMax > 0 && p.AckWait > 0
	return min(p.AckWait, p.BackoffMax, p.ConsumerTTL, p.MaxDeliver, p.MaxPending) >= 0 &&
		max(p.AckWait, p.BackoffMax, p.ConsumerTTL) <= MaxMillis && max(p.MaxDeliver, p.MaxPending) <= MaxPolicyCount &&
		(backsOff || p.BackoffFactor == 0) && (p.MaxDeliver == 0 || p.AckWait > 0 && p.DeadLetter != "")
}

// Wait returns how long the nth delivery of an entry may go unacknowledged.
func (p *Policy) Wait(n int64) int64 {
	switch {
	case p.BackoffFactor == 0:
		return p.AckWait
	case n <= 1:
		return min(p.AckWait, p.BackoffMax)
	}
	return int64(min(math.Ceil(float64(p.AckWait)*math.Pow(p.BackoffFactor, float64(n-1))), float64(p.BackoffMax)))
}

// Exhausts reports whether an entry that was delivered n times is not to be
// redelivered. That is always so of the count that XNACK FATAL sets.
func (p *Policy) Exhausts(n int64) bool {
	return n >= largeCount || (p.MaxDeliver > 0 && n >= p.MaxDeliver)
}

// LeaveOneDelivery lowers a count of deliveries, if need be, so that another is allowed.
func (p *Policy) LeaveOneDelivery(n int64) int64 {
	if p.Exhausts(n) {
		return max(p.MaxDeliver-1, 0)
	}
	return n
}

// Encode writes the policy without its Flow, for an effect, a checkpoint or a digest.
func (p Policy) Encode(w *codec.Writer) {
	w.Int(p.AckWait).Float(p.BackoffFactor).Int(p.BackoffMax).Int(p.MaxDeliver)
	w.Text(p.DeadLetter).Bool(p.DeadLetterNamed).Int(p.MaxPending).Int(p.ConsumerTTL)
}

// DecodePolicy reads what Encode wrote.
func DecodePolicy(r *codec.Reader) Policy {
	return Policy{r.Int(), r.Float(), r.Int(), r.Int(), r.Text(), r.Bool(), r.Int(), r.Int(), Flow{}}
}

// An Enforcement is a group's policy, with the leader's notes on applying it.
// The notes are neither logged nor stored, and start afresh with each policy.
type Enforcement struct {
	Policy // a copy, so that writing to it cannot change what is stored

	SweepAt  int64  // no consumer has been silent for too long before then
	RetryAt  int64  // when to try a dead letter again, after a failure
	Failure  string // why dead letters cannot be written, while that lasts
	Failures int64
}

// An activePolicy keeps the durable policy out of reach of whoever takes notes.
type activePolicy struct {
	Policy
	notes Enforcement
}

func activate(p Policy) *activePolicy { return &activePolicy{p, Enforcement{Policy: p}} }

const policyOverhead = 300

// Enforcement returns nil for a group without a policy.
func (g *Group) Enforcement() *Enforcement {
	if g.policy == nil {
		return nil
	}
	return &g.policy.notes
}

// Policy returns the group's policy.
func (g *Group) Policy() Policy {
	if g.policy == nil {
		return Policy{}
	}
	return g.policy.Policy
}

// SetPolicy replaces the policy. It governs the entries already pending too.
func (g GroupEditor) SetPolicy(p Policy) {
	g.stream.extraMemory -= g.policyMemory()
	g.policy, g.pending.ranking, g.dirty = nil, nil, true
	if p != (Policy{}) {
		g.policy = activate(p)
		g.stream.ensureUpkeep()
	}
	g.stream.extraMemory += g.policyMemory()
	g.setOrder(p.Flow.OrderBy, p.Flow.PerKey)
	g.setRate(p.Flow.Rate, p.Flow.RatePeriod)
}

func (g *Group) policyMemory() int {
	if g.policy == nil {
		return 0
	}
	return policyOverhead + len(g.policy.DeadLetter) + len(g.policy.Flow.OrderBy)
}

// Room returns how many more entries may become pending.
func (g *Group) Room() int {
	if g.policy == nil || g.policy.MaxPending == 0 {
		return NoLimit
	}
	return max(int(g.policy.MaxPending)-g.pending.length, 0)
}
