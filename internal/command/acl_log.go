package command

import (
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/redis/acl"
)

const (
	// A denial adds to the count of an equal one that is among the newest
	// groupedEntries, and no older than groupedTime.
	groupedEntries = 10
	groupedTime    = time.Minute
	// maxLoggedName bounds the key, channel or user name that an entry keeps.
	maxLoggedName = 4 << 10
)

// A denialLog is what ACL LOG shows.
type denialLog struct {
	entries []denialEntry // oldest first
	nextID  int64
}

type denialEntry struct {
	denial
	context, client  string
	id, count        int64
	created, updated time.Duration // since the Unix epoch
}

func (s *Session) logDenial(d denial, from origin) {
	e, log := s.engine, &s.engine.users.log
	e.stats.denials[d.reason]++
	shortened := func(name string) string { return strings.Clone(name[:min(len(name), maxLoggedName)]) }
	d.object, d.user = shortened(d.object), shortened(d.user)
	now := e.unixTime()
	entry := denialEntry{denial: d, context: "toplevel", client: s.describe(), id: log.nextID, count: 1, created: now, updated: now}
	if from == inScript {
		entry.context = "lua"
	} else if s.transaction.open {
		entry.context = "multi"
	}
	for i := len(log.entries) - 1; i >= max(len(log.entries)-groupedEntries, 0); i-- {
		if old := log.entries[i]; old.denial == d && old.context == entry.context && now-old.updated <= groupedTime {
			entry.id, entry.count, entry.created = old.id, old.count+1, old.created
			log.entries = slices.Delete(log.entries, i, i+1)
			break
		}
	}
	if entry.count == 1 {
		log.nextID++
	}
	log.entries = append(log.entries, entry)
	log.trim(e.config.ACLLogMaxLen)
}

func (l *denialLog) trim(maxLen int) { l.entries = l.entries[max(len(l.entries)-maxLen, 0):] }

func aclLog(c *Call) (err error) {
	log, count := &c.engine.users.log, int64(10)
	switch {
	case len(c.Args) > 3:
		return errSubcommandSyntax(c)
	case len(c.Args) == 3 && is(c.Args[2], "reset"):
		log.entries = nil
		c.Out.OK()
		return nil
	case len(c.Args) == 3:
		if count, err = parseInt(c.Args[2]); err != nil {
			return err
		}
	}
	shown := log.entries[len(log.entries)-int(min(max(count, 0), int64(len(log.entries)))):]
	c.Out.Array(len(shown))
	for _, entry := range slices.Backward(shown) {
		c.Out.Map(10)
		c.Out.Field("count").Int64(entry.count)
		c.Out.Field("reason").BulkString(entry.reason.String())
		c.Out.Field("context").BulkString(entry.context)
		c.Out.Field("object").BulkString(entry.object)
		c.Out.Field("username").BulkString(entry.user)
		c.Out.Field("age-seconds").Double(float64(c.Now-entry.updated.Milliseconds()) / 1000)
		c.Out.Field("client-info").BulkString(entry.client)
		c.Out.Field("entry-id").Int64(entry.id)
		c.Out.Field("timestamp-created").Int64(entry.created.Milliseconds())
		c.Out.Field("timestamp-last-updated").Int64(entry.updated.Milliseconds())
	}
	return nil
}

func (r *report) writeDenials() {
	r.number("acl_access_denied_auth", r.stats.denials[acl.DeniedPassword])
	r.number("acl_access_denied_cmd", r.stats.denials[acl.DeniedCommand])
	r.number("acl_access_denied_key", r.stats.denials[acl.DeniedKey])
	r.number("acl_access_denied_channel", r.stats.denials[acl.DeniedChannel])
	r.number("acl_access_denied_tls_cert", r.stats.denials[acl.DeniedCertificate])
}
