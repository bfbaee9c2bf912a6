package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// DefaultUser is the user of a connection that has not signed in.
const DefaultUser = "default"

var (
	errNoSuchPassword = errors.New("The password you are trying to remove from the user does not exist")
	errBadHash        = errors.New("The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters")
	errUnclosed       = errors.New("Unmatched parenthesis in acl selector")

	// ErrBadName is for a name with a space or a NUL in it.
	ErrBadName = errors.New("Usernames can't contain spaces or null characters")
)

// A User is a name, its passwords and its permissions. Only a Parser makes one.
type User struct {
	Name    string
	Enabled bool
	NoPass  bool     // any password will do
	Hashes  []string // of the passwords
	// Selectors begins with the user's own permissions. The rest were given in parentheses.
	Selectors []Selector
	// Unrestricted means that Check would allow every request.
	Unrestricted bool

	skipSanitize bool // shown as Redis shows it, and otherwise ignored
}

// HashPassword returns the form in which a password is kept.
func HashPassword(password string) string {
	sum := sha256.Sum256([]byte(password))
	return hex.EncodeToString(sum[:])
}

// Accepts reports whether the password signs the user in. u may be nil. The time
// that it takes does not depend on how near the password is.
func (u *User) Accepts(password string) bool {
	given, matches := []byte(HashPassword(password)), 0
	if u == nil {
		return false
	}
	for _, hash := range u.Hashes {
		matches |= subtle.ConstantTimeCompare(given, []byte(hash))
	}
	return u.Enabled && (u.NoPass || matches == 1)
}

// Flags returns the user's rules that are neither passwords nor permissions.
func (u *User) Flags() []string {
	flags := []string{"off"}
	if u.Enabled {
		flags[0] = "on"
	}
	if u.NoPass {
		flags = append(flags, "nopass")
	}
	if u.skipSanitize {
		return append(flags, "skip-sanitize-payload")
	}
	return append(flags, "sanitize-payload")
}

// Rules returns rules that make a new user equal to u. None has a line break.
func (u *User) Rules() []string {
	rules := u.Flags()
	for _, hash := range u.Hashes {
		rules = append(rules, "#"+hash)
	}
	rules = append(rules, u.Selectors[0].allRules()...)
	for _, s := range u.Selectors[1:] {
		rules = append(rules, "("+strings.Join(s.allRules(), " ")+")")
	}
	return rules
}

// String returns the user's line in ACL LIST and in an ACL file.
func (u *User) String() string { return "user " + u.Name + " " + strings.Join(u.Rules(), " ") }

// A RuleError is a rule that was refused.
type RuleError struct {
	rule   string
	number int // from 1
	reason error
}

// Error is fit for a log: it does not quote a rule that could be a password.
func (e *RuleError) Error() string {
	if strings.IndexAny(e.rule, "+-~%&") == 0 {
		return fmt.Sprintf("rule %d (%q): %v", e.number, e.rule, e.reason)
	}
	return fmt.Sprintf("rule %d: %v", e.number, e.reason)
}

// Reply is Redis's wording, for the client that sent the rule.
func (e *RuleError) Reply() string {
	if errors.Is(e.reason, errUnclosed) {
		return fmt.Sprintf("%v starting at '%s'.", e.reason, e.rule)
	}
	return fmt.Sprintf("Error in ACL SETUSER modifier '%s': %v", e.rule, e.reason)
}

// A Parser turns rules into users.
type Parser struct {
	Commands    Commands
	AllChannels bool // what a new user or selector starts with
}

// New returns a user that has nothing but the rules.
func (p Parser) New(name string, rules ...string) (*User, error) {
	if hasSpace(name) {
		return nil, ErrBadName
	}
	return p.Change(&User{Name: name, Selectors: []Selector{p.newSelector()}}, rules...)
}

// Default returns the default user of a new server, which may do anything.
func (p Parser) Default() *User {
	all := p.newSelector()
	all.allKeys, all.allChannels, all.startsWithAll = true, true, true
	all.allow(p.Commands, true, func(Command) bool { return true })
	return &User{Name: DefaultUser, Enabled: true, NoPass: true, Selectors: []Selector{all}, Unrestricted: true}
}

// WithPasswords returns a copy of u that has only these hashes, or with none
// takes any password.
func (u *User) WithPasswords(hashes ...string) *User {
	changed := *u
	changed.Hashes, changed.NoPass = hashes, len(hashes) == 0
	return &changed
}

// Change returns a copy of old with the rules applied, or a *RuleError.
func (p Parser) Change(old *User, rules ...string) (*User, error) {
	rules, err := joinSelectors(rules)
	if err != nil {
		return nil, err
	}
	u := *old
	u.Hashes, u.Selectors = slices.Clone(u.Hashes), slices.Clone(u.Selectors)
	u.Selectors[0] = u.Selectors[0].clone()
	for i, rule := range rules {
		if err := p.apply(&u, rule); err != nil {
			return nil, &RuleError{rule, i + 1, err}
		}
	}
	own := &u.Selectors[0]
	u.Unrestricted = own.allKeys && own.allChannels && !slices.Contains(own.allowed, false)
	return &u, nil
}

// joinSelectors makes one rule of each selector that was given as several words.
func joinSelectors(words []string) ([]string, error) {
	var rules []string
	for len(words) > 0 {
		n := 1
		if strings.HasPrefix(words[0], "(") {
			n += slices.IndexFunc(words, func(w string) bool { return strings.HasSuffix(w, ")") })
			if n == 0 {
				return nil, &RuleError{words[0], len(rules) + 1, errUnclosed}
			}
		}
		rules, words = append(rules, strings.Join(words[:n], " ")), words[n:]
	}
	return rules, nil
}

func (p Parser) apply(u *User, rule string) error {
	switch word := lower(rule); word {
	case "":
	case "on", "off":
		u.Enabled = word == "on"
	case "nopass", "resetpass":
		u.NoPass, u.Hashes = word == "nopass", nil
	case "sanitize-payload", "skip-sanitize-payload":
		u.skipSanitize = word != "sanitize-payload"
	case "clearselectors":
		u.Selectors = u.Selectors[:1]
	case "reset":
		*u = User{Name: u.Name, Selectors: []Selector{p.newSelector()}}
	default:
		switch rule[0] {
		case '>', '<', '#', '!':
			return u.changePassword(rule[0], rule[1:])
		case '(':
			return p.addSelector(u, rule[1:len(rule)-1])
		}
		return u.Selectors[0].apply(rule, p.Commands)
	}
	return nil
}

func (u *User) changePassword(sign byte, hash string) error {
	if sign == '>' || sign == '<' {
		hash = HashPassword(hash)
	} else if len(hash) != 2*sha256.Size || strings.Trim(hash, "0123456789abcdef") != "" {
		return errBadHash
	}
	switch i, add := slices.Index(u.Hashes, hash), sign == '>' || sign == '#'; {
	case add && i < 0:
		u.Hashes, u.NoPass = append(u.Hashes, hash), false
	case i < 0:
		return errNoSuchPassword
	case !add:
		u.Hashes = slices.Delete(u.Hashes, i, i+1)
	}
	return nil
}

func (p Parser) addSelector(u *User, rules string) error {
	s := p.newSelector()
	for _, rule := range words(rules) {
		if err := s.apply(rule, p.Commands); err != nil {
			return err
		}
	}
	u.Selectors = append(u.Selectors, s)
	return nil
}

// words splits at ASCII spaces only: any other may be part of a pattern or password.
func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n", r) })
}
