// Package boot puts a server together from its settings. The command line, the
// root package and millracetest all start theirs here.
package boot

import (
	"log/slog"
	"net"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/server"
	"github.com/millrace/millrace/internal/system/clock"
	"github.com/millrace/millrace/internal/system/process"
	"github.com/millrace/millrace/internal/system/version"
	"github.com/millrace/millrace/internal/transfer/migrate"
)

// Options configure a Server.
type Options struct {
	// Config belongs to the server from Start on.
	Config *config.Config
	// Logger may be nil, for no log.
	Logger *slog.Logger
	// Clock may be nil, for the system's.
	Clock clock.Clock
}

// A Server is a running server.
type Server struct {
	server *server.Server
}

// Start opens the data, and returns once the server takes clients.
func Start(opts Options) (*Server, error) {
	cfg, log := opts.Config, opts.Logger
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	if opts.Clock == nil {
		opts.Clock = systemClock{time.Now()}
	}
	cfg.HostMemory = process.MemoryLimit()
	fitClients(cfg, process.OpenFileLimit(), log)
	fs, dir := vfs.Default, filepath.Join(cfg.Dir, durable.FolderName)
	if cfg.Ephemeral {
		fs, dir = vfs.NewMem(), durable.FolderName
		log.Warn("ephemeral: everything is kept in memory, and is lost when the server stops")
	} else if err := migrate.AtStart(fs, dir, cfg, log); err != nil {
		return nil, err
	}
	s, err := server.Start(server.Options{Config: cfg, Logger: log, Clock: opts.Clock, FS: fs, Dir: dir})
	if err != nil {
		return nil, err
	}
	for _, addr := range s.Addrs() {
		network := addr.Network()
		if tcp, ok := addr.(*net.TCPAddr); ok && tcp.Port == cfg.TLS.Port {
			network = "tls"
		}
		// Launchers such as Testcontainers wait for these very words of Redis's.
		log.Info("* Ready to accept connections "+network, "address", addr, "version", version.Millrace)
	}
	return &Server{s}, nil
}

// Addr returns the first address that the server listens on.
func (s *Server) Addr() net.Addr { return s.server.Addrs()[0] }

// HTTPAddr returns the address of the console and metrics, or nil if they are off.
func (s *Server) HTTPAddr() net.Addr { return s.server.HTTPAddr() }

// Settle runs change on the server's loop, and returns when nothing is due any more.
func (s *Server) Settle(change func()) { s.server.Settle(change) }

// Wait returns when the server has stopped, with the reason if that was a fault.
func (s *Server) Wait() error { return s.server.Wait() }

// Close stops the server cleanly, and waits for that.
func (s *Server) Close() error { return s.server.Close() }

type systemClock struct {
	start time.Time
}

func (systemClock) Now() time.Time           { return time.Now() }
func (c systemClock) Elapsed() time.Duration { return time.Since(c.start) }
