// Package poll lets one goroutine serve many sockets without blocking on any of them.
//
// A Poller adopts sockets as links and reports their readiness as events. Events are
// level-triggered: a link that is watched for reading is reported until its input is taken.
// On Linux, plain sockets and TLS connections from this package's handshakes are served by epoll
// on the caller's goroutine. Any other connection is "pumped": two goroutines move its bytes.
//
// A Poller and its links belong to one goroutine. Only Wake may be called from others.
package poll

import (
	"net"
	"sync"
	"time"
)

// An Event says what a link is ready for. A pumped link may have one more after it is closed.
type Event[T any] struct {
	Owner                              T
	Readable, Writable, HungUp, Failed bool
}

// A Link is a socket that never blocks.
type Link interface {
	// Read returns 0 and no error where it would block. For TLS, half of buf must
	// exceed the largest record, which is a little over 16 KiB.
	Read(buf []byte) (int, error)
	// Write takes what it can. The caller offers the rest again once the link is writable.
	Write(data []byte) (int, error)
	// Watch chooses the events to report, and costs nothing if they are unchanged.
	// A new link is watched for reading.
	Watch(read, write bool) error
	// Reading reports whether the link is watched for reading.
	Reading() bool
	// Flushed reports whether the system has all that was written. If not, an event follows.
	Flushed() bool
	// EndOutput tells the other side that nothing follows what was written.
	EndOutput()
	Close()
	// Detach is like Close, but leaves the socket open. Another goroutine then calls
	// take for it, which may wait.
	Detach() (take func() (net.Conn, error))
	// FD returns the link's file descriptor, or -1 if it has none.
	FD() int
}

// interest is what a link is watched for.
type interest struct{ read, write bool }

func (i *interest) Reading() bool { return i.read }

// change records a new interest, and reports whether it differs from the old one.
func (i *interest) change(read, write bool) bool {
	old := *i
	*i = interest{read, write}
	return *i != old
}

// A backend is what a Poller sleeps in.
type backend[T any] interface {
	// Wait appends to events what is ready within timeout, and reports whether the bell rang.
	Wait(events []Event[T], timeout time.Duration) (_ []Event[T], rang bool, err error)
	// Ring ends the current or the next wait. Any goroutine may call it.
	Ring()
	// Adopt returns no link and no error for a socket that has to be pumped.
	Adopt(socket net.Conn, owner T) (Link, error)
	Tick(interval time.Duration, owner T) error
	DisableSpinning()
	Close() error
}

// A Poller waits for links. Each has an owner of type T, which its events carry.
type Poller[T any] struct {
	backend backend[T]
	closing sync.WaitGroup // the goroutines of closed links

	mu     sync.Mutex       // taken after a pumped link's lock, never before it
	ready  []*pumpedLink[T] // those with an event to report
	woken  bool             // Wake was called, and Wait has yet to report it
	rung   bool             // the bell rang, and Wait has yet to notice
	closed bool
}

// NewPortable returns a Poller that pumps every link, and so needs nothing of the system.
func NewPortable[T any]() *Poller[T] {
	return &Poller[T]{backend: &portable[T]{bell: make(chan struct{}, 1), timer: time.NewTimer(0)}}
}

// Wait appends to events what is ready within timeout. It may return early with nothing.
// woken is true if Wake was called since the last Wait that reported it.
func (p *Poller[T]) Wait(events []Event[T], timeout time.Duration) (_ []Event[T], woken bool, err error) {
	events, rang, err := p.backend.Wait(events, timeout)
	if !rang {
		return events, false, err
	}
	p.mu.Lock()
	ready, woken := p.ready, p.woken
	p.ready, p.woken, p.rung = nil, false, false
	p.mu.Unlock()
	for _, link := range ready {
		events = append(events, link.event())
	}
	return events, woken, err
}

// Wake ends the current or the next Wait. Any goroutine may call it, even after Close.
func (p *Poller[T]) Wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.woken = true
	p.ring()
}

// post has Wait ask a link for its event. Any goroutine may call it.
func (p *Poller[T]) post(link *pumpedLink[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ready = append(p.ready, link)
	p.ring()
}

// ring needs p.mu, so that Close can't release the bell's descriptor meanwhile.
func (p *Poller[T]) ring() {
	if !p.rung && !p.closed {
		p.rung = true
		p.backend.Ring()
	}
}

// Adopt takes a socket over. If it fails, the socket is closed.
func (p *Poller[T]) Adopt(socket net.Conn, owner T) (Link, error) {
	if link, err := p.backend.Adopt(socket, owner); link != nil || err != nil {
		return link, err
	}
	return newPumpedLink(p, socket, owner), nil
}

// Tick has Wait report an event for owner, with no flag set, at every interval. Unlike
// Wait's timeout, it is finer than a millisecond. It may be called once.
func (p *Poller[T]) Tick(interval time.Duration, owner T) error {
	return p.backend.Tick(interval, owner)
}

// DisableSpinning has Wait sleep at once when nothing is ready, which saves processor time
// and costs latency.
func (p *Poller[T]) DisableSpinning() { p.backend.DisableSpinning() }

// Close waits for the goroutines of closed links. The caller closes the links first.
func (p *Poller[T]) Close() error {
	p.closing.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	return p.backend.Close()
}
