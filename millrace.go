// Package millrace runs a Millrace server inside a Go program. Millrace is a
// message broker that speaks the Redis protocol, and syncs to disk before every
// reply. Talk to it with any Redis client, at [Server.Addr].
//
// Several servers can run in one process, each with a folder of its own. A server
// handles no signals, and leaves nothing running once it has stopped.
//
// For tests, package [github.com/millrace/millrace/millracetest] starts a server
// in one line.
package millrace

import (
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/node"
)

// Options configure a [Server]. Exactly one of Dir and Ephemeral must be set.
type Options struct {
	// Dir is the folder in which the data folder, millrace-data, is kept.
	Dir string
	// Ephemeral keeps everything in memory, and loses it when the server stops.
	Ephemeral bool
	// Directives are applied in order. Without port and bind, the server listens
	// on a free port of 127.0.0.1. Those that govern the process or its log, such
	// as daemonize and logfile, are refused.
	Directives []Directive
	// Logger receives the server's log. Nil discards it.
	Logger *slog.Logger
}

// A Directive is a setting as CONFIG SET takes it, such as maxmemory and 2gb.
// "millrace serve --help" lists them.
type Directive struct {
	Name, Value string
}

// A Server is a running server. Any goroutine may call its methods.
type Server struct {
	running *node.Server
}

// Start opens the data, and returns once the server takes clients.
func Start(opts Options) (*Server, error) {
	var settings []config.Setting
	switch {
	case opts.Ephemeral == (opts.Dir != ""):
		return nil, errors.New("millrace: set either Options.Dir or Options.Ephemeral")
	case opts.Ephemeral:
		settings = append(settings, config.Setting{Name: "ephemeral", Value: "yes"})
	default:
		settings = append(settings, config.Setting{Name: "dir", Value: opts.Dir})
	}
	for _, d := range opts.Directives {
		settings = append(settings, config.Setting(d))
	}
	cfg, err := config.Embedded(settings...)
	if err != nil {
		return nil, fmt.Errorf("millrace: %w", err)
	}
	running, err := node.Start(node.Options{Config: cfg, Logger: opts.Logger})
	if err != nil {
		return nil, fmt.Errorf("millrace: %w", err)
	}
	return &Server{running}, nil
}

// Addr returns the first address that the server listens on.
func (s *Server) Addr() net.Addr { return s.running.Addr() }

// HTTPAddr returns the address of the console and metrics, or nil without the
// http-addr directive.
func (s *Server) HTTPAddr() net.Addr { return s.running.HTTPAddr() }

// Wait returns when the server has stopped: by Close, by a client's SHUTDOWN, or
// by a fault such as a failed sync, which it returns.
func (s *Server) Wait() error { return s.running.Wait() }

// Close disconnects the clients, stops the server cleanly, and waits for that.
// Further calls return the same result.
func (s *Server) Close() error { return s.running.Close() }
