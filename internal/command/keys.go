package command

import (
	"slices"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

var keyCommands = []Command{
	{Name: "del", Arity: -2, Flags: Write, Keys: keysFrom(1, -1, 1, KeyRM|KeyDelete), run: del,
		Syntax: "key [key ...]", Summary: "Deletes keys."},
	{Name: "unlink", Arity: -2, Flags: Write | Fast, Keys: keysFrom(1, -1, 1, KeyRM|KeyDelete), run: del,
		Syntax: "key [key ...]", Summary: "Deletes keys, as DEL does."},
	{Name: "exists", Arity: -2, Flags: ReadOnly | Fast, Keys: keysFrom(1, -1, 1, KeyRO), run: countKeys(inspecting),
		Syntax: "key [key ...]", Summary: "Counts the keys that exist."},
	{Name: "touch", Arity: -2, Flags: ReadOnly | Fast, Keys: keysFrom(1, -1, 1, KeyRO), run: countKeys(keyspace.CountHits),
		Syntax: "key [key ...]", Summary: "Counts the keys that exist, and resets their idle time."},
	{Name: "type", Arity: 2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO), run: keyType,
		Syntax: "key", Summary: "Names the type of a key."},
	{Name: "rename", Arity: 3, Flags: Write, run: rename,
		Keys:   slices.Concat(keyAt(1, keyPopped), keyAt(2, KeyOW|KeyUpdate)),
		Syntax: "key newkey", Summary: "Renames a key, replacing any that has the name."},
	{Name: "renamenx", Arity: 3, Flags: Write | Fast, run: renamenx,
		Keys:   slices.Concat(keyAt(1, keyPopped), keyAt(2, KeyOW|KeyInsert)),
		Syntax: "key newkey", Summary: "Renames a key if the name is free."},
	{Name: "copy", Arity: -3, Flags: Write | DenyOOM, run: copyKey,
		Keys:   slices.Concat(keyAt(1, KeyRO|KeyAccess), keyAt(2, KeyOW|KeyUpdate)),
		Syntax: "source destination [DB destination-db] [REPLACE]", Summary: "Copies a key."},
	{Name: "move", Arity: 3, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyAccess|KeyUpdate), run: moveKey,
		Syntax: "key db", Summary: "Moves a key to another database."},
}

const errSameObject = resp.Error("ERR source and destination objects are the same")

// inspecting is the access of a command that asks about a key without using it.
const inspecting = keyspace.CountHits | keyspace.NoTouch

// lookupToRead looks up a key for a command that may write, but reads this key:
// a miss is counted and announced.
func (c *Call) lookupToRead(key []byte) *keyspace.Object { return c.DB.LookupAs(key, c.readAccess()) }

func (c *Call) readAccess() keyspace.Access {
	if c.session.noTouch {
		return inspecting
	}
	return keyspace.CountHits
}

func (c *Call) deleteIfExists(key []byte) (deleted bool) {
	o := c.DB.Peek(key)
	if o.Exists() {
		c.delete(o)
	}
	return o.Exists()
}

func del(c *Call) error {
	c.Out.Int(countSuccesses(c.Args[1:], c.deleteIfExists))
	return nil
}

func countKeys(access keyspace.Access) func(*Call) error {
	return func(c *Call) error {
		c.Out.Int(countSuccesses(c.Args[1:], func(key []byte) bool { return c.DB.LookupAs(key, access).Exists() }))
		return nil
	}
}

func keyType(c *Call) error {
	if o := c.DB.LookupAs(c.Args[1], inspecting); o.Exists() {
		c.Out.Simple(o.Kind().String())
	} else {
		c.Out.Simple("none")
	}
	return nil
}

func rename(c *Call) error {
	_, err := c.renameKey(updateCondition{})
	c.Out.OK()
	return err
}

func renamenx(c *Call) error {
	renamed, err := c.renameKey(updateCondition{nx: true})
	c.Out.Flag(renamed)
	return err
}

func (c *Call) renameKey(when updateCondition) (renamed bool, err error) {
	o := c.DB.Lookup(c.Args[1])
	if !o.Exists() {
		return false, errNoSuchKey
	}
	replaced := c.DB.Peek(c.Args[2])
	if replaced.Exists() {
		if replaced == o || when.nx {
			return false, nil
		}
		replaced.Delete()
	}
	c.relocate(o, c.DB, c.Args[2], "rename_from", "rename_to")
	c.announceReplaced(replaced, o)
	return true, nil
}

// relocate moves o to a free name, with an event for each of its names.
func (c *Call) relocate(o *keyspace.Object, db *keyspace.DB, key []byte, fromEvent, toEvent string) {
	from := keyName{c.DB.Index(), o.Key()}
	o.MoveTo(db, key)
	c.engine.changed(from, config.EventGeneric, fromEvent)
	c.changed(o, config.EventGeneric, toEvent)
}

// announceReplaced tells subscribers that o took the place of old, if any.
func (c *Call) announceReplaced(old, o *keyspace.Object) {
	if !old.Exists() {
		return
	}
	c.announce(o, config.EventOverwritten, "overwritten")
	if old.Kind() != o.Kind() {
		c.announce(o, config.EventTypeChanged, "type_changed")
	}
}

func (c *Call) parseDB(arg []byte) (*keyspace.DB, error) {
	index, err := c.parseDBIndex(arg)
	if err != nil {
		return nil, err
	}
	return c.engine.keyspace.DB(index), nil
}

func moveKey(c *Call) error {
	db, err := c.parseDB(c.Args[2])
	if err != nil {
		return err
	}
	if db == c.DB {
		return errSameObject
	}
	o := c.DB.Lookup(c.Args[1])
	movable := o.Exists() && !db.Lookup(c.Args[1]).Exists()
	if movable {
		c.relocate(o, db, c.Args[1], "move_from", "move_to")
	}
	c.Out.Flag(movable)
	return nil
}

func (c *Call) parseCopyOptions() (db *keyspace.DB, replace bool, err error) {
	db = c.DB
	for i := 3; i < len(c.Args) && err == nil; i++ {
		switch {
		case is(c.Args[i], "replace"):
			replace = true
		case is(c.Args[i], "db") && i+1 < len(c.Args):
			i++
			db, err = c.parseDB(c.Args[i])
		default:
			err = errSyntax
		}
	}
	return db, replace, err
}

func copyKey(c *Call) error {
	db, replace, err := c.parseCopyOptions()
	if err != nil {
		return err
	}
	if db == c.DB && string(c.Args[1]) == string(c.Args[2]) {
		return errSameObject
	}
	o := c.lookupToRead(c.Args[1])
	if !o.Exists() {
		c.Out.Flag(false)
		return nil
	}
	if o.Memory() > c.engine.config.MaxWriteSize {
		return errWriteTooBig
	}
	if err := c.authorizeDeadLetters(o); err != nil {
		return err
	}
	replaced := db.Lookup(c.Args[2])
	if replaced.Exists() {
		if !replace {
			c.Out.Flag(false)
			return nil
		}
		replaced.Delete()
	}
	copied := o.CopyTo(db, c.Args[2])
	c.changed(copied, config.EventGeneric, "copy_to")
	c.announceReplaced(replaced, copied)
	c.Out.Flag(true)
	return nil
}
