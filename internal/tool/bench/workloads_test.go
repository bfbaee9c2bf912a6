package bench_test

import (
	"testing"
	"time"

	"github.com/millrace/millrace/internal/tool/bench"
	"github.com/millrace/millrace/internal/tool/remote"
	"github.com/millrace/millrace/millracetest"
)

func TestEveryWorkloadPassesItsChecks(t *testing.T) {
	for _, resp3 := range []bool{false, true} {
		session, err := bench.NewSession(bench.Target{Server: remote.Server{Address: millracetest.Start(t).Addr(), RESP3: resp3}}, "")
		if err != nil {
			t.Fatal(err)
		}
		for _, w := range bench.Workloads() {
			w = w.With(bench.Params{Clients: 2, Items: 25, Count: 10, Duration: 2 * time.Millisecond})
			if _, err := session.Run(t.Context(), w); err != nil {
				t.Errorf("%s, RESP3 %v: %v", w.Name, resp3, err)
			}
		}
	}
}
