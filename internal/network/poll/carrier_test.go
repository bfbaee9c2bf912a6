package poll

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/must"
)

// A corkedConn holds what is written until its next read or flush.
type corkedConn struct {
	net.Conn
	held bytes.Buffer
}

func (c *corkedConn) Write(data []byte) (int, error) { return c.held.Write(data) }

func (c *corkedConn) Read(buf []byte) (int, error) {
	c.flush()
	return c.Conn.Read(buf)
}

func (c *corkedConn) flush() { _, _ = c.held.WriteTo(c.Conn) }

// handshakeWith returns a server's connection whose client sent request in one write with
// the end of its handshake.
func handshakeWith(t *testing.T, request string) (client *tls.Conn, cork *corkedConn, server *tls.Conn) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{"server"}, NotAfter: time.Now().Add(time.Hour)}
	der := must.Get(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	roots := x509.NewCertPool()
	roots.AddCert(must.Get(x509.ParseCertificate(der)))

	near, far := socketPair(t)
	t.Cleanup(func() { _ = far.Close() })
	cork = &corkedConn{Conn: near}
	client = tls.Client(cork, &tls.Config{RootCAs: roots, ServerName: "server", MinVersion: tls.VersionTLS13})
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = client.Write([]byte(request)) // a failure fails the server's handshake too
		cork.flush()
	}()
	settings := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, MinVersion: tls.VersionTLS13}
	server = must.Get(Handshake(t.Context(), far, settings))
	<-sent
	return client, cork, server
}

func TestRequestRightBehindTheHandshakeRaisesAnEvent(t *testing.T) {
	eachPoller(t, func(t *testing.T, p *Poller[string]) {
		client, _, server := handshakeWith(t, "PING")
		link := must.Get(p.Adopt(server, "owner"))
		defer link.Close()
		nextEvent(t, p)
		buf := make([]byte, 64<<10)
		if n, err := link.Read(buf); string(buf[:n]) != "PING" {
			t.Fatalf("read %q and %v", buf[:n], err)
		}
		must.Get(link.Write([]byte("PONG")))
		if n, err := client.Read(buf); string(buf[:n]) != "PONG" {
			t.Fatalf("the client read %q and %v", buf[:n], err)
		}
	})
}

// A stalledSocket times out whenever it is empty.
type stalledSocket struct {
	bytes.Buffer
	timeouts int
}

func (s *stalledSocket) Read(buf []byte) (int, error) {
	if s.Len() == 0 {
		s.timeouts++
		return 0, os.ErrDeadlineExceeded
	}
	return s.Buffer.Read(buf)
}

func TestTLSGoesOnAfterTimeoutsAndUsesWhatItHoldsFirst(t *testing.T) {
	client, cork, server := handshakeWith(t, "-")
	buf := make([]byte, 16)
	must.Get(io.ReadFull(server, buf[:1]))
	socket := &stalledSocket{}
	_, beneath := carrierOf(server)
	beneath.via = socket

	must.Get(client.Write([]byte("one")))
	for cork.held.Len() > 1 {
		socket.Write(cork.held.Next(1))
		if n, err := server.Read(buf); n != 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("read %q and %v from part of a record", buf[:n], err)
		}
	}
	must.Get(client.Write([]byte("two")))
	socket.Write(cork.held.Bytes())
	socket.timeouts = 0
	if n, err := io.ReadFull(server, buf[:6]); string(buf[:n]) != "onetwo" || socket.timeouts != 0 {
		t.Fatalf("read %q and %v, after %d timeouts", buf[:n], err, socket.timeouts)
	}
}
