package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/wire"
)

// The clock also jumps, both ways, in every workload.

const year = 365 * 24 * time.Hour

func TestIDsKeepRisingWhenTheClockGoesBack(t *testing.T) {
	t.Parallel()
	id := func(sequence int) string { return fmt.Sprintf(`"%d-%d"`, startMillis+year.Milliseconds(), sequence) }
	disk := faultfs.New()
	r := mustStart(t, disk, syncAlways)
	r.clock.move(year)
	r.want(t, id(0), "XADD s * job x")
	r.clock.move(-2 * year)
	r.want(t, id(1), "XADD s MAXLEN 0 * job x")
	mustStart(t, disk.Crash(faultfs.Dropped, nil), syncAlways).want(t, id(2), "XADD s * job x")
}

func TestExpiredKeyStaysGoneWhenTheClockGoesBack(t *testing.T) {
	t.Parallel()
	disk := faultfs.New()
	r := mustStart(t, disk, syncAlways)
	r.Must(t, "SET", "k", "v", "EX", "60")
	r.clock.move(year)
	r.want(t, "0", "EXISTS k")
	r.clock.move(-year)
	r.want(t, "0", "EXISTS k")
	mustStart(t, disk.Crash(faultfs.Dropped, nil), syncAlways).want(t, "0", "EXISTS k")
}

func TestRecoveryDoesNotDependOnTheClock(t *testing.T) {
	t.Parallel()
	disk := faultfs.New()
	r := mustStart(t, disk, syncAlways)
	r.clock.move(-year) // so the restart comes long after the expiry that was withdrawn
	for _, command := range [][]string{{"RPUSH", "k", "a"}, {"EXPIRE", "k", "60"}, {"RPUSH", "k", "b"}, {"PERSIST", "k"}} {
		r.Must(t, command...)
	}
	mustStart(t, disk.Crash(faultfs.Dropped, nil), syncAlways).want(t, `["a", "b"]`, "LRANGE k 0 -1")
}

func TestPeriodicSyncOutlivesAClockJump(t *testing.T) {
	t.Parallel()
	for _, jump := range []time.Duration{-year, year} {
		disk := faultfs.New()
		r := mustStart(t, disk, syncEverySecond)
		r.Must(t, "SET", "k", "v")
		r.Must(t, "PING") // by now the wait for the sync has begun
		r.clock.move(jump)
		r.Must(t, "PING")
		must.Succeed(t, wire.Poll(func() (bool, error) {
			after, err := start(disk.Crash(faultfs.Dropped, nil), syncAlways)
			if err != nil {
				return false, err
			}
			return after.Must(t, "GET", "k").Text == "v", after.stop()
		}))
	}
}
