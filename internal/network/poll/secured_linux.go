package poll

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// sealSize is the most that is encrypted ahead of what a socket has taken.
	sealSize = 64 << 10
	// maxUnsent leaves room for what TLS says by itself, such as its answers to key updates.
	maxUnsent = 2 * sealSize
)

var errUnread = errors.New("the other side does not read what TLS has to send")

// A securedLink runs TLS over a polledLink on the poller's goroutine, which costs
// far less than handing each request and reply to a goroutine.
type securedLink struct {
	*polledLink
	tls     *tls.Conn
	carrier *carrier

	allowance int    // how much more TLS may take from the socket in this read
	unsent    []byte // encrypted
	// The caller has yet to be told that the last byte in unsent was written, so
	// that it waits for room and calls again.
	withheld bool
}

// secure takes over a TLS connection whose socket has become plain.
func secure(plain *polledLink, socket *tls.Conn, beneath *carrier) *securedLink {
	l := &securedLink{polledLink: plain, tls: socket, carrier: beneath}
	beneath.via = (*recordSocket)(l)
	return l
}

// A recordSocket is a securedLink as crypto/tls sees it, from beneath.
type recordSocket securedLink

// Read reports an empty socket as a timeout, the one error after which TLS can go on reading.
func (l *recordSocket) Read(buf []byte) (n int, err error) {
	buf = buf[:min(len(buf), l.allowance)]
	if len(buf) > 0 {
		n, err = l.polledLink.Read(buf)
	}
	l.allowance -= n
	if n < len(buf) {
		l.allowance = 0 // the socket is empty
	}
	if n == 0 && err == nil {
		return 0, os.ErrDeadlineExceeded
	}
	return n, err
}

// Write takes everything, because TLS can't go on after a short write.
func (l *recordSocket) Write(data []byte) (int, error) {
	l.unsent = append(l.unsent, data...)
	return len(data), nil
}

// Read leaves no whole record inside TLS, where it would raise no event. So it
// takes less from the socket than buf holds, by more than the largest record.
func (l *securedLink) Read(buf []byte) (n int, err error) {
	for l.allowance = len(buf) / 2; err == nil && n < len(buf); {
		var more int
		more, err = l.tls.Read(buf[n:])
		n += more
	}
	_ = l.flush() // a failure shows in the next read or write
	switch {
	case len(l.unsent) > maxUnsent:
		return 0, errUnread
	case err == nil || errors.Is(err, os.ErrDeadlineExceeded):
		return n, nil
	case n > 0:
		// TLS will repeat the error. This makes the socket readable, so that it is asked.
		_ = unix.Shutdown(l.fd, unix.SHUT_RD)
		return n, nil
	}
	return 0, err
}

func (l *securedLink) Write(data []byte) (n int, err error) {
	if err := l.flush(); err != nil || len(l.unsent) > 0 {
		return 0, err
	}
	if l.withheld {
		n, l.withheld = 1, false
	}
	for n < len(data) {
		piece := data[n:min(n+sealSize, len(data))]
		if err := l.seal(piece); err != nil {
			return n, err
		}
		n += len(piece)
		if len(l.unsent) > 0 {
			l.withheld = true
			return n - 1, nil
		}
	}
	return n, nil
}

// seal encrypts and sends. A link has a buffer of its own only for what its socket would not take.
func (l *securedLink) seal(piece []byte) error {
	l.unsent = l.poller.sealed[:0]
	_, err := l.tls.Write(piece)
	l.poller.sealed = l.unsent
	err = errors.Join(err, l.flush())
	l.unsent = bytes.Clone(l.unsent)
	return err
}

func (l *securedLink) flush() error {
	if len(l.unsent) == 0 {
		return nil
	}
	n, err := l.polledLink.Write(l.unsent)
	l.unsent = l.unsent[n:]
	if len(l.unsent) == 0 {
		l.unsent = nil
	}
	return err
}

// sendCloseNotify sends TLS's closing alert, if the socket has room for it.
func (l *securedLink) sendCloseNotify() { _, _ = l.tls.CloseWrite(), l.flush() }

func (l *securedLink) EndOutput() {
	l.sendCloseNotify()
	l.polledLink.EndOutput()
}

func (l *securedLink) Close() {
	l.sendCloseNotify()
	l.polledLink.Close()
}

func (l *securedLink) Detach() func() (net.Conn, error) {
	take := l.polledLink.Detach()
	return func() (net.Conn, error) {
		socket, err := take()
		if err != nil {
			return nil, err
		}
		// Anything unsent belongs to a reply that was cut short, after which the other side fails as it should.
		*l.carrier = carrier{Conn: socket, via: socket}
		return l.tls, nil
	}
}
