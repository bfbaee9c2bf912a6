package command

import (
	"math"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

var keyListingCommands = []Command{
	{Name: "keys", Arity: 2, Flags: ReadOnly, Categories: acl.Keyspace | acl.Dangerous, run: matchingKeys,
		Syntax: "pattern", Summary: "Lists the keys that match a pattern."},
	{Name: "scan", Arity: -2, Flags: ReadOnly, run: scanKeys,
		Syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]", Summary: "Lists the keys, some at a time."},
	{Name: "randomkey", Arity: 1, Flags: ReadOnly, run: randomkey,
		Summary: "Picks a key at random."},
}

var databaseCommands = []Command{
	{Name: "dbsize", Arity: 1, Flags: ReadOnly | Fast, run: dbsize,
		Summary: "Counts the keys in the database."},
	{Name: "flushdb", Arity: -1, Flags: Write, Categories: acl.Keyspace | acl.Dangerous, run: flushdb,
		Syntax: "[ASYNC | SYNC]", Summary: "Deletes every key in the database."},
	{Name: "flushall", Arity: -1, Flags: Write, Categories: acl.Keyspace | acl.Dangerous, run: flushall,
		Syntax: "[ASYNC | SYNC]", Summary: "Deletes every key in every database."},
	{Name: "swapdb", Arity: 3, Flags: Write | Fast, Categories: acl.Keyspace | acl.Dangerous, run: swapdb,
		Syntax: "index1 index2", Summary: "Exchanges the contents of two databases."},
}

func matchingKeys(c *Call) error {
	filter := scanOptions{pattern: string(c.Args[1])}
	mark, n := c.Out.Mark(), 0
	for o := range c.DB.All() {
		if filter.matches(o.Key()) {
			c.Out.BulkString(o.Key())
			n++
		}
	}
	c.Out.InsertArray(mark, n)
	return nil
}

func scanKeys(c *Call) error {
	cursor, err := parseScanCursor(c.Args[1])
	if err != nil {
		return err
	}
	opts, err := c.parseScanOptions(c.Args[2:])
	if err != nil {
		return err
	}
	mark, n := c.Out.Mark(), 0
	cursor = c.DB.Scan(cursor, opts.count, func(o *keyspace.Object) {
		if (opts.kind == nil || is(opts.kind, o.Kind().String())) && opts.matches(o.Key()) {
			c.Out.BulkString(o.Key())
			n++
		}
	})
	c.finishScan(mark, n, cursor)
	return nil
}

func randomkey(c *Call) error {
	// Picks hit expired keys, which may stay for a while, so they must end.
	const maxPicks = 100
	for picks := 0; picks < maxPicks && c.DB.Len() > 0; picks++ {
		if o := c.DB.At(randomIndex(c.DB.Len())); o.Exists() {
			c.Out.BulkString(o.Key())
			return nil
		}
	}
	for o := range c.DB.All() {
		c.Out.BulkString(o.Key())
		return nil
	}
	c.Out.Null()
	return nil
}

func dbsize(c *Call) error {
	c.Out.Int(c.DB.Len())
	return nil
}

func flushdb(c *Call) error { return c.flush(c.DB) }

func flushall(c *Call) error { return c.flush(c.engine.keyspace.DBs()...) }

// flush treats ASYNC and SYNC alike: memory and disk are always freed later.
func (c *Call) flush(dbs ...*keyspace.DB) error {
	if len(c.Args) > 2 || (len(c.Args) == 2 && !is(c.Args[1], "async") && !is(c.Args[1], "sync")) {
		return errSyntax
	}
	for _, db := range dbs {
		c.engine.touchedAll(db)
		db.Flush()
	}
	c.engine.invalidateAll()
	if !c.nested() && c.session.replies == replyOn {
		c.session.sendDeferred() // Redis sends this invalidation ahead of the reply
	}
	c.Out.OK()
	return nil
}

func swapdb(c *Call) error {
	for i, invalid := range [...]resp.Error{"ERR invalid first DB index", "ERR invalid second DB index"} {
		if _, err := parseIntBetween(c.Args[1+i], math.MinInt32, math.MaxInt32); err != nil {
			return invalid
		}
	}
	a, err := c.parseDB(c.Args[1])
	if err != nil {
		return err
	}
	b, err := c.parseDB(c.Args[2])
	if err != nil {
		return err
	}
	if e := c.engine; a != b {
		e.touchedAll(a)
		e.touchedAll(b)
		e.keyspace.Swap(a.Index(), b.Index())
		e.touchedAll(a)
		e.touchedAll(b)
	}
	c.Out.OK()
	return nil
}
