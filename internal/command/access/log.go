package access

import (
	"slices"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
)

func aclLog(c *engine.Call) (err error) {
	log, count := &c.Engine.Users.Denials, int64(10)
	switch {
	case len(c.Args) > 3:
		return engine.ErrSubcommandSyntax(c)
	case len(c.Args) == 3 && resp.Is(c.Args[2], "reset"):
		log.Entries = nil
		c.Out.OK()
		return nil
	case len(c.Args) == 3:
		if count, err = resp.IntArg(c.Args[2]); err != nil {
			return err
		}
	}
	shown := log.Entries[len(log.Entries)-int(min(max(count, 0), int64(len(log.Entries)))):]
	c.Out.Array(len(shown))
	for _, entry := range slices.Backward(shown) {
		c.Out.Map(10)
		c.Out.Field("count").Int64(entry.Count)
		c.Out.Field("reason").BulkString(entry.Reason.String())
		c.Out.Field("context").BulkString(entry.Context)
		c.Out.Field("object").BulkString(entry.Object)
		c.Out.Field("username").BulkString(entry.User)
		c.Out.Field("age-seconds").Double(float64(c.Now-entry.Updated.Milliseconds()) / 1000)
		c.Out.Field("client-info").BulkString(entry.Client)
		c.Out.Field("entry-id").Int64(entry.ID)
		c.Out.Field("timestamp-created").Int64(entry.Created.Milliseconds())
		c.Out.Field("timestamp-last-updated").Int64(entry.Updated.Milliseconds())
	}
	return nil
}
