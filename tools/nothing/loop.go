//go:build linux

package main

import (
	"math"
	"net"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace/millrace/internal/redis/resp"
)

// spinFor is how long the loop polls before it sleeps, since waking costs a round trip dearly.
const spinFor = 50 * time.Microsecond

type loop struct {
	listener, epoll int
	clients         map[int]*client
	events          [256]unix.EpollEvent
	commit          func()
	counter
}

func newLoop(listener *net.TCPListener) *loop {
	file := must(listener.File())
	defer file.Close()
	l := &loop{listener: must(unix.Dup(int(file.Fd()))), epoll: must(unix.EpollCreate1(0)), clients: map[int]*client{}, commit: func() {}}
	l.watch(l.listener)
	return l
}

func (l *loop) run() {
	for {
		if !l.spin() {
			l.poll(-1)
		}
		if l.wrote {
			l.poll(0) // what came meanwhile shares the sync
			l.commit()
			l.wrote = false
		}
		// Publishers go first, and send their next messages while subscribers are written to.
		for _, c := range l.answered {
			if !slices.Contains(l.subscribers, c) {
				c.flush()
			}
		}
		for _, c := range l.subscribers {
			c.flush()
		}
		l.answered = l.answered[:0]
	}
}

// spin polls until there was something to do, and reports whether that came soon.
func (l *loop) spin() bool {
	for began := time.Now(); time.Since(began) < spinFor; {
		if l.poll(0) {
			return true
		}
	}
	return false
}

func (l *loop) watch(fd int) {
	check(unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}))
}

// poll answers every request that is ready, and reports whether there was anything to do.
func (l *loop) poll(timeoutMillis int) bool {
	n, _ := unix.EpollWait(l.epoll, l.events[:], timeoutMillis) // it can only be interrupted
	for _, event := range l.events[:max(n, 0)] {
		if c := l.clients[int(event.Fd)]; c != nil {
			l.read(c)
			continue
		}
		fd, _, err := unix.Accept(l.listener)
		check(err)
		check(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
		l.clients[fd] = &client{fd: fd}
		l.watch(fd)
	}
	l.deliver()
	return n > 0
}

func (l *loop) read(c *client) {
	const readSize = 256 << 10
	c.in = slices.Grow(c.in, readSize)
	n, _ := unix.Read(c.fd, c.in[len(c.in):cap(c.in)])
	if n <= 0 {
		l.forget(c)
		delete(l.clients, c.fd)
		check(unix.Close(c.fd))
		return
	}
	rest := c.in[:len(c.in)+n]
	for {
		args, length, err := c.parser.Parse(rest, resp.Limits{ArgBytes: math.MaxInt32, CommandBytes: math.MaxInt32})
		if check(err); length == 0 {
			break
		}
		l.answer(c, args)
		rest = rest[length:]
	}
	c.in = append(c.in[:0], rest...)
}

// flush blocks until the client has taken its replies, which the load generator never keeps it from.
func (c *client) flush() {
	for rest := c.out.Buf; len(rest) > 0; {
		n, err := unix.Write(c.fd, rest)
		if err != nil {
			break // the next read finds that it has gone
		}
		rest = rest[n:]
	}
	c.out.Buf = c.out.Buf[:0]
}
