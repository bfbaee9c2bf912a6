package poll

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
)

// recordHeaderSize is that of a TLS record. Its last two bytes are the length of the rest.
const recordHeaderSize = 5

// Handshake runs the server's side of a TLS handshake. A Poller can serve the
// connection that it returns without goroutines.
func Handshake(ctx context.Context, socket net.Conn, settings *tls.Config) (*tls.Conn, error) {
	return handshake(ctx, socket, settings, tls.Server)
}

// HandshakeAsClient is Handshake for the client's side.
func HandshakeAsClient(ctx context.Context, socket net.Conn, settings *tls.Config) (*tls.Conn, error) {
	return handshake(ctx, socket, settings, tls.Client)
}

func handshake(ctx context.Context, socket net.Conn, settings *tls.Config, side func(net.Conn, *tls.Config) *tls.Conn) (*tls.Conn, error) {
	beneath := &carrier{Conn: socket, via: &recordReader{Conn: socket}}
	secured := side(beneath, settings)
	err := secured.HandshakeContext(ctx)
	beneath.via = socket
	return secured, err
}

// A carrier is the socket beneath a TLS connection. A poller can change where its
// bytes go once the handshake is over, which crypto/tls has no way to do.
//
// crypto/tls has no non-blocking mode either, so this relies on three things that it does not promise:
//   - A read that times out, even within a record, can be tried again.
//   - It reads from the socket only when it holds no whole record.
//   - A handshake reads no record beyond its own last one.
//
// The tests in carrier_test.go fail if a release of Go changes any of them.
type carrier struct {
	net.Conn
	via io.ReadWriter
}

func (c *carrier) Read(buf []byte) (int, error)   { return c.via.Read(buf) }
func (c *carrier) Write(data []byte) (int, error) { return c.via.Write(data) }

// NetConn returns the socket, as that of tls.Conn does.
func (c *carrier) NetConn() net.Conn { return c.Conn }

// carrierOf returns nils unless socket is TLS on a carrier.
func carrierOf(socket net.Conn) (*tls.Conn, *carrier) {
	if secured, ok := socket.(*tls.Conn); ok {
		if beneath, ok := secured.NetConn().(*carrier); ok {
			return secured, beneath
		}
	}
	return nil, nil
}

// A recordReader never reads past the end of a TLS record. A request that came
// right behind a handshake thus stays in the socket, where a poller sees it.
type recordReader struct {
	net.Conn
	left int // of the record that is being read
}

func (r *recordReader) Read(buf []byte) (int, error) {
	if r.left > 0 {
		n, err := r.Conn.Read(buf[:min(len(buf), r.left)])
		r.left -= n
		return n, err
	}
	if len(buf) < recordHeaderSize {
		return 0, io.ErrShortBuffer
	}
	n, err := io.ReadFull(r.Conn, buf[:recordHeaderSize])
	r.left = int(binary.BigEndian.Uint16(buf[recordHeaderSize-2:]))
	return n, err
}
