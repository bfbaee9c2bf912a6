package server

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
)

// A link that is closed too early gives a slow reader only lingerTimeout.
func TestPumpedLinkReportsWhenItIsFlushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, socket := net.Pipe()
		l := &loop{poller: newBellPoller()}
		link := newPumpedLink(socket, &conn{loop: l})
		defer l.background.Wait()
		defer link.close()
		if _, err := link.write([]byte("+OK\r\n")); err != nil {
			t.Fatal(err)
		}
		if synctest.Wait(); link.flushed() {
			t.Fatal("flushed before the client has read")
		}
		if _, err := io.ReadFull(client, make([]byte, 5)); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if events := l.takeEvents(nil); len(events) != 1 || !events[0].writable || !link.flushed() {
			t.Fatalf("events are %+v, and flushed is %v", events, link.flushed())
		}
	})
}
