// Package listen accepts clients: over TCP, TLS and Unix sockets, within the limit on open files.
package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/network/poll"
	"github.com/millrace/millrace/internal/replica/peer"
)

const (
	// acceptPause is how long a listener rests after an error, such as running out of file descriptors.
	acceptPause = 50 * time.Millisecond
	// handshakeTimeout is how long a new TLS client may take to finish its handshake.
	handshakeTimeout = 10 * time.Second
)

// A Network is where a server listens, and dials its peers.
type Network interface {
	peer.Network
	Listen(network, address string) (net.Listener, error)
}

// SystemNetwork is the Network of real sockets.
type SystemNetwork struct {
	net.Dialer
}

// Listen implements Network.
func (*SystemNetwork) Listen(network, address string) (net.Listener, error) {
	settings := net.ListenConfig{KeepAlive: -1} // KeepAlive sets it for each connection.
	return settings.Listen(context.Background(), network, address)
}

// Listeners are all the places where one server takes clients.
type Listeners struct {
	network   Network
	config    *config.Config
	log       *slog.Logger
	tls       *Certificates
	all       []listener
	accepting sync.WaitGroup
}

type listener struct {
	net.Listener
	tls *handshaker // nil for a plain one
}

// A handshaker keeps the slow part of TLS away from the loop.
type handshaker struct {
	config func() *tls.Config
	slots  chan struct{} // bounds the handshakes under way
}

// Open listens on plain TCP, TLS, the Unix socket and the Sentinel port, in that order. Port 0
// turns plain TCP off if there is one of the others, and otherwise takes a free port.
func Open(on Network, cfg *config.Config, certificates *Certificates, log *slog.Logger) (_ *Listeners, err error) {
	l := &Listeners{network: on, config: cfg, log: log, tls: certificates}
	if cfg.Port != 0 || cfg.TLS.Port == 0 && cfg.UnixSocket == "" {
		err = l.addTCP(&cfg.Port, false)
	}
	if err == nil && cfg.TLS.Port != 0 {
		err = l.addTCP(&cfg.TLS.Port, true)
	}
	if err == nil && cfg.UnixSocket != "" {
		err = l.addUnix()
	}
	if err == nil && len(l.all) == 0 {
		err = errors.New("none of the addresses in bind is available")
	}
	if err == nil && cfg.Replication.SentinelPort != 0 {
		// It uses TLS if the port that it will send clients to does.
		err = l.addTCP(&cfg.Replication.SentinelPort, cfg.PeersUseTLS())
		if err != nil {
			err = fmt.Errorf("sentinel-port: %w", err)
		}
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Listeners) addUnix() error {
	local, err := listenUnix(l.config.UnixSocket, l.config.UnixSocketPerm)
	if err != nil {
		return fmt.Errorf("unixsocket: %w", err)
	}
	l.all = append(l.all, listener{Listener: local})
	return nil
}

// addTCP listens on a port of each bound address. For port 0 it chooses one.
func (l *Listeners) addTCP(port *int, secured bool) error {
	var handshakes *handshaker
	if secured {
		handshakes = &handshaker{config: l.tls.forClients, slots: make(chan struct{}, l.config.MaxClients)}
	}
	for _, address := range l.config.Bind {
		host, optional := strings.CutPrefix(address, "-")
		network := "tcp4"
		if strings.Contains(host, ":") {
			network = "tcp6"
		}
		opened, err := l.network.Listen(network, net.JoinHostPort(strings.TrimSuffix(host, "*"), strconv.Itoa(*port)))
		switch {
		case errors.Is(err, syscall.EADDRINUSE):
			return fmt.Errorf("%w: stop the server that has the port, or choose another with --port", err)
		case err != nil && !optional:
			return err
		case err == nil:
			l.all = append(l.all, listener{opened, handshakes})
			if addr, ok := opened.Addr().(*net.TCPAddr); ok {
				*port = addr.Port
			}
		}
	}
	return nil
}

// Addrs returns the addresses, in the order of Open.
func (l *Listeners) Addrs() (addrs []net.Addr) {
	for _, one := range l.all {
		addrs = append(addrs, one.Addr())
	}
	return addrs
}

// Serve calls admit with each new connection, from other goroutines, until Close.
// The socket has been taken from the budget, and its handshake is over.
func (l *Listeners) Serve(sockets *Budget, admit func(net.Conn)) {
	for _, from := range l.all {
		l.accepting.Go(func() { l.accept(from, sockets, admit) })
	}
}

// Close returns when admit will not be called again.
func (l *Listeners) Close() {
	for _, one := range l.all {
		_ = one.Close() // Nothing is buffered in a listener.
	}
	l.accepting.Wait()
}

func (l *Listeners) accept(from listener, sockets *Budget, admit func(net.Conn)) {
	open, closed := context.WithCancel(context.Background())
	defer closed()
	for {
		socket, err := from.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			l.log.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		taken := sockets.Take()
		switch {
		case !taken && from.tls != nil:
			_ = socket.Close() // No reason can be given before a handshake.
		case !taken:
			Refuse(socket, engine.ErrTooManyClients) // A new socket's buffer has room, so this never waits.
		case from.tls == nil:
			admit(socket)
		default:
			l.accepting.Go(func() {
				secured, err := from.tls.handshake(open, socket)
				if err == nil {
					admit(secured)
					return
				}
				l.log.Debug("a TLS handshake failed", "client", socket.RemoteAddr(), "error", err)
				sockets.Release()
			})
		}
	}
}

// handshake closes the socket if it fails.
func (h *handshaker) handshake(ctx context.Context, socket net.Conn) (net.Conn, error) {
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	default:
		return nil, errors.Join(errors.New("maxclients handshakes are under way"), socket.Close())
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	secured, err := poll.Handshake(ctx, socket, h.config())
	if err != nil {
		_ = socket.Close() // The alert is sent already.
	}
	return secured, err
}
