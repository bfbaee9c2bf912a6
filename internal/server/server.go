// Package server connects clients to the command engine.
//
// One goroutine, the loop, owns the engine and the durable state. Each turn it
// reads every ready connection, runs their commands, commits once, and writes
// the replies. Nothing is handed between threads on that path. Other goroutines
// reach the loop only through post.
package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/node/admin"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/replica/membership"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/system/clock"
	"github.com/millrace/millrace/internal/transfer/migrate"
)

// Options configure a Server.
type Options struct {
	// Config belongs to the server from Start on.
	Config *config.Config
	Logger *slog.Logger
	Clock  clock.Clock
	FS     vfs.FS
	Dir    string // the data folder, in FS
	// Network replaces the system's sockets, unless it is nil.
	Network Network
	// MaxEntryBytes is passed on to durable.Options.
	MaxEntryBytes int
}

// A Server is a running server.
type Server struct {
	loop      *loop
	listeners []listener
	http      *admin.Server // nil if it is off
	accepting sync.WaitGroup
	stopped   chan struct{}
	err       error // why it stopped
}

// Start recovers the data, and returns once the server takes clients.
func Start(opts Options) (*Server, error) {
	l, err := newLoop(opts)
	if err != nil {
		return nil, err
	}
	l.state, err = durable.Open(durable.Options{
		FS: opts.FS, Dir: opts.Dir, Config: opts.Config, Logger: opts.Logger, Wake: l.wake, Quiesce: l.quiesce,
		MaxEntryBytes: opts.MaxEntryBytes,
	})
	if err != nil {
		return nil, errors.Join(err, l.closePoller())
	}
	if len(opts.Config.Replication.Peers) > 0 && migrate.Followed(l.state.Keyspace()) != "" {
		return nil, errors.Join(fmt.Errorf("peers: %w", replica.ErrFollowsRedis), l.state.Close(), l.closePoller())
	}
	l.dumper = migrate.NewDumper(l, l.state, l.config, l.log)
	if l.group, err = membership.Start(groupLoop{l}, l.state, opts.Config, opts.Logger); err != nil {
		return nil, errors.Join(err, l.state.Close(), l.closePoller())
	}
	l.warnOfHiddenDatabases()
	l.Replicator = l.group
	l.engine = command.NewEngine(l.state.Keyspace(), opts.Config, l, opts.Logger)
	l.follower = migrate.NewFollower(followerLoop{l}, l.state, l.engine, l.config, l.log)
	l.standingChanged(l.group.Status())
	if err = l.engine.LoadUsers(); err == nil {
		err = l.engine.ConfigureUsers()
	}
	if err == nil {
		err = l.resumeFollowing()
	}
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	s := &Server{loop: l, stopped: make(chan struct{})}
	if s.listeners, err = listen(l.network, opts.Config); err != nil {
		return nil, errors.Join(err, l.close())
	}
	if err := s.serveHTTP(); err != nil {
		closeListeners(s.listeners)
		return nil, errors.Join(err, l.close())
	}
	for _, listener := range s.listeners {
		s.accepting.Go(func() { l.acceptFrom(listener) })
	}
	go s.run()
	return s, nil
}

// warnOfHiddenDatabases is for data that was written under a higher setting.
func (l *loop) warnOfHiddenDatabases() {
	for _, db := range l.state.Keyspace().DBs() {
		if db.Index() >= l.config.Databases && db.Len() > 0 {
			l.log.Warn("no client can select a database that holds keys: raise databases", "database", db.Index(), "keys", db.Len())
		}
	}
}

func (s *Server) run() {
	err := s.loop.run()
	closeListeners(s.listeners)
	s.http.Close()
	s.accepting.Wait()
	s.err = errors.Join(err, s.loop.close())
	close(s.stopped)
}

// Addrs returns the addresses that the server listens on, plain TCP first.
func (s *Server) Addrs() []net.Addr {
	addrs := make([]net.Addr, len(s.listeners))
	for i, listener := range s.listeners {
		addrs[i] = listener.Addr()
	}
	return addrs
}

// Visit runs look on the loop, and waits for that. It reports false if the server
// has stopped first. look must not change the data.
func (s *Server) Visit(look func(replica.Replicator, *keyspace.Keyspace)) bool {
	visited := make(chan struct{})
	s.loop.post(func() {
		if !s.loop.stopping {
			look(s.loop, s.loop.state.Keyspace())
			close(visited)
		}
	})
	select {
	case <-visited:
		return true
	case <-s.stopped:
		return false
	}
}

// Wait returns when the server has stopped, with the reason if that was a fault.
func (s *Server) Wait() error {
	<-s.stopped
	return s.err
}

// Close stops the server cleanly, and waits for that.
func (s *Server) Close() error {
	s.loop.post(s.loop.Shutdown)
	return s.Wait()
}
