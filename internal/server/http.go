package server

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/millrace/millrace/internal/admin"
	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/latency"
)

// serveHTTP starts the HTTP endpoints, if they have an address.
func (s *Server) serveHTTP() error {
	l := s.loop
	if l.config.HTTPAddr == "" {
		return nil
	}
	listener, err := l.network.Listen("tcp", l.config.HTTPAddr)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --http-addr", err)
	}
	s.http = admin.Serve(listener, adminBackend{l}, admin.Options{MaxStreams: l.config.MetricsMaxStreams, Logger: l.log})
	l.log.Info("serving the console and metrics", "url", "http://"+listener.Addr().String())
	return nil
}

// HTTPAddr returns the address of the console and metrics, or nil if they are off.
func (s *Server) HTTPAddr() net.Addr {
	if s.http == nil {
		return nil
	}
	return s.http.Addr()
}

// adminBackend implements admin.Backend, for any goroutine.
type adminBackend struct {
	loop *loop
}

func (b adminBackend) Condition(ctx context.Context) (command.Condition, error) {
	return ask(ctx, b.loop, b.loop.engine.Condition)
}

func (b adminBackend) Vitals(ctx context.Context) (admin.Vitals, error) {
	l := b.loop
	return ask(ctx, l, func() admin.Vitals {
		return admin.Vitals{Vitals: l.engine.Vitals(), SyncLatency: l.state.SyncLatency(), CommitLatency: l.commitTimer.times}
	})
}

func (b adminBackend) Passwordless(ctx context.Context, user string) (bool, error) {
	return ask(ctx, b.loop, func() bool { return b.loop.engine.Passwordless(user) })
}

func (b adminBackend) Connect(socket net.Conn) { b.loop.handOver(socket) }

// ask has the loop answer a question.
func ask[T any](ctx context.Context, l *loop, question func() T) (answer T, err error) {
	answers := make(chan T, 1)
	l.post(func() { answers <- question() })
	select {
	case answer = <-answers:
		return answer, nil
	case <-ctx.Done():
		return answer, fmt.Errorf("the server does not answer: %w", ctx.Err())
	}
}

// A commitTimer times one log entry at a time, from its proposal to its commit.
// That is every entry on a lone server, and a sample in a busy group.
type commitTimer struct {
	times   latency.Histogram
	since   time.Duration
	index   uint64 // 0 until the entry is proposed
	running bool
}

func (l *loop) startCommitTimer() {
	if t := &l.commitTimer; !t.running && l.state.Keyspace().EffectBytes() > 0 && !l.engine.Busy() {
		t.running, t.since, t.index = true, l.Elapsed(), 0
	}
}

func (l *loop) checkCommitTimer() {
	t := &l.commitTimer
	if !t.running {
		return
	}
	if t.index == 0 {
		t.index = l.lastIndex
	}
	switch {
	case l.engine.Standing().Role != command.Leader:
		t.running = false
	case l.state.Committed() >= t.index:
		t.running = false
		t.times.Observe(l.Elapsed() - t.since)
	}
}
