// Package millracetest gives a test a real Millrace server of its own.
//
//	func TestSessionExpires(t *testing.T) {
//		server := millracetest.Start(t)
//		client := redis.NewClient(&redis.Options{Addr: server.Addr()})
//		client.Set(t.Context(), "session", "ada", time.Hour)
//
//		server.Advance(61 * time.Minute)
//
//		if client.Exists(t.Context(), "session").Val() != 0 {
//			t.Error("the session is still there")
//		}
//	}
package millracetest

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/node"
)

// A Server is a running server. Any goroutine may call its methods.
type Server struct {
	running *node.Server
	clock   *clock
}

// Start starts a server that keeps its data in memory, on a free port of
// 127.0.0.1, and stops it when the test ends. Errors that the server logs go to
// the test's output. Parallel tests can each start their own.
func Start(t testing.TB, directives ...millrace.Directive) *Server {
	t.Helper()
	settings := []config.Setting{{Name: "ephemeral", Value: "yes"}}
	for _, d := range directives {
		settings = append(settings, config.Setting(d))
	}
	cfg, err := config.Embedded(settings...)
	if err != nil {
		t.Fatalf("millracetest: %v", err)
	}
	s := &Server{clock: &clock{start: time.Now()}}
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	s.running, err = node.Start(node.Options{Config: cfg, Logger: log, Clock: s.clock})
	if err != nil {
		t.Fatalf("millracetest: %v", err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("millracetest: %v", err)
		}
	})
	return s
}

// Addr returns the server's HOST:PORT.
func (s *Server) Addr() string { return s.running.Addr().String() }

// Now returns the server's time.
func (s *Server) Now() time.Time { return s.clock.Now() }

// Advance moves the server's clock forward, and returns when the server has acted
// on all that fell due: expiry, timeouts of blocked commands, ACKWAIT, retention
// and scheduled entries. It panics if d is negative.
//
// The clock also runs by itself, so that a blocked command never hangs a test.
// Advance past a deadline, not exactly to it.
func (s *Server) Advance(d time.Duration) {
	if d < 0 {
		panic("millracetest: the clock can't go back")
	}
	s.running.Settle(func() { s.clock.ahead.Add(int64(d)) })
}

// Close stops the server before the test ends, to see how a client copes.
func (s *Server) Close() error { return s.running.Close() }

// A clock runs some way ahead of the system's.
type clock struct {
	start time.Time
	ahead atomic.Int64
}

func (c *clock) Now() time.Time         { return c.start.Add(c.Elapsed()) }
func (c *clock) Elapsed() time.Duration { return time.Since(c.start) + time.Duration(c.ahead.Load()) }
