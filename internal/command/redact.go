package command

import (
	"slices"

	"github.com/millrace/millrace/internal/config"
)

// A redactor hides passwords and user names from MONITOR and the slow log.
type redactor struct {
	secretDirectives []string // read on first use
}

// shown returns the call's argument i as others may see it. It does not rely on
// the call being well formed, since a mistyped command holds a real password.
func (r *redactor) shown(c *Call, i int) []byte {
	var secret bool
	switch c.Command.FullName {
	case "auth":
		secret = i >= 1
	case "hello":
		secret = i >= 2 && (is(c.Args[i-1], "auth") || is(c.Args[i-2], "auth"))
	case "acl|setuser", "acl|getuser", "acl|deluser":
		secret = i >= 2
	case "config|set":
		if r.secretDirectives == nil {
			r.secretDirectives = config.Secrets()
		}
		secret = i >= 3 && slices.ContainsFunc(r.secretDirectives, func(name string) bool { return is(c.Args[i-1], name) })
	}
	if secret {
		return []byte("(redacted)")
	}
	return c.Args[i]
}
