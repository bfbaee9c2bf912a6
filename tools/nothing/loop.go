//go:build linux

package main

import (
	"errors"
	"math"
	"net"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace/millrace/internal/network/poll"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/testkit/must"
)

type loop struct {
	poller   *poll.Poller[*client]
	events   []poll.Event[*client]
	accepted chan net.Conn
	commit   func()
	counter
}

func newLoop(listener net.Listener) *loop {
	l := &loop{poller: must.Get(poll.New[*client]()), accepted: make(chan net.Conn, 1), commit: func() {}}
	go func() {
		for socket, err := listener.Accept(); !errors.Is(err, net.ErrClosed); socket, err = listener.Accept() {
			l.accepted <- must.Get(socket, err)
			l.poller.Wake()
		}
	}()
	return l
}

func (l *loop) run() {
	for {
		l.poll(time.Hour)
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

// poll answers every request that is ready within timeout.
func (l *loop) poll(timeout time.Duration) {
	events, woken, err := l.poller.Wait(l.events[:0], timeout)
	must.Do(err)
	l.events = events
	for woken && len(l.accepted) > 0 {
		c := &client{}
		c.link = must.Get(l.poller.Adopt(<-l.accepted, c))
	}
	for _, event := range events {
		l.read(event.Owner)
	}
	l.deliver()
}

func (l *loop) read(c *client) {
	const readSize = 256 << 10
	c.in = slices.Grow(c.in, readSize)
	n, err := c.link.Read(c.in[len(c.in):cap(c.in)])
	if err != nil {
		l.forget(c)
		c.link.Close()
		return
	}
	rest := c.in[:len(c.in)+n]
	for {
		args, length, err := c.parser.Parse(rest, resp.Limits{ArgBytes: math.MaxInt32, CommandBytes: math.MaxInt32})
		must.Do(err)
		if length == 0 {
			break
		}
		l.answer(c, args)
		rest = rest[length:]
	}
	c.in = append(c.in[:0], rest...)
}

// flush blocks until the client has taken its replies. That is safe, because the load generator always reads.
func (c *client) flush() {
	for rest := c.out.Buf; len(rest) > 0; {
		n, err := c.link.Write(rest)
		if err != nil {
			break // the next read finds that it has gone
		}
		rest = rest[n:]
		if len(rest) > 0 {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(c.link.FD()), Events: unix.POLLOUT}}, -1) // it can only be interrupted
		}
	}
	c.out.Buf = c.out.Buf[:0]
}
