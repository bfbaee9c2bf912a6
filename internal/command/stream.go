package command

import (
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

const (
	referenceSyntax = "[KEEPREF | DELREF | ACKED]"
	trimSyntax      = "<MAXLEN | MINID> [= | ~] threshold [LIMIT count]"
	idsSyntax       = "IDS numids id [id ...]"
	streamsSyntax   = "STREAMS key [key ...] id [id ...]"
)

func keysAfterStreams(from int) []KeySpec {
	find := func(args [][]byte, yield func(int, KeyFlags) bool) { findStreamKeys(args, from, yield) }
	return []KeySpec{{Flags: KeyRO | KeyAccess, Index: from, Keyword: "streams", Last: -1, Step: 1, Limit: 2, find: find}}
}

// findStreamKeys steps over GROUP's arguments, since a group or consumer that is
// named "streams" must not hide the keys from access control.
func findStreamKeys(args [][]byte, from int, yield func(int, KeyFlags) bool) {
	at := 1
	for ; at < len(args) && (at < from || !is(args[at], "streams")); at++ {
		if is(args[at], "group") {
			at += 2
		}
	}
	for i := range (len(args) - at - 1) / 2 {
		if !yield(at+1+i, KeyRO|KeyAccess) {
			return
		}
	}
}

var streamCommands = []Command{
	{Name: "xadd", Arity: -5, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: xadd,
		Syntax: "key [NOMKSTREAM] " + referenceSyntax + " [IDMPAUTO pid | IDMP pid iid] [" + trimSyntax +
			"] <* | id> field value [field value ...]",
		Summary: "Appends an entry to a stream."},
	{Name: "xtrim", Arity: -4, Flags: Write, Keys: keyAt(1, KeyRW|KeyDelete), run: xtrim,
		Syntax: "key " + trimSyntax + " " + referenceSyntax, Summary: "Removes a stream's oldest entries."},
	{Name: "xdel", Arity: -3, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyDelete), run: xdel,
		Syntax: "key id [id ...]", Summary: "Removes entries by ID."},
	{Name: "xdelex", Arity: -5, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyDelete), run: xdelex,
		Syntax: "key " + referenceSyntax + " " + idsSyntax, Summary: "Removes entries by ID, with regard to the groups."},
	{Name: "xlen", Arity: 2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO), run: xlen,
		Syntax: "key", Summary: "Counts a stream's entries."},
	{Name: "xrange", Arity: -4, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: xrange,
		Syntax: "key start end [COUNT count]", Summary: "Reads the entries between two IDs."},
	{Name: "xrevrange", Arity: -4, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: xrevrange,
		Syntax: "key end start [COUNT count]", Summary: "Reads the entries between two IDs, newest first."},
	{Name: "xread", Arity: -4, Flags: ReadOnly | Blocking, Keys: keysAfterStreams(1), run: xread,
		Syntax:  "[COUNT count] [BLOCK milliseconds] " + streamsSyntax,
		Summary: "Reads the entries after an ID in each stream, and can wait for some."},
	{Name: "xreadgroup", Arity: -7, Flags: Write | Blocking, Keys: keysAfterStreams(4), run: xreadgroup,
		Syntax:  "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] [NOACK] " + streamsSyntax,
		Summary: "Delivers new entries to one member of a group, or rereads its pending ones."},
	{Name: "xack", Arity: -4, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: xack,
		Syntax: "key group id [id ...]", Summary: "Takes entries off a group's pending list."},
	{Name: "xackdel", Arity: -6, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate|KeyDelete), run: xackdel,
		Syntax: "key group " + referenceSyntax + " " + idsSyntax, Summary: "Acknowledges entries and removes them."},
	{Name: "xnack", Arity: -7, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: xnack,
		Syntax:  "key group <SILENT | FAIL | FATAL> " + idsSyntax + " [RETRYCOUNT count] [FORCE]",
		Summary: "Gives pending entries back to the group, for anyone to claim."},
	{Name: "xpending", Arity: -3, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: xpending,
		Syntax: "key group [[IDLE min-idle-time] start end count [consumer]]", Summary: "Sums up or lists a group's pending entries."},
	{Name: "xclaim", Arity: -6, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: xclaim,
		Syntax: "key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-time-milliseconds] " +
			"[RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]",
		Summary: "Takes over pending entries by ID."},
	{Name: "xautoclaim", Arity: -6, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyDelete), run: xautoclaim,
		Syntax: "key group consumer min-idle-time start [COUNT count] [JUSTID]", Summary: "Takes over pending entries that lie idle."},
	{Name: "xsetid", Arity: -3, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: xsetid,
		Syntax:  "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]",
		Summary: "Sets a stream's last ID and counters."},
	{Name: "xcfgset", Arity: -2, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: xcfgset,
		Syntax:  "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count] [MAXAGE ms] [MAXBYTES bytes] [MAXLEN count] " + referenceSyntax,
		Summary: "Changes a stream's settings."},
	{Name: "xidmprecord", Arity: 5, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: xidmprecord,
		Syntax: "key pid iid id", Summary: "Ties an idempotent ID to an entry that is already there."},
	{Name: "xgroup", Arity: -2, Summary: "Manages consumer groups.", Subcommands: xgroupSubcommands},
	{Name: "xinfo", Arity: -2, Summary: "Describes streams, groups and consumers.", Subcommands: xinfoSubcommands},
}

// streamScratch is memory that each stream command reuses.
type streamScratch struct {
	victims    []stream.Victim
	blockEnds  []int
	targets    []target
	plan       stream.Plan
	cursor     stream.Cursor
	entries    entryWriter
	fields     stream.Fields
	pairs      [][]byte
	ids, gone  []stream.ID
	pending    []stream.Pending
	deliveries []stream.Delivery
	spent      []stream.Delivery
	timesNamed map[*stream.Group]int
	byAge      stream.AgeQueue
	reads      []streamRead
}

func (s *streamScratch) clearLists() {
	s.ids, s.gone, s.deliveries, s.spent = s.ids[:0], s.gone[:0], s.deliveries[:0], s.spent[:0]
}

// cursor returns the one cursor, pointed at s.
func (c *Call) cursor(s keyspace.Stream) *stream.Cursor {
	cursor := &c.engine.streams.cursor
	cursor.Open(s.Stream)
	return cursor
}

// groupCursor is cursor for a group's pending entries, of which it may have copies.
func (c *Call) groupCursor(s keyspace.Stream, g keyspace.Group) *stream.Cursor {
	cursor := c.cursor(s)
	cursor.Include(g.Copies())
	return cursor
}

// existingStream looks up a stream that the command cannot do without.
func (c *Call) existingStream(key []byte) (keyspace.Stream, error) {
	s, err := c.DB.Stream(key)
	if err == nil && !s.Exists() {
		err = errNoSuchKey
	}
	return s, err
}

// existingGroup looks up the group that the first two arguments name.
func (c *Call) existingGroup() (keyspace.Stream, keyspace.Group, error) {
	s, err := c.DB.Stream(c.Args[1])
	g := s.Group(c.Args[2])
	if err == nil && !g.Exists() {
		err = errNoKeyOrGroup(c.Args[1], c.Args[2], "")
	}
	return s, g, err
}

func errNoKeyOrGroup(key, group []byte, suffix string) error {
	return resp.Error("NOGROUP No such key '" + quoted(key) + "' or consumer group '" + quoted(group) + "'" + suffix)
}

func errNoGroup(key, group []byte) error {
	return resp.Error("NOGROUP No such consumer group '" + quoted(group) + "' for key name '" + quoted(key) + "'")
}

// limitOf turns a COUNT, where nothing above 0 means all, into a Range's limit.
func limitOf(count int64) int {
	if count <= 0 {
		return stream.NoLimit
	}
	return int(count)
}
