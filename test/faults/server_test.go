// Package faults runs the whole server on a simulated disk and clock, breaks
// them, and checks through a client what is left. docs/durability.md lists the
// promises that these tests hold.
package faults

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/node"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/wire"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	long      = flag.Int("long", 0, "run this many seeds, with longer workloads and more faults in each")
)

// effort picks a figure for the quick run or the long one.
func effort(quick, thorough int) int {
	if *long > 0 {
		return thorough
	}
	return quick
}

func forEachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	for i := range uint64(max(*long, 1)) {
		t.Run(fmt.Sprint("seed=", *firstSeed+i), func(t *testing.T) {
			t.Parallel()
			test(t, *firstSeed+i)
		})
	}
}

const (
	dataDir = "/data"
	// startMillis is the time of day at which every server starts.
	startMillis = 1_800_000_000_000
)

// A clock stands still unless it is moved, so a workload always has the same result.
type clock struct {
	shift atomic.Int64
}

func (c *clock) Now() time.Time {
	return time.UnixMilli(startMillis).Add(time.Duration(c.shift.Load()))
}

func (*clock) Elapsed() time.Duration { return 0 }

func (c *clock) move(by time.Duration) { c.shift.Add(int64(by)) }

// A logBuffer keeps what a server logs.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// A running is a server and one client of it.
type running struct {
	*wire.Conn
	server *node.Server
	clock  clock
	log    logBuffer
}

// A tuning changes the settings of a server.
type tuning func(*config.Config)

func syncAlways(*config.Config)          {}
func syncEverySecond(cfg *config.Config) { cfg.AppendFsync = config.FsyncEverySec }

// start runs a server so small that a hundred commands see segments recycled,
// checkpoints flushed and blocks and values leave memory.
func start(disk *faultfs.Disk, tune tuning) (*running, error) { return startAt(disk, tune, 0) }

// startAt is start with the clock moved beforehand.
func startAt(disk *faultfs.Disk, tune tuning, shift time.Duration) (*running, error) {
	cfg := config.Default()
	cfg.Port, cfg.Bind = 0, []string{"127.0.0.1"}
	cfg.BlockSize, cfg.CacheSize, cfg.CheckpointSize, cfg.DiskReserve = 2<<10, 4<<10, 48<<10, 0
	cfg.ValueCacheSize = 1
	tune(cfg)
	r := &running{}
	r.clock.move(shift)
	var err error
	r.server, err = node.Start(node.Options{
		Config: cfg, FS: disk, Dir: dataDir, Clock: &r.clock, Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
	})
	if err != nil {
		return nil, err
	}
	r.Conn, err = wire.Dial(r.server.Addr().String())
	if err != nil {
		return nil, errors.Join(err, r.server.Close())
	}
	return r, nil
}

// mustStart is start for the length of a test.
func mustStart(t *testing.T, disk *faultfs.Disk, tune tuning) *running {
	t.Helper()
	r, err := start(disk, tune)
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, r.stop()) })
	return r
}

// stop stops the server cleanly, if it still runs, and returns its fault.
func (r *running) stop() error {
	err := r.server.Close()
	_ = r.Close() // the server has hung up
	return err
}

// pipeline sends the commands at once, and returns their replies.
func (r *running) pipeline(commands [][]string) ([]resp.Reply, error) {
	var request []byte
	for _, args := range commands {
		request = resp.AppendCommand(request, args...)
	}
	if _, err := r.Write(request); err != nil {
		return nil, err
	}
	replies := make([]resp.Reply, len(commands))
	for i := range replies {
		var err error
		replies[i], err = r.Receive()
		if err != nil {
			return nil, err
		}
	}
	return replies, nil
}

// recoverFrom starts a server on the disk, and returns all of its data. An
// error includes what the server logged.
func recoverFrom(disk *faultfs.Disk) (dump, error) {
	r, err := start(disk, syncAlways)
	if err != nil {
		return dump{}, err
	}
	data, err := r.dump()
	if err = errors.Join(err, r.stop()); err != nil {
		return dump{}, fmt.Errorf("%w\n%s", err, &r.log)
	}
	return data, nil
}
