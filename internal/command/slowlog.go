package command

import (
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
)

const defaultSlowlogCount = 10

// A slowlog keeps the latest commands that took too long.
type slowlog struct {
	entries []slowEntry // oldest first
	nextID  int64
}

type slowEntry struct {
	id               int64
	at, took         time.Duration // at is since the Unix epoch
	args             []string
	addr, clientName string
}

func (l *slowlog) trim(maxLen int) {
	if excess := len(l.entries) - maxLen; excess > 0 {
		clear(l.entries[:excess])
		l.entries = l.entries[excess:]
	}
}

func (e *Engine) isSlow(took time.Duration) bool {
	threshold := e.config.SlowlogLogSlowerThan
	return threshold >= 0 && took.Microseconds() >= threshold
}

func (e *Engine) logSlow(c *Call, took time.Duration) {
	if c.Command.has(SkipSlowlog) {
		return
	}
	l := &e.slowlog
	entry := slowEntry{id: l.nextID, at: e.unixTime(), took: took, args: e.abridge(c)}
	if c.origin != inScript {
		entry.addr, entry.clientName = c.session.conn.Info().Addr, c.session.name
	}
	l.nextID++
	l.entries = append(l.entries, entry)
	l.trim(e.config.SlowlogMaxLen)
}

// abridge copies as much of the call's arguments as an entry keeps.
func (e *Engine) abridge(c *Call) []string {
	maxLen := e.config.SlowlogEntryMaxStringLen
	args := make([]string, min(len(c.Args), e.config.SlowlogEntryMaxArgc))
	for i := range args {
		switch arg := e.redactor.shown(c, i); {
		case i == len(args)-1 && len(args) < len(c.Args):
			args[i] = fmt.Sprintf("... (%d more arguments)", len(c.Args)-i)
		case len(arg) > maxLen:
			args[i] = fmt.Sprintf("%s... (%d more bytes)", arg[:maxLen], len(arg)-maxLen)
		default:
			args[i] = string(arg)
		}
	}
	return args
}

func slowlogGet(c *Call) error {
	entries, count := c.engine.slowlog.entries, int64(defaultSlowlogCount)
	if len(c.Args) > 3 {
		return errSubcommandSyntax(c)
	}
	if len(c.Args) == 3 {
		var err error
		if count, err = parseIntAtLeast(c.Args[2], -1, resp.Error("ERR count should be greater than or equal to -1")); err != nil {
			return err
		}
	}
	if count >= 0 && count < int64(len(entries)) {
		entries = entries[len(entries)-int(count):]
	}
	c.Out.Array(len(entries))
	for _, entry := range slices.Backward(entries) {
		c.Out.Array(6)
		c.Out.Int64(entry.id)
		c.Out.Int64(int64(entry.at / time.Second))
		c.Out.Int64(entry.took.Microseconds())
		c.Out.Strings(entry.args)
		c.Out.BulkString(entry.addr)
		c.Out.BulkString(entry.clientName)
	}
	return nil
}

func slowlogLen(c *Call) error {
	c.Out.Int(len(c.engine.slowlog.entries))
	return nil
}

func slowlogReset(c *Call) error {
	c.engine.slowlog.entries = nil
	c.Out.OK()
	return nil
}
