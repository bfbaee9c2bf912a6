package values

import (
	"math"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// A TimeForm is one of the four ways to write when something expires. The zero
// value is none of them.
type TimeForm struct {
	UnitMs   int64
	relative bool
}

// The forms.
var (
	InSeconds = TimeForm{UnitMs: 1000, relative: true}
	InMs      = TimeForm{UnitMs: 1, relative: true}
	AtSeconds = TimeForm{UnitMs: 1000}
	AtMs      = TimeForm{UnitMs: 1}
)

// TimeFormOf returns the form that an option such as EX introduces, if it does.
func TimeFormOf(option []byte) (form TimeForm, ok bool) {
	switch {
	case resp.Is(option, "ex"):
		return InSeconds, true
	case resp.Is(option, "px"):
		return InMs, true
	case resp.Is(option, "exat"):
		return AtSeconds, true
	case resp.Is(option, "pxat"):
		return AtMs, true
	}
	return TimeForm{}, false
}

// Origin returns the Unix ms from which the form counts.
func (f TimeForm) Origin(c *engine.Call) int64 {
	if f.relative {
		return c.Now
	}
	return 0
}

// Parse reads a time, which is written as least or more, and returns it in Unix ms.
func (f TimeForm) Parse(c *engine.Call, arg []byte, least int64) (int64, error) {
	n, err := resp.IntArg(arg)
	if err != nil {
		return 0, err
	}
	if n < max(least, math.MinInt64/f.UnitMs) || n > (math.MaxInt64-f.Origin(c))/f.UnitMs {
		return 0, ErrExpireTime(c)
	}
	return f.Origin(c) + n*f.UnitMs, nil
}

// ErrExpireTime refuses a time that is out of range.
func ErrExpireTime(c *engine.Call) error {
	return resp.Errorf("invalid expire time in '%s' command", c.Command.FullName)
}

// A Condition limits when an expiry, a score or a name is changed.
type Condition struct {
	NX, XX, GT, LT bool
}

// Add takes in an option, and reports whether it is one of the four.
func (when *Condition) Add(option []byte) bool {
	switch {
	case resp.Is(option, "nx"):
		when.NX = true
	case resp.Is(option, "xx"):
		when.XX = true
	case resp.Is(option, "gt"):
		when.GT = true
	case resp.Is(option, "lt"):
		when.LT = true
	default:
		return false
	}
	return true
}

// For returns the command that runs with this form.
func (f TimeForm) For(run func(*engine.Call, TimeForm) error) func(*engine.Call) error {
	return func(c *engine.Call) error { return run(c, f) }
}

// Allows reports whether next may replace current, which is 0 for never.
func (when Condition) Allows(current, next int64) bool {
	if current == 0 {
		return !when.XX && !when.GT
	}
	return !when.NX && (!when.GT || next > current) && (!when.LT || next < current)
}

// ExpireAt gives a key an expiry, or deletes it if that time has come.
func ExpireAt(c *engine.Call, o *keyspace.Object, at int64) {
	if at <= c.ExpiredUpTo() {
		c.Delete(o)
		return
	}
	o.SetExpireAt(at)
	c.Changed(o, config.EventGeneric, "expire")
}

// ClearExpiry reports whether the key had one.
func ClearExpiry(c *engine.Call, o *keyspace.Object) bool {
	if o.ExpireAt() == 0 {
		return false
	}
	o.SetExpireAt(0)
	c.Changed(o, config.EventGeneric, "persist")
	return true
}

// ExpiresAtOnce reports whether a value that expires at this time, unless 0, is
// not worth storing. If so it deletes old, which that value would have replaced.
func ExpiresAtOnce(c *engine.Call, old *keyspace.Object, at int64) bool {
	if at == 0 || at > c.ExpiredUpTo() {
		return false
	}
	if old.Exists() {
		c.Delete(old)
	}
	return true
}
