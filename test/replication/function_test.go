package replication

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/sim"
)

func libraryReturning(text string) string {
	return "#!lua name=lib\nredis.register_function{function_name='f', flags={'no-writes'}, callback=function() return '" + text + "' end}"
}

func TestEveryMemberRunsTheLatestLibrary(t *testing.T) {
	simulate(t, func(t *testing.T, w *sim.World) {
		group := w.StartCluster(3)
		leader := w.Leader(group...)
		follower := others(group, leader)[0]
		wantLocally := func(version string) {
			t.Helper()
			w.AwaitSameData(group...)
			local := dial(w, follower)
			must.Get(local.Do("READONLY"))
			if reply := must.Get(local.Do("FCALL_RO", "f", "0")); reply.Text != version {
				t.Errorf("a follower ran the library that returns %q, and not %q", reply.Text, version)
			}
			if stats := follower.Must("INFO", "commandstats").Text; !strings.Contains(stats, "cmdstat_fcall_ro") {
				t.Errorf("the follower did not run the function itself: %s", stats)
			}
		}
		for _, version := range []string{"first", "second"} {
			want(t, follower, "lib", "FUNCTION", "LOAD", "REPLACE", libraryReturning(version))
			wantLocally(version)
		}

		must.Succeed(t, leader.Stop())
		want(t, w.Leader(others(group, leader)...), "second", "FCALL", "f", "0")
		leader.Wipe()
		leader.Start()
		follower = leader
		wantLocally("second")
	})
}
