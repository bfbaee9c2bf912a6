package server

import (
	"net"
	"sync/atomic"
)

// spareSockets may be open beyond the clients' capacity, to be told that it is reached.
const spareSockets = 32

// A socketCount keeps clients' sockets within the descriptors that are theirs.
// maxclients can't do that alone: sockets are accepted while the loop is busy, and
// are no clients during a TLS handshake. Any goroutine may use it.
type socketCount struct {
	served  atomic.Int64 // by the loop
	passing atomic.Int64 // on their way to the loop, or being refused
	tunnels atomic.Int64 // to the leader, one for each client that is forwarded
}

// hasRoomForSocket reports whether one more socket may stay open.
func (l *loop) hasRoomForSocket() bool {
	capacity := int64(l.config.ClientCapacity) // fixed at the start
	return capacity == 0 || l.sockets.served.Load()+l.sockets.passing.Load()+l.sockets.tunnels.Load() < capacity+spareSockets
}

// handOver gives the loop a socket. Any goroutine may call it.
func (l *loop) handOver(socket net.Conn) {
	l.sockets.passing.Add(1)
	l.post(func() {
		l.connect(socket)
		l.sockets.passing.Add(-1)
	})
}
