package server

import (
	"context"
	"fmt"
	"net"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/node/admin"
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
