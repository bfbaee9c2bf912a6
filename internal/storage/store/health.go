package store

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// Pebble retries failed background work at once. This spaces the attempts.
	retryPause = 100 * time.Millisecond
	// A lasting fault is logged this often.
	logInterval = 30 * time.Second
)

// health gathers the faults that Pebble meets on its own goroutines.
type health struct {
	logger *slog.Logger
	alert  func()

	patient   atomic.Bool            // a shortage of space is waited out
	setback   atomic.Pointer[error]  // the last fault that is being retried
	retrying  atomic.Bool            // the next new file waits for retryPause
	damaged   atomic.Bool            // some file has failed a check
	rewriting atomic.Pointer[string] // the blob file that Pebble last began to rewrite
	loggedAt  atomic.Int64

	breakOnce sync.Once
	broken    chan struct{} // closed once cause is set
	cause     error
}

func newHealth(opts Options) *health {
	h := &health{logger: opts.Logger, alert: opts.Alert, broken: make(chan struct{})}
	if h.alert == nil {
		h.alert = func() {}
	}
	return h
}

// fail ends all writing: what the disk holds is no longer known.
func (h *health) fail(cause error) {
	h.breakOnce.Do(func() {
		h.cause = cause
		close(h.broken)
		h.alert()
	})
}

// err returns what fail was given, if it has been called.
func (h *health) err() error {
	select {
	case <-h.broken:
		return h.cause
	default:
		return nil
	}
}

// stall notes a fault that will be retried.
func (h *health) stall(err error) {
	h.log(err)
	h.setback.Store(&err)
	h.alert()
}

func (h *health) backgroundError(err error) {
	h.retrying.Store(true)
	switch {
	case h.err() != nil:
		// Only an echo of the failure.
	case pebble.IsCorruptionError(err) || isDamage(err):
		h.log(nameDamage(err))
		time.Sleep(retryPause / 10) // rereading creates no file, so nothing else paces it
	case h.patient.Load():
		h.stall(err)
	default:
		h.fail(err)
	}
}

func (h *health) log(err error) {
	if now := time.Now().UnixNano(); time.Duration(now-h.loggedAt.Load()).Abs() >= logInterval {
		h.loggedAt.Store(now)
		h.logger.Error("background work in the store failed", "error", err.Error())
	}
}

func (h *health) damage(path string, cause error) error {
	h.damaged.Store(true)
	return &DamageError{Path: path, Cause: cause}
}

// pebbleLogger routes Pebble's messages.
type pebbleLogger struct{ *health }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.logger.Debug(fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error(fmt.Sprintf(format, args...))
}

// Fatalf returns, so that the server can stop with an error in place of an exit
// from inside a library. guardedFS makes that safe.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.fail(fmt.Errorf(format, args...))
}

// notify leaves a token in a channel of capacity one.
func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
