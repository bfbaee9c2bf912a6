package server

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
)

// A thriftyConn sends nothing until it has to read, so that separate TLS records arrive together.
type thriftyConn struct {
	net.Conn
	unsent bytes.Buffer
}

func (c *thriftyConn) Write(data []byte) (int, error) { return c.unsent.Write(data) }

// SetWriteDeadline keeps the closing alert from ending writes that have yet to be made.
func (*thriftyConn) SetWriteDeadline(time.Time) error { return nil }

func (c *thriftyConn) Read(buf []byte) (int, error) {
	if _, err := c.unsent.WriteTo(c.Conn); err != nil {
		return 0, err
	}
	return c.Conn.Read(buf)
}

// converseOverTLS sends the end of the handshake, the requests and the closing alert in one write,
// keeps the socket open, and returns all that the server says.
func converseOverTLS(t *testing.T, version uint16, requests string) string {
	t.Helper()
	addr, roots := serveTLS(t, issue(t, "authority", nil), "--tls-auth-clients", "no")
	socket, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	same(t, err, nil)
	defer socket.Close()
	same(t, socket.SetDeadline(time.Now().Add(time.Minute)), nil)
	conn := tls.Client(&thriftyConn{Conn: socket}, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1", MinVersion: version, MaxVersion: version})
	_, err = io.WriteString(conn, requests)
	same(t, err, nil)
	same(t, conn.CloseWrite(), nil)
	replies, err := io.ReadAll(conn)
	same(t, err, nil)
	return string(replies)
}

func TestTLSMissesNothingThatArrivesTogether(t *testing.T) {
	t.Parallel()
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		same(t, converseOverTLS(t, version, "PING\r\nECHO a\r\n"), "+PONG\r\n$1\r\na\r\n")
	}
}

func TestTLSSendsMoreThanASocketHolds(t *testing.T) {
	t.Parallel()
	var value []byte
	for i := range 200_000 {
		value = strconv.AppendInt(value, int64(i), 10)
	}
	const reads = 30
	got := converseOverTLS(t, tls.VersionTLS13, command("SET", "k", string(value))+strings.Repeat("GET k\r\n", reads))
	same(t, got == "+OK\r\n"+strings.Repeat(string(resp.AppendBulk(nil, value)), reads), true)
}

func TestTLSClientThatIsStillWritingGetsItsError(t *testing.T) {
	t.Parallel()
	replies := converseOverTLS(t, tls.VersionTLS13, "*1\r\n$67108865\r\n"+strings.Repeat("x", 16*mebibyte))
	same(t, replies, "-ERR Protocol error: invalid bulk length\r\n")
}
