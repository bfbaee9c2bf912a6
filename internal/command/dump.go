package command

import (
	"errors"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/rdb"
	"github.com/millrace/millrace/internal/state/stream"
)

var dumpCommands = []Command{
	{Name: "dump", Arity: 2, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: dump,
		Syntax: "key", Summary: "Returns a value in the form that RESTORE takes, here or on Redis."},
	{Name: "restore", Arity: -4, Flags: Write | DenyOOM, Categories: acl.Keyspace | acl.Dangerous,
		Keys: keyAt(1, KeyOW|KeyUpdate), run: restore,
		Syntax:  "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
		Summary: "Makes a key from what DUMP returned, here or on Redis or Valkey."},
}

var syncCommands = []Command{
	{Name: "sync", Arity: 1, Flags: Admin | NoScript | NoAsyncLoading | NoMulti, run: sendRDB,
		Summary: "Sends all data as an RDB file, for redis-cli --rdb."},
	{Name: "psync", Arity: -3, Flags: Admin | NoScript | NoAsyncLoading | NoMulti, run: sendRDB,
		Syntax: "replicationid offset", Summary: "Sends all data as an RDB file, as SYNC does."},
	{Name: "replconf", Arity: -1, Flags: Admin | NoScript | Loading | Stale | AllowBusy, run: replconf,
		Summary: "Says what a client expects of SYNC."},
}

// A boundedBuffer refuses to grow beyond its room.
type boundedBuffer struct {
	data []byte
	room int
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(b.data)+len(data) > b.room {
		return 0, errReplyTooBig
	}
	b.data = append(b.data, data...)
	return len(data), nil
}

func dump(c *Call) error {
	o := c.DB.Lookup(c.Args[1])
	if !o.Exists() {
		c.Out.Null()
		return nil
	}
	payload := boundedBuffer{room: c.replyLimit - c.Out.Mark()}
	err := rdb.Dump(&payload, o)
	if _, unread := errors.AsType[*stream.ReadError](err); unread {
		return c.recovered(err)
	}
	if err == nil {
		c.Out.Bulk(payload.data)
	}
	return err
}

type restoreOptions struct {
	replace, absolute bool
}

// parse checks IDLETIME and FREQ, which serve eviction, and so have no effect.
func (o *restoreOptions) parse(args [][]byte) error {
	for hasIdle, hasFrequency := false, false; len(args) > 0; args = args[1:] {
		switch {
		case is(args[0], "replace"):
			o.replace = true
		case is(args[0], "absttl"):
			o.absolute = true
		case is(args[0], "idletime") && len(args) > 1 && !hasFrequency:
			args, hasIdle = args[1:], true
			if n, err := parseInt(args[0]); err != nil {
				return err
			} else if n < 0 {
				return resp.Error("ERR Invalid IDLETIME value, must be >= 0")
			}
		case is(args[0], "freq") && len(args) > 1 && !hasIdle:
			args, hasFrequency = args[1:], true
			if n, err := parseInt(args[0]); err != nil {
				return err
			} else if n < 0 || n > 255 {
				return resp.Error("ERR Invalid FREQ value, must be >= 0 and <= 255")
			}
		default:
			return errSyntax
		}
	}
	return nil
}

func restore(c *Call) error {
	var options restoreOptions
	if err := options.parse(c.Args[4:]); err != nil {
		return err
	}
	key := c.Args[1]
	old := c.DB.Lookup(key)
	if old.Exists() && !options.replace {
		return resp.Error("BUSYKEY Target key name already exists.")
	}
	expireAt, err := parseInt(c.Args[2])
	switch {
	case err != nil:
		return err
	case expireAt < 0:
		return resp.Error("ERR Invalid TTL value, must be >= 0")
	case expireAt > 0 && !options.absolute:
		expireAt += c.Now // an overflow is in the past, as in Redis
	}
	payload, err := c.parsePayload(c.Args[3])
	if err != nil {
		return err
	}
	if c.Out.OK(); c.expiresAtOnce(old, expireAt) {
		return nil
	}
	if old.Exists() {
		old.Delete()
	}
	o := payload.Restore(c.DB, key)
	o.SetExpireAt(expireAt)
	c.changed(o, config.EventGeneric, "restore")
	c.announceReplaced(old, o)
	return nil
}

func (c *Call) parsePayload(data []byte) (rdb.Payload, error) {
	if rdb.CheckFooter(data) != nil {
		return rdb.Payload{}, resp.Error("ERR DUMP payload version or checksum are wrong")
	}
	limit := min(c.engine.config.MaxCommandSize, c.engine.roomToWrite())
	payload, err := rdb.ParsePayload(data, limit)
	switch {
	case errors.Is(err, rdb.ErrTooLarge) && limit < c.engine.config.MaxCommandSize:
		err = errWriteTooBig
	case errors.Is(err, rdb.ErrTooLarge):
		err = resp.Error("ERR the value is larger than 'max-command-size'")
	case errors.Is(err, rdb.ErrUnsupported):
		err = errorf("the value is %v", err)
	case err != nil:
		err = resp.Error("ERR Bad data format")
	case payload.Format() > c.engine.keyspace.Format():
		err = keyspace.ErrOldFormat
	default:
		err = c.authorizeDeadLetters(payload.Draft())
	}
	return payload, err
}

// replconf takes any option, since the others concern only a replica that stays.
func replconf(c *Call) error {
	if len(c.Args)%2 == 0 {
		return errSyntax
	}
	for args := c.Args[1:]; len(args) > 0; args = args[2:] {
		switch {
		case is(args[0], "ack"), is(args[0], "getack"):
			return nil // Redis does not reply to these
		case is(args[0], "capa") && is(args[1], "eof"):
			c.session.takesMarkedRDB = true
		case is(args[0], "rdb-only"):
			c.session.wantsRDBOnly = string(args[1]) == "1"
		case is(args[0], "rdb-filter-only"):
			return resp.Error("ERR Millrace sends only whole RDB files")
		}
	}
	c.Out.OK()
	return nil
}

// sendRDB refuses a real replica, which would take the silence after the file
// for a primary without writes.
func sendRDB(c *Call) error {
	if s := c.session; !s.takesMarkedRDB || !s.wantsRDBOnly {
		return resp.Error("ERR Redis can't be a replica of Millrace. For a copy of the data, use redis-cli --rdb, version 7 or later.")
	}
	return c.sendCopy(func(c *Call) {
		if c.Command.Name == "psync" {
			c.Out.Simple("FULLRESYNC 0000000000000000000000000000000000000000 0")
		}
		c.sendInPieces(c.engine.host.Export())
	})
}
