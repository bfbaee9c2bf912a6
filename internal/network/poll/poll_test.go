package poll

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/must"
)

const patience = 10 * time.Second

func eachPoller(t *testing.T, test func(*testing.T, *Poller[string])) {
	for name, p := range map[string]*Poller[string]{"system": must.Get(New[string]()), "portable": NewPortable[string]()} {
		t.Run(name, func(t *testing.T) {
			test(t, p)
			if err := p.Close(); err != nil {
				t.Error(err)
			}
			p.Wake()
		})
	}
}

func socketPair(t *testing.T) (client, server net.Conn) {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	client = must.Get(net.Dial("tcp", listener.Addr().String()))
	t.Cleanup(func() { _ = client.Close() })
	return client, must.Get(listener.Accept())
}

func nextEvent(t *testing.T, p *Poller[string]) Event[string] {
	t.Helper()
	for start := time.Now(); time.Since(start) < patience; {
		events, woken, err := p.Wait(nil, patience)
		if err != nil || woken {
			t.Fatalf("woken is %v, and the error %v", woken, err)
		}
		if len(events) > 0 {
			return events[0]
		}
	}
	t.Fatal("no event came")
	return Event[string]{}
}

func TestWakesAreReportedOnce(t *testing.T) {
	eachPoller(t, func(t *testing.T, p *Poller[string]) {
		p.Wake()
		p.Wake()
		for _, want := range []bool{true, false} {
			if _, woken, err := p.Wait(nil, 0); woken != want || err != nil {
				t.Fatalf("woken is %v, want %v; error %v", woken, want, err)
			}
		}
	})
}

func TestInputIsReportedUntilItIsTaken(t *testing.T) {
	eachPoller(t, func(t *testing.T, p *Poller[string]) {
		client, socket := socketPair(t)
		link := must.Get(p.Adopt(socket, "owner"))
		defer link.Close()
		must.Get(client.Write([]byte("ab")))
		buf := make([]byte, 1)
		for _, want := range []byte("ab") {
			event := nextEvent(t, p)
			if n, err := link.Read(buf); event.Owner != "owner" || !event.Readable || n != 1 || buf[0] != want {
				t.Fatalf("after %+v, read %q and %v", event, buf[:n], err)
			}
		}
		_ = client.Close()
		for !nextEvent(t, p).HungUp {
			continue
		}
		if _, err := link.Read(buf); !errors.Is(err, io.EOF) {
			t.Fatalf("got %v, want the end", err)
		}
	})
}

func TestTicksRecur(t *testing.T) {
	eachPoller(t, func(t *testing.T, p *Poller[string]) {
		p.DisableSpinning()
		must.Succeed(t, p.Tick(100*time.Microsecond, "timer"))
		for range 3 {
			if event := nextEvent(t, p); event != (Event[string]{Owner: "timer"}) {
				t.Fatalf("got %+v", event)
			}
		}
	})
}
