package server

import (
	"encoding/binary"
	"io"
	"net"
)

// recordHeaderSize is that of a TLS record. Its last two bytes are the length of the rest.
const recordHeaderSize = 5

// A carrier is the socket beneath a TLS connection. A poller can change where its
// bytes go once the handshake is over, which crypto/tls has no way to do.
type carrier struct {
	net.Conn
	via io.ReadWriter
}

func (c *carrier) Read(buf []byte) (int, error)   { return c.via.Read(buf) }
func (c *carrier) Write(data []byte) (int, error) { return c.via.Write(data) }

// NetConn returns the socket, as that of tls.Conn does.
func (c *carrier) NetConn() net.Conn { return c.Conn }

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
