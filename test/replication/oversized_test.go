package replication

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/test/internal/sim"
)

func TestAnOversizedLogEntryIsRefusedAndTheServerGoesOn(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " servers"), func(t *testing.T) {
			simulate(t, func(t *testing.T, w *sim.World) {
				w.MaxEntryBytes = 64 << 10
				var group []*sim.Machine
				if size == 1 {
					group = append(group, w.Add())
					group[0].Start()
				} else {
					group = w.StartCluster(size)
				}
				leader := w.Leader(group...)
				leader.Must("SET", "saved", "before")
				leader.Must("SAVE")
				leader.Must("SET", "logged", "before")
				leader.Must("ACL", "SETUSER", "worker", "on", ">secret", "+ping")
				waiter := dial(w, leader)
				if err := waiter.Send("BLPOP", "q", "0"); err != nil {
					t.Fatal(err)
				}
				w.Await("the waiter", func() bool { return strings.Contains(leader.Must("INFO", "clients").Text, "blocked_clients:1") })

				expect(t, dial(w, leader), "MULTI", "OK", "SET logged lost", "QUEUED", "RPUSH q lost", "QUEUED",
					"SET saved "+strings.Repeat("x", w.MaxEntryBytes), "QUEUED", "EXEC", "closed")
				if reply, err := waiter.Receive(); err == nil {
					t.Errorf("the waiter got %+v", reply)
				}
				check := func() {
					expect(t, dial(w, leader), "GET saved", "before", "GET logged", "before", "EXISTS q", "0", "INCR n", "",
						"AUTH worker secret", "OK")
				}
				check()
				w.AwaitSameData(group...)
				w.CrashAll(faultfs.Dropped)
				for _, m := range group {
					m.Start()
				}
				check()
				want(t, leader, "2", "GET", "n")
			})
		})
	}
}
