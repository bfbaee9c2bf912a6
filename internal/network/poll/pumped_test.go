package poll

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
		p := NewPortable[int]()
		link := newPumpedLink(p, socket, 0)
		defer p.Close()
		defer link.Close()
		if _, err := link.Write([]byte("+OK\r\n")); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if link.Flushed() {
			t.Fatal("flushed before the client has read")
		}
		if _, err := io.ReadFull(client, make([]byte, 5)); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if events, _, _ := p.Wait(nil, 0); len(events) != 1 || !events[0].Writable || !link.Flushed() {
			t.Fatalf("events are %+v, and flushed is %v", events, link.Flushed())
		}
	})
}
