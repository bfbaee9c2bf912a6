package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica/peer"
)

// acceptPause is how long a listener rests after an error, such as running out
// of file descriptors.
const acceptPause = 50 * time.Millisecond

type listener struct {
	net.Listener
	tls *handshaker // nil for a plain one
}

// A Network is where a server listens, and dials its peers.
type Network interface {
	peer.Network
	Listen(network, address string) (net.Listener, error)
}

type systemNetwork struct {
	net.Dialer
}

func (*systemNetwork) Listen(network, address string) (net.Listener, error) {
	settings := net.ListenConfig{KeepAlive: -1} // see keepAlive
	return settings.Listen(context.Background(), network, address)
}

// listen opens plain TCP, TLS, the Unix socket and Sentinel, in that order. Port 0
// turns plain TCP off if there is one of the others, and otherwise takes a free port.
func listen(on Network, cfg *config.Config) (listeners []listener, err error) {
	if cfg.Port != 0 || cfg.TLS.Port == 0 && cfg.UnixSocket == "" {
		listeners, err = listenTCP(on, cfg, &cfg.Port, nil)
	}
	if err == nil && cfg.TLS.Port != 0 {
		var secured []listener
		secured, err = listenTLS(on, cfg, &cfg.TLS.Port)
		listeners = append(listeners, secured...)
	}
	if err == nil && cfg.UnixSocket != "" {
		var local net.Listener
		if local, err = listenUnix(cfg.UnixSocket, cfg.UnixSocketPerm); err == nil {
			listeners = append(listeners, listener{Listener: local})
		} else {
			err = fmt.Errorf("unixsocket: %w", err)
		}
	}
	if err == nil && len(listeners) == 0 {
		err = errors.New("none of the addresses in bind is available")
	}
	if err == nil && cfg.Replication.SentinelPort != 0 {
		var sentinels []listener
		sentinels, err = listenSentinel(on, cfg)
		listeners = append(listeners, sentinels...)
	}
	if err != nil {
		closeListeners(listeners)
		return nil, err
	}
	return listeners, nil
}

func listenTLS(on Network, cfg *config.Config, port *int) ([]listener, error) {
	settings, err := newTLSConfig(&cfg.TLS)
	if err != nil {
		return nil, err
	}
	return listenTCP(on, cfg, port, &handshaker{config: settings, slots: make(chan struct{}, cfg.MaxClients)})
}

// listenTCP listens on a port of each bound address. For port 0 it chooses one.
func listenTCP(on Network, cfg *config.Config, port *int, tls *handshaker) ([]listener, error) {
	var listeners []listener
	for _, address := range cfg.Bind {
		host, optional := strings.CutPrefix(address, "-")
		network := "tcp4"
		if strings.Contains(host, ":") {
			network = "tcp6"
		}
		l, err := on.Listen(network, net.JoinHostPort(strings.TrimSuffix(host, "*"), strconv.Itoa(*port)))
		switch {
		case errors.Is(err, syscall.EADDRINUSE):
			return listeners, fmt.Errorf("%w: stop the server that has the port, or choose another with --port", err)
		case err != nil && !optional:
			return listeners, err
		case err == nil:
			listeners = append(listeners, listener{l, tls})
			if addr, ok := l.Addr().(*net.TCPAddr); ok {
				*port = addr.Port
			}
		}
	}
	return listeners, nil
}

func closeListeners(listeners []listener) {
	for _, l := range listeners {
		_ = l.Close() // nothing is buffered in a listener
	}
}

// acceptFrom hands the listener's connections to the loop, until it is closed.
func (l *loop) acceptFrom(from listener) {
	var handshakes sync.WaitGroup
	defer handshakes.Wait()
	open, closed := context.WithCancel(context.Background())
	defer closed()
	for {
		socket, err := from.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			l.log.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
		case !l.hasRoomForSocket() && from.tls != nil:
			_ = socket.Close() // no reason can be given before a handshake
		case !l.hasRoomForSocket():
			refuse(socket, command.ErrTooManyClients) // a new socket's buffer has room, so this never waits
		case from.tls != nil:
			l.sockets.passing.Add(1)
			handshakes.Go(func() {
				from.tls.admit(open, l, socket)
				l.sockets.passing.Add(-1)
			})
		default:
			l.handOver(socket)
		}
	}
}

// keepAlive is applied to each connection, since CONFIG SET can change the period.
func keepAlive(socket net.Conn, seconds int) {
	if wrapped, ok := socket.(interface{ NetConn() net.Conn }); ok {
		keepAlive(wrapped.NetConn(), seconds)
	} else if tcp, ok := socket.(*net.TCPConn); ok && seconds > 0 {
		// A connection works without probes, too.
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: time.Duration(seconds) * time.Second})
	}
}
