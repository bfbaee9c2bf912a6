package apps

import (
	"testing"

	"github.com/millrace/millrace/test/internal/wire"
)

func TestExampleWorkers(t *testing.T) {
	if *onRedis {
		t.Skip("the workers set a policy, which Redis lacks")
	}
	for _, path := range []string{"python/worker.py", "node/worker.mjs"} {
		t.Run(path, func(t *testing.T) {
			server, _ := start(t)
			conn := wire.Connect(t, server.Addr())
			conn.Must(t, "XADD", "orders", "1-0", "no", "item")
			conn.Must(t, "XADD", "orders", "2-0", "item", "book")

			worker := program(t, "../../examples/"+path, "redis://"+server.Addr())
			worker.Stdout, worker.Stderr = t.Output(), t.Output()
			if err := worker.Start(); err != nil {
				t.Fatal(err)
			}
			defer func() { _, _ = worker.Process.Kill(), worker.Wait() }() // it never ends by itself

			awaitAcknowledged := func(want string) {
				t.Helper()
				err := wire.Poll(func() (bool, error) {
					policy, err := conn.Do("XGROUP", "CONFIG", "orders", "pack")
					return wire.Format(*wire.Field(policy, "acknowledged")) == want, err
				})
				if err != nil {
					t.Fatal(err)
				}
			}
			awaitAcknowledged("1")

			// The worker outlives a restart, and the order that it failed becomes a dead letter.
			server.Kill()
			server.Start()
			conn = wire.Connect(t, server.Addr())
			conn.Must(t, "XADD", "orders", "3-0", "item", "lamp")
			awaitAcknowledged("2")
			conn.Must(t, "XGROUP", "CONFIG", "orders", "pack", "ACKWAIT", "1")
			if dead := conn.Must(t, "XREAD", "BLOCK", "50000", "STREAMS", "orders:pack:dead", "0"); dead.Null {
				t.Error("the bad order did not become a dead letter")
			}
		})
	}
}
