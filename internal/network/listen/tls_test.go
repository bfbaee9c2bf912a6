package listen

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestSilentHandshakeIsEndedAndFreesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := func() *tls.Config { return &tls.Config{MinVersion: tls.VersionTLS12} }
		h := &handshaker{config: settings, slots: make(chan struct{}, 1)}
		connect := func() net.Conn {
			client, socket := net.Pipe()
			go func() { _, _ = h.handshake(t.Context(), socket) }()
			synctest.Wait()
			return client
		}
		closedAfter := func(client net.Conn, want time.Duration) {
			t.Helper()
			start := time.Now()
			if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || time.Since(start) != want {
				t.Fatalf("got %v after %v, want the end after %v", err, time.Since(start), want)
			}
		}
		silent := connect()
		closedAfter(connect(), 0) // no slot is free
		closedAfter(silent, handshakeTimeout)
		synctest.Wait()
		closedAfter(connect(), handshakeTimeout)
	})
}
