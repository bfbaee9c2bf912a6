package replication

import (
	"regexp"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/test/internal/sim"
)

func TestInfoTellsHowLongTheLeaderHasBeenSilent(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		follower := others(group, w.Leader(group...))[0]
		wantInfo := func(pattern string) {
			t.Helper()
			if info := follower.Must("INFO", "stats", "replication").Text; !regexp.MustCompile(pattern).MatchString(info) {
				t.Errorf("INFO lacks %s:\n%s", pattern, info)
			}
		}
		want(t, follower, "OK", "SET", "k", "v")
		wantInfo(`(?s)repl_input_bytes:[1-9].*repl_output_bytes:[1-9].*master_last_io_seconds_ago:0\r`)
		for _, m := range others(group, follower) {
			m.CrashNow(faultfs.Dropped)
		}
		time.Sleep(25 * time.Second)
		wantInfo(`(?s)master_last_io_seconds_ago:-1\r.*master_link_down_since_seconds:2\d\r`)
	})
}
