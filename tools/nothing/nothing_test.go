//go:build linux

package main

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/internal/tool/bench"
	"github.com/millrace/millrace/internal/tool/remote"
)

func TestItPassesTheWorkloadsChecksAndSyncsForWrites(t *testing.T) {
	for _, w := range must.Get(bench.Select("streams", "streams-more", "pubsub", "set", "get", "blmove-queue")) {
		listener := must.Get(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
		defer listener.Close()
		var syncs atomic.Int64
		l := newLoop(listener)
		l.commit = func() { syncs.Add(1) }
		go l.run()

		w = w.With(bench.Params{Clients: 2, Items: 250, Duration: 20 * time.Millisecond})
		session := must.Get(bench.NewSession(bench.Target{Server: remote.Server{Address: listener.Addr().String()}}, ""))
		if err := session.Prepare(t.Context(), w); err != nil {
			t.Fatalf("%s: %v", w.Name, err)
		}
		syncs.Store(0)
		result, err := session.Measure(t.Context(), w)
		if synced := syncs.Load() > 0; err != nil || result.Operations == 0 || synced == w.ReadOnly {
			t.Errorf("%s: %d operations and %d syncs, %v", w.Name, result.Operations, syncs.Load(), err)
		}
	}
}
