package server

import (
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func TestAckedTrimReadsOnlyTheBlocksThatStayInPart(t *testing.T) {
	t.Parallel()
	server := servers.Millrace(t, "--block-size", "1kb")
	conn := wire.Connect(t, server.Addr())
	conn.Must(t, "EVAL", "for i = 1, 5000 do redis.call('XADD', 's', i, 'f', string.rep('x', 100)) end", "0")
	say(t, conn, "XGROUP CREATE s g 4998", "+OK")
	say(t, conn, "XCLAIM s g c 0 1 2500 FORCE JUSTID", `["1-0", "2500-0"]`)
	server.Stop()
	server.Start()

	conn = wire.Connect(t, server.Addr())
	say(t, conn, "XTRIM s MAXLEN 0 ACKED", "4996")
	say(t, conn, "INFO persistence", `re"millrace_block_reads:1?\\d\r"`) // of some 600
	for range 2 {
		say(t, conn, "XRANGE s - +", `[["1-0", ?], ["2500-0", ?], ["4999-0", ?], ["5000-0", ?]]`)
		server.Kill()
		server.Start()
		conn = wire.Connect(t, server.Addr())
	}
}
