package peer

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
)

const (
	// dialTimeout bounds connecting and signing in.
	dialTimeout = 2 * time.Second
	// maxLineBytes bounds a reply to the commands that open a connection.
	maxLineBytes = 1 << 10
)

// A Network opens connections. *net.Dialer is one.
type Network interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// A Dialer connects to the client port of another server, with this server's
// credentials. Any goroutine may use it.
type Dialer struct {
	Network        Network
	TLS            *tls.Config // nil for plain TCP
	User, Password string
}

// Dial returns a connection that is signed in, with nothing left to read.
func (d Dialer) Dial(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := d.Network.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if d.TLS != nil {
		settings := d.TLS.Clone()
		settings.ServerName, _, _ = net.SplitHostPort(address) // the dial has checked it
		conn = tls.Client(conn, settings)
	}
	if d.Password != "" {
		err = Request(ctx, conn, "AUTH", cmp.Or(d.User, "default"), d.Password)
	}
	if err != nil {
		_ = conn.Close() // nothing is buffered
		return nil, fmt.Errorf("sign in to %s with masterauth: %w", address, err)
	}
	return conn, nil
}

// Request sends a command whose reply is one line, and reads no further than
// that. An error reply is a resp.Error. The connection is closed if ctx ends first.
func Request(ctx context.Context, conn net.Conn, args ...string) error {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := conn.Write(resp.AppendCommand(nil, args...)); err != nil {
		return err
	}
	var line []byte
	for next := make([]byte, 1); next[0] != '\n'; line = append(line, next[0]) {
		if len(line) > maxLineBytes {
			return errors.New("the reply is too long")
		}
		if _, err := io.ReadFull(conn, next); err != nil {
			return err
		}
	}
	if line[0] != '+' {
		return resp.Error(strings.TrimSpace(string(line[1:])))
	}
	return nil
}
