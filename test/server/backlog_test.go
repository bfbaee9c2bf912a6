package server

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// A write is never cut short, so it has to be refused beforehand.
func TestTransactionOfWritesStopsAtTheReplyLimit(t *testing.T) {
	t.Parallel()
	conn := wire.Connect(t, servers.InProcess(t, "--max-reply-size", "1kb"))
	conn.Must(t, "RPUSH", "l", strings.Repeat("x", 2000), "second")
	conn.Must(t, "XGROUP", "CREATE", "s", "g", "0", "MKSTREAM")
	for _, line := range []string{"MULTI", "LPOP l", "LPOP l", "XADD s 1-1 f v", "XREADGROUP GROUP g ann STREAMS s >", "INFO"} {
		say(t, conn, line, "?")
	}
	const refused = `-"ERR the reply would be larger than 'max-reply-size'. Ask for less at a time."`
	say(t, conn, "EXEC", `[?string, `+refused+`, "1-1", `+refused+`, `+refused+`]`)
	say(t, conn, "LRANGE l 0 -1", `["second"]`)
	say(t, conn, "XPENDING s g - + 1", "[]")
}

// Each stream's part is small enough to be built in memory, but all together are not.
func TestReadOfManyStreams(t *testing.T) {
	t.Parallel()
	const streams, entries = 60, 20
	conn := wire.Connect(t, servers.InProcess(t, "--block-size", "1kb", "--cache-size", "8kb", "--max-reply-size", "64kb"))
	var keys, fill string
	for i := range streams {
		key := "s" + strconv.Itoa(i)
		keys += key + " "
		fill += "XGROUP CREATE " + key + " g 0 MKSTREAM\r\n" + strings.Repeat(command("XADD", key, "1-*", "f", strings.Repeat("x", 200)), entries)
	}
	conn.Say(t, fill)
	for range streams * (entries + 1) {
		expect(t, conn, "?")
	}
	read := func(start, id string) (n int) {
		conn.Must(t, "SAVE")
		for _, part := range conn.Must(t, strings.Fields(start+" STREAMS "+keys+strings.Repeat(id+" ", streams))...).Elements {
			n += len(part.Elements[1].Elements)
		}
		return n
	}
	same(t, read("XREAD", "0"), streams*entries)
	delivered := read("XREADGROUP GROUP g ann", ">")
	same(t, delivered < streams*entries/2, true)
	for delivered < streams*entries {
		delivered += read("XREADGROUP GROUP g ann", ">")
	}
	same(t, read("XREADGROUP GROUP g ann", "0"), streams*entries)

	say(t, conn, "MULTI", "+OK")
	say(t, conn, "XREADGROUP GROUP g ann STREAMS "+keys+strings.Repeat("0 ", streams), "+QUEUED")
	same(t, strings.Contains(wire.Format(conn.Must(t, "EXEC")), "max-reply-size"), true)
	say(t, conn, "XPENDING s0 g - + 1", `[["1-0", "ann", ?int, 2]]`)
}

// Whatever such a trim reads, it reads while other clients wait, and XADD repeats it.
func TestTrimOfAcknowledgedSkipsPendingBlocks(t *testing.T) {
	t.Parallel()
	const entries, entriesPerBlock = 400, 4
	conn := wire.Connect(t, servers.InProcess(t, "--block-size", "1kb", "--cache-size", "8kb"))
	conn.Must(t, "XGROUP", "CREATE", "s", "g", "0", "MKSTREAM")
	conn.Must(t, "EVAL", "for i = 1, ARGV[1] do redis.call('XADD', 's', '1-*', 'f', string.rep('x', 200)) end", "0", strconv.Itoa(entries))
	conn.Must(t, "XREADGROUP", "GROUP", "g", "ann", "STREAMS", "s", ">")
	say(t, conn, "XACK s g 1-200 1-399", "2")
	conn.Must(t, "SAVE")
	blockReads := func() int64 {
		return wire.Int(regexp.MustCompile(`millrace_block_reads:(\d+)`).FindStringSubmatch(conn.Must(t, "INFO").Text)[1])
	}
	before := blockReads()
	say(t, conn, "XTRIM s MAXLEN 0 ACKED", "2")
	if reads := blockReads() - before; reads > entries/entriesPerBlock/4 {
		t.Fatalf("the trim read %d blocks", reads)
	}
	say(t, conn, "XRANGE s 1-199 1-201", `[["1-199", ?], ["1-201", ?]]`)
}
