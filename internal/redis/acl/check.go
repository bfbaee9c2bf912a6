package acl

import (
	"slices"
	"unsafe"

	"github.com/millrace/millrace/internal/redis/glob"
)

// A Request is a command that a user wants to run.
type Request struct {
	Command int  // its ID
	Public  bool // every user may run it
	Args    [][]byte
	Keys    []KeyUse
	// Channels is how many arguments, from the first on, are channels. If they
	// are Patterns, a rule must name each exactly.
	Channels int
	Patterns bool
}

// A KeyUse is a key among a Request's arguments.
type KeyUse struct {
	Index  int
	Access Access
}

// A Reason is why something was refused.
type Reason uint8

// The reasons. Of those that several selectors give, the latest here is reported.
const (
	Allowed Reason = iota
	DeniedCommand
	DeniedKey
	DeniedChannel
	DeniedPassword
	DeniedCertificate
	Reasons // how many there are
)

// String returns the reason's name in ACL LOG.
func (r Reason) String() string {
	return [...]string{"", "command", "key", "channel", "auth", "tls-cert"}[r]
}

// Check judges a request. index is that of the key or channel that is refused.
func (u *User) Check(r *Request) (reason Reason, index int) {
	for i := range u.Selectors {
		switch why, at := u.Selectors[i].check(r); {
		case why == Allowed:
			return Allowed, 0
		case why > reason, why == reason && at > index:
			reason, index = why, at
		}
	}
	return reason, index
}

// MayReadAnyKey reports whether one selector allows both the request and
// reading keys that it does not name.
func (u *User) MayReadAnyKey(r *Request) bool {
	return slices.ContainsFunc(u.Selectors, func(s Selector) bool {
		reason, _ := s.check(r)
		return reason == Allowed &&
			(s.allKeys || slices.ContainsFunc(s.keys, func(k keyPattern) bool { return k.pattern == "*" && k.access&Reads != 0 }))
	})
}

// MayListen reports whether the user may stay subscribed to a channel or pattern.
func (u *User) MayListen(name string, isPattern bool) bool {
	return slices.ContainsFunc(u.Selectors, func(s Selector) bool { return s.allowsChannel(name, isPattern) })
}

func (s *Selector) check(r *Request) (Reason, int) {
	if !s.allowed[r.Command] && !r.Public && !s.allowsFirstArg(r) {
		return DeniedCommand, 0
	}
	for _, key := range r.Keys {
		if !s.allowsKey(view(r.Args[key.Index]), key.Access) {
			return DeniedKey, key.Index
		}
	}
	for i := 1; i <= r.Channels; i++ {
		if !s.allowsChannel(view(r.Args[i]), r.Patterns) {
			return DeniedChannel, i
		}
	}
	return Allowed, 0
}

func (s *Selector) allowsFirstArg(r *Request) bool {
	allowed := s.firstArgs[r.Command]
	return len(allowed) > 0 && len(r.Args) > 1 && slices.Contains(allowed, lower(view(r.Args[1])))
}

func (s *Selector) allowsKey(key string, access Access) bool {
	return s.allKeys || slices.ContainsFunc(s.keys, func(k keyPattern) bool {
		return k.access&access == access && glob.Match(k.pattern, key)
	})
}

func (s *Selector) allowsChannel(name string, isPattern bool) bool {
	if isPattern {
		return s.allChannels || slices.Contains(s.channels, name)
	}
	return s.allChannels || slices.ContainsFunc(s.channels, func(pattern string) bool { return glob.Match(pattern, name) })
}

// view spares each command a copy of its keys. The string must not be kept.
func view(arg []byte) string {
	return unsafe.String(unsafe.SliceData(arg), len(arg)) // only read, and only during the call
}
