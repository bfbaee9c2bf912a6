package engine

import (
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
)

// Rename applies rename-command directives, in order. As in Redis, access rules, statistics
// and errors keep a command's own name. A new name is a secret, so no error quotes one.
func (t *Table) Rename(renames []config.Rename) error {
	for i, r := range renames {
		c := t.byName[r.From]
		switch {
		case c == nil && acl.IsRedisOnly(r.From):
			continue
		case c == nil:
			return fmt.Errorf("rename-command number %d: there is no command %.40q, or it has been renamed already", i+1, r.From)
		case t.byName[r.To] != nil && r.To != r.From:
			return fmt.Errorf("rename-command number %d: the new name of %q is taken", i+1, c.Name)
		}
		delete(t.byName, r.From)
		c.renamed = true
		if r.To == "" {
			t.disable(c)
			continue
		}
		t.byName[r.To], t.replayed.byName[r.To] = c, c
		t.longestName = max(t.longestName, len(r.To))
		t.replayed.longestName = t.longestName
	}
	return nil
}

func (t *Table) disable(c *Command) {
	t.Top = slices.DeleteFunc(t.Top, func(other *Command) bool { return other == c })
	c.Disabled = true
	for i := range c.Subcommands {
		c.Subcommands[i].Disabled = true
	}
}

// renamedTo looks up a name that is too long to be a command's own, such as a random one that serves as a password.
func (t *Table) renamedTo(name []byte) *Command {
	if len(name) > t.longestName {
		return nil
	}
	lower := make([]byte, len(name))
	for i, b := range name {
		lower[i] = resp.ToLower(b)
	}
	return t.byName[string(lower)]
}

// Renames reports whether any of the commands has lost its own name.
func (t *Table) Renames(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return t.byName[name] == nil || t.byName[name].renamed })
}
