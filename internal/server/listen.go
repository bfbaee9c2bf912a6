package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/peer"
)

// acceptPause is how long a listener rests after an error, such as running out
// of file descriptors.
const acceptPause = 50 * time.Millisecond

type listener struct {
	net.Listener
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

func listen(on Network, cfg *config.Config) ([]listener, error) {
	listeners, err := listenTCP(on, cfg, &cfg.Port)
	if err == nil && len(listeners) == 0 {
		err = errors.New("none of the addresses in bind is available")
	}
	if err != nil {
		closeListeners(listeners)
		return nil, err
	}
	return listeners, nil
}

// listenTCP listens on a port of each bound address. For port 0 it chooses one.
func listenTCP(on Network, cfg *config.Config, port *int) ([]listener, error) {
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
			listeners = append(listeners, listener{l})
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
	for {
		socket, err := from.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			l.log.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
		default:
			l.post(func() { l.connect(socket) })
		}
	}
}

// keepAlive is applied to each connection, since CONFIG SET can change the period.
func keepAlive(socket net.Conn, seconds int) {
	if wrapped, ok := socket.(interface{ NetConn() net.Conn }); ok {
		socket = wrapped.NetConn()
	}
	if tcp, ok := socket.(*net.TCPConn); ok && seconds > 0 {
		// A connection works without probes, too.
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: time.Duration(seconds) * time.Second})
	}
}
