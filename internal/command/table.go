package command

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/redis/acl"
)

// A family is a group of commands, as Redis's documentation groups them.
type family struct {
	group    string
	category acl.Categories
	commands []Command
}

func families() []family {
	return []family{
		{"connection", acl.Connection, connectionCommands},
		{"connection", acl.Connection, clientCommands},
		{"server", acl.Connection, introspectionCommands},
		{"server", 0, serverCommands},
		{"server", 0, aclCommands},
		{"cluster", 0, clusterCommands},

		{"generic", acl.Keyspace, slices.Concat(keyCommands, keyListingCommands, expireCommands, objectCommands, sortCommands, dumpCommands)},
		{"server", acl.Keyspace, databaseCommands},
		{"server", 0, memoryCommands},
		{"string", acl.String, slices.Concat(stringCommands, stringSetCommands, counterCommands)},
		{"bitmap", acl.Bitmap, bitmapCommands},
		{"list", acl.List, slices.Concat(listCommands, listPopCommands)},
		{"hash", acl.Hash, slices.Concat(hashCommands, fieldExpiryCommands)},
		{"set", acl.Set, setCommands},
		{"sorted-set", acl.SortedSet, slices.Concat(zsetCommands, zsetRangeCommands, zsetPopCommands, zsetAlgebraCommands)},

		{"server", 0, persistenceCommands},
		{"server", 0, syncCommands},
		{"server", 0, groupCommands},
		{"sentinel", acl.Connection, sentinelCommands},
		{"generic", acl.Connection, waitCommands},

		{"pubsub", 0, pubSubCommands},
		{"transactions", acl.Transaction, transactionCommands},
		{"scripting", acl.Scripting, scriptingCommands},

		{"stream", acl.Stream, slices.Concat(streamCommands, queueCommands, surveyCommands)},
	}
}

// maxNameLen is longer than any command's name.
const maxNameLen = 32

// A Table is every command. Each Engine has its own, which holds its statistics.
type Table struct {
	byName map[string]*Command
	top    []*Command // by name
	all    []*Command // by id, subcommands included
	// sentinel is the table of the Sentinel port.
	sentinel *Table
}

// NewTable builds the table.
func NewTable() *Table {
	t := &Table{byName: map[string]*Command{}}
	for _, f := range families() {
		for _, declared := range f.commands {
			c := &declared
			t.add(c, f, nil)
			t.byName[c.Name] = c
			t.top = append(t.top, c)
		}
	}
	t.sentinel = t.forSentinel()
	slices.SortFunc(t.top, func(a, b *Command) int { return strings.Compare(a.Name, b.Name) })
	return t
}

func (t *Table) add(c *Command, f family, parent *Command) {
	c.FullName, c.Group, c.id, c.parent = c.Name, f.group, len(t.all), parent
	if parent != nil {
		c.FullName = parent.Name + "|" + c.Name
	}
	c.locality = localityOf(c)
	if c.Categories == 0 && len(c.Subcommands) == 0 {
		c.Categories = f.category
	}
	c.Categories |= impliedCategories(c)
	if slices.ContainsFunc(c.Keys, func(k KeySpec) bool { return k.Counted || k.Keyword != "" }) {
		c.Flags |= MovableKeys
	}
	t.all = append(t.all, c)
	c.Subcommands = slices.Clone(c.Subcommands)
	for i := range c.Subcommands {
		t.add(&c.Subcommands[i], f, c)
	}
}

func impliedCategories(c *Command) acl.Categories {
	var implied acl.Categories
	for flag, categories := range map[Flags]acl.Categories{
		Write: acl.Write, ReadOnly: acl.Read, Admin: acl.Admin | acl.Dangerous,
		PubSub: acl.PubSub, Fast: acl.Fast, Blocking: acl.Blocking,
	} {
		if c.has(flag) {
			implied |= categories
		}
	}
	if c.Categories&acl.Scripting != 0 {
		implied &^= acl.Read
	}
	if (implied|c.Categories)&acl.Fast == 0 {
		implied |= acl.Slow
	}
	return implied
}

// Commands returns the commands in order of name, without their subcommands.
func (t *Table) Commands() []*Command { return t.top }

// named returns the command with this name in any letter case, or nil.
func (t *Table) named(name []byte) *Command {
	if len(name) > maxNameLen {
		return nil
	}
	var lower [maxNameLen]byte
	for i, b := range name {
		lower[i] = toLower(b)
	}
	return t.byName[string(lower[:len(name)])]
}

func (c *Command) subcommand(name []byte) *Command {
	for i := range c.Subcommands {
		if is(name, c.Subcommands[i].Name) {
			return &c.Subcommands[i]
		}
	}
	return nil
}

// resolve finds the command or subcommand that args call, and checks its arity.
// The command is nil only if it is unknown. likely, if not nil, is tried first.
func (t *Table) resolve(args [][]byte, likely *Command) (*Command, error) {
	c := likely
	if c == nil || c.parent != nil || !is(args[0], c.Name) {
		if c = t.named(args[0]); c == nil {
			return nil, errUnknownCommand(args)
		}
	}
	if len(c.Subcommands) > 0 && len(args) > 1 {
		parent := c
		if c = parent.subcommand(args[1]); c == nil {
			return nil, errorf("unknown subcommand '%s'. Try %s HELP.", clip(args[1], maxEchoLen), strings.ToUpper(parent.Name))
		}
	}
	if !c.accepts(len(args)) {
		return c, errArity(c)
	}
	return c, nil
}

// help is the HELP subcommand of any command.
func help(c *Call) error {
	parent := c.Command.parent
	c.Out.Array(1 + 2*len(parent.Subcommands))
	c.Out.Simple(strings.ToUpper(parent.Name) + " <subcommand> [<argument> ...], where the subcommand is one of:")
	for i := range parent.Subcommands {
		sub := &parent.Subcommands[i]
		c.Out.Simple(strings.TrimSpace(strings.ToUpper(sub.Name) + " " + sub.Syntax))
		c.Out.Simple("    " + sub.Summary)
	}
	return nil
}

var helpSubcommand = Command{Name: "help", Arity: 2, Flags: Loading | Stale, Summary: "Lists the subcommands.", run: help}
