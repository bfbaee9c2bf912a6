package command

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
)

var aclCommands = []Command{
	{Name: "acl", Arity: -2, Summary: "Manages users and what they may do.", Subcommands: []Command{
		{Name: "setuser", Arity: -3, Flags: adminFlags, run: aclSetUser,
			Syntax: "username [rule [rule ...]]", Summary: "Makes or changes a user, durably, with all of the rules or none."},
		{Name: "getuser", Arity: 3, Flags: adminFlags, run: aclGetUser,
			Syntax: "username", Summary: "Describes a user."},
		{Name: "deluser", Arity: -3, Flags: adminFlags, run: aclDelUser,
			Syntax: "username [username ...]", Summary: "Deletes users, and closes their connections."},
		{Name: "list", Arity: 2, Flags: adminFlags, run: aclList,
			Summary: "Lists the users with their rules."},
		{Name: "users", Arity: 2, Flags: adminFlags, run: aclUsers,
			Summary: "Lists the users' names."},
		{Name: "whoami", Arity: 2, Flags: clientFlags, run: aclWhoAmI,
			Summary: "Returns this connection's user."},
		{Name: "cat", Arity: -2, Flags: clientFlags, run: aclCat,
			Syntax: "[category]", Summary: "Lists the categories, or the commands in one."},
		{Name: "log", Arity: -2, Flags: adminFlags, run: aclLog,
			Syntax: "[count | RESET]", Summary: "Returns the latest refusals, or forgets them."},
		{Name: "genpass", Arity: -2, Flags: clientFlags, run: aclGenPass,
			Syntax: "[bits]", Summary: "Returns a random password in hexadecimal, of 256 bits by default."},
		{Name: "dryrun", Arity: -4, Flags: adminFlags, run: aclDryRun,
			Syntax: "username command [arg [arg ...]]", Summary: "Says whether a user may run a command, without running it."},
		{Name: "load", Arity: 2, Flags: adminFlags, run: aclLoad,
			Summary: "Replaces all users with those of the aclfile."},
		{Name: "save", Arity: 2, Flags: adminFlags, run: aclSave,
			Summary: "Writes all users to the aclfile."},
		helpSubcommand,
	}},
}

const errNoACLFile = resp.Error("ERR This Redis instance is not configured to use an ACL file. " +
	"Users made with ACL SETUSER are durable without one.")

func aclSetUser(c *Call) (err error) {
	e, name, rules := c.engine, string(c.Args[2]), toStrings(c.Args[3:])
	user := e.users.byName[name]
	if user == nil {
		user, err = e.ruleParser().New(name, rules...)
	} else {
		user, err = e.ruleParser().Change(user, rules...)
	}
	if refused, ok := errors.AsType[*acl.RuleError](err); ok {
		return errorf("%s", refused.Reply())
	}
	if err != nil {
		return err
	}
	e.setUser(user)
	c.Out.OK()
	return nil
}

func aclGetUser(c *Call) error {
	user := c.engine.users.byName[string(c.Args[2])]
	if user == nil {
		c.Out.Null()
		return nil
	}
	writeSelector := func(s *acl.Selector) {
		c.Out.Field("commands").BulkString(strings.Join(s.CommandRules(), " "))
		c.Out.Field("keys").BulkString(strings.Join(s.KeyRules(), " "))
		c.Out.Field("channels").BulkString(strings.Join(s.ChannelRules(), " "))
	}
	c.Out.Map(6)
	c.Out.Field("flags").StringSet(user.Flags())
	c.Out.Field("passwords").Strings(user.Hashes)
	writeSelector(&user.Selectors[0])
	c.Out.Field("selectors").Array(len(user.Selectors) - 1)
	for _, s := range user.Selectors[1:] {
		c.Out.Map(3)
		writeSelector(&s)
	}
	return nil
}

func aclDelUser(c *Call) error {
	names, deleted := toStrings(c.Args[2:]), 0
	if slices.Contains(names, acl.DefaultUser) {
		return resp.Error("ERR The 'default' user cannot be removed")
	}
	for _, name := range names {
		if c.engine.users.byName[name] != nil {
			c.engine.deleteUser(name)
			deleted++
		}
	}
	c.Out.Int(deleted)
	return nil
}

func aclList(c *Call) error {
	users := &c.engine.users
	c.Out.Array(len(users.byName))
	for _, name := range users.names() {
		c.Out.BulkString(users.byName[name].String())
	}
	return nil
}

func aclUsers(c *Call) error {
	c.Out.Strings(c.engine.users.names())
	return nil
}

func aclWhoAmI(c *Call) error {
	c.Out.BulkString(c.session.user.Name)
	return nil
}

func aclCat(c *Call) error {
	switch {
	case len(c.Args) > 3:
		return errSubcommandSyntax(c)
	case len(c.Args) == 2:
		c.Out.Strings((^acl.Categories(0)).Names())
		return nil
	}
	category := acl.CategoryNamed(string(c.Args[2]))
	if category == 0 {
		return errorf("Unknown category '%s'", clip(c.Args[2], maxEchoLen))
	}
	var names []string
	for _, command := range c.engine.table.all {
		if command.Categories&category != 0 {
			names = append(names, command.FullName)
		}
	}
	c.Out.Strings(names)
	return nil
}

func aclGenPass(c *Call) (err error) {
	const maxBits = 4096
	bits := int64(256)
	switch {
	case len(c.Args) > 3:
		return errSubcommandSyntax(c)
	case len(c.Args) == 3:
		if bits, err = parseInt(c.Args[2]); err != nil {
			return err
		}
	}
	if bits <= 0 || bits > maxBits {
		return errorf("ACL GENPASS argument must be the number of bits for the output password, a positive number up to %d", maxBits)
	}
	random := make([]byte, (bits+7)/8)
	_, _ = rand.Read(random) // it never fails
	c.Out.BulkString(hex.EncodeToString(random)[:(bits+3)/4])
	return nil
}

func aclDryRun(c *Call) error {
	user, args := c.engine.users.byName[string(c.Args[2])], c.Args[3:]
	command, err := c.engine.table.resolve(args, nil)
	switch {
	case user == nil:
		return errorf("User '%s' not found", quoted(c.Args[2]))
	case command == nil:
		return errorf("Command '%s' not found", quoted(args[0]))
	case err != nil:
		return err
	}
	if d := c.engine.judge(user, command, args); d.reason != acl.Allowed {
		c.Out.BulkString(d.explainInFull())
	} else {
		c.Out.OK()
	}
	return nil
}

func aclLoad(c *Call) error {
	e := c.engine
	if e.config.ACLFile == "" {
		return errNoACLFile
	}
	named, err := e.configuredUsers()
	if err != nil {
		return errorf("%v. No user was changed.", err)
	}
	e.replaceUsers(e.users.names(), named)
	c.Out.OK()
	return nil
}

func aclSave(c *Call) error {
	e := c.engine
	if e.config.ACLFile == "" {
		return errNoACLFile
	}
	var all []*acl.User
	for _, name := range e.users.names() {
		all = append(all, e.users.byName[name])
	}
	text, err := e.ruleParser().FormatFile(all)
	if err == nil {
		err = e.host.WriteUserFile(text)
	}
	if err != nil {
		return errorf("cannot save the users: %v", err)
	}
	for _, user := range all {
		e.markConfigured(user.Name)
	}
	c.Out.OK()
	return nil
}
