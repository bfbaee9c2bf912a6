package command

import (
	"errors"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

var xgroupSubcommands = []Command{
	{Name: "create", Arity: -5, Flags: Write | DenyOOM, Keys: keyAt(2, KeyRW|KeyInsert), run: xgroupCreate,
		Syntax: "key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]", Summary: "Creates a group, which reads on from an ID."},
	{Name: "setid", Arity: -5, Flags: Write, Keys: keyAt(2, KeyRW|KeyUpdate), run: xgroupSetID,
		Syntax: "key group <id | $> [ENTRIESREAD entries-read]", Summary: "Moves a group's cursor."},
	{Name: "destroy", Arity: 4, Flags: Write, Keys: keyAt(2, KeyRW|KeyDelete), run: xgroupDestroy,
		Syntax: "key group", Summary: "Removes a group, with its consumers and pending list."},
	{Name: "createconsumer", Arity: 5, Flags: Write | DenyOOM, Keys: keyAt(2, KeyRW|KeyInsert), run: xgroupCreateConsumer,
		Syntax: "key group consumer", Summary: "Adds a consumer to a group."},
	{Name: "delconsumer", Arity: 5, Flags: Write, Keys: keyAt(2, KeyRW|KeyDelete), run: xgroupDelConsumer,
		Syntax: "key group consumer", Summary: "Removes a consumer, and discards its pending entries."},
	xgroupConfigSubcommand,
	helpSubcommand,
}

// parseGroupOptions checks the options of CREATE and SETID. Lag is always
// exact, so ENTRIESREAD has nothing to add.
func parseGroupOptions(c *Call) (mkStream bool, err error) {
	for args := c.Args[5:]; len(args) > 0; args = args[1:] {
		switch {
		case is(args[0], "mkstream") && c.Command.Name == "create":
			mkStream = true
		case is(args[0], "entriesread") && len(args) > 1:
			args = args[1:]
			if n, err := parseInt(args[0]); err != nil {
				return false, err
			} else if n < -1 {
				return false, resp.Error("ERR value for ENTRIESREAD must be positive or -1")
			}
		default:
			return false, errSubcommandSyntax(c)
		}
	}
	return mkStream, nil
}

const errGroupWithoutStream = resp.Error("ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want " +
	"to use the MKSTREAM option to create an empty stream automatically.")

// groupStream looks up the stream of an XGROUP subcommand.
func (c *Call) groupStream() (keyspace.Stream, error) {
	s, err := c.DB.Stream(c.Args[2])
	if err == nil && !s.Exists() {
		err = errGroupWithoutStream
	}
	return s, err
}

// namedGroup looks up the group of an XGROUP subcommand.
func (c *Call) namedGroup() (keyspace.Stream, keyspace.Group, error) {
	s, err := c.groupStream()
	g := s.Group(c.Args[3])
	if err == nil && !g.Exists() {
		err = errNoGroup(c.Args[2], c.Args[3])
	}
	return s, g, err
}

func xgroupCreate(c *Call) error {
	mkStream, err := parseGroupOptions(c)
	if err != nil {
		return err
	}
	s, err := c.groupStream()
	if mkStream && errors.Is(err, errGroupWithoutStream) {
		err = nil
	}
	var id stream.ID
	switch {
	case err != nil:
	case len(c.Args) > 8:
		err = errSubcommandSyntax(c)
	case string(c.Args[4]) != "$":
		id, err = parseID(c.Args[4])
	case s.Exists():
		id = s.Counters().LastID
	}
	switch {
	case err != nil:
		return err
	case s.Group(c.Args[3]).Exists():
		return resp.Error("BUSYGROUP Consumer Group name already exists")
	case !s.Exists():
		s = c.createStream(c.Args[2])
		c.engine.touched(keyName{c.DB.Index(), s.Key()})
	}
	s.CreateGroup(c.Args[3], id)
	c.announce(s.Object, config.EventStream, "xgroup-create")
	c.Out.OK()
	return nil
}

func xgroupSetID(c *Call) error {
	if _, err := parseGroupOptions(c); err != nil {
		return err
	}
	s, g, err := c.namedGroup()
	if err != nil {
		return err
	}
	if len(c.Args) > 7 {
		return errSubcommandSyntax(c)
	}
	id := s.Counters().LastID
	if string(c.Args[4]) != "$" {
		if id, err = parseBound(c.Args[4], 0); err != nil {
			return err
		}
	}
	g.SetLastID(id)
	c.announce(s.Object, config.EventStream, "xgroup-setid")
	c.Out.OK()
	return nil
}

func xgroupDestroy(c *Call) error {
	s, err := c.groupStream()
	g := s.Group(c.Args[3])
	if c.Out.Flag(g.Exists()); g.Exists() {
		g.Destroy()
		c.announce(s.Object, config.EventStream, "xgroup-destroy")
		c.wakeReaders(s)
	}
	return err
}

func xgroupCreateConsumer(c *Call) error {
	s, g, err := c.namedGroup()
	if err != nil {
		return err
	}
	isNew := g.Consumer(c.Args[4]) == nil
	if c.Out.Flag(isNew); isNew {
		c.seeConsumer(s, g, c.Args[4])
	}
	return nil
}

func xgroupDelConsumer(c *Call) error {
	s, g, err := c.namedGroup()
	if err != nil {
		return err
	}
	consumer := g.Consumer(c.Args[4])
	if consumer == nil {
		c.Out.Int(0)
		return nil
	}
	c.Out.Int(consumer.Pending())
	g.DeleteConsumer(consumer)
	c.announce(s.Object, config.EventStream, "xgroup-delconsumer")
	return nil
}
