package server

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func TestATrimLogsNothingForEachGroup(t *testing.T) {
	const groups, adds = 5000, 100
	for _, trim := range []string{"'MAXLEN', 10", "'DELREF', 'MAXLEN', 10"} {
		t.Run(trim, func(t *testing.T) {
			conn := wire.Connect(t, servers.InProcess(t, "--checkpoint-size", "1gb"))
			repeat := func(times int, call string) {
				conn.Must(t, "EVAL", fmt.Sprintf("for i = 1, %d do redis.call(%s) end", times, call), "0")
			}
			repeat(10, "'XADD', 's', '*', 'n', i")
			repeat(groups, "'XGROUP', 'CREATE', 's', 'group-' .. i, 0")
			repeat(groups, "'XREADGROUP', 'GROUP', 'group-' .. i, 'w', 'COUNT', 1 + i % 3, 'STREAMS', 's', '>'")
			conn.Must(t, "SAVE")

			repeat(adds, "'XADD', 's', "+trim+", '*', 'n', i")
			_, rest, _ := strings.Cut(conn.Must(t, "INFO", "persistence").Text, "aof_current_size:")
			if logged, err := strconv.Atoi(strings.Fields(rest)[0]); err != nil || logged > adds*121 {
				t.Errorf("%d adds logged %d bytes", adds, logged)
			}
			for group, missed := range map[string]string{"group-3": "99", "group-4": "98", "group-5": "97"} {
				if got := wire.Field(conn.Must(t, "XGROUP", "CONFIG", "s", group), "trimmed-unread").Text; got != missed {
					t.Errorf("%s counts %s entries as trimmed unread, want %s", group, got, missed)
				}
			}
		})
	}
}
