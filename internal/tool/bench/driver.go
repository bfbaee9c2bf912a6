package bench

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/millrace/millrace/internal/network/poll"
)

// drive runs a load on one goroutine, at one read and one write a round trip.
func (l *load) drive(ctx context.Context) error {
	poller, err := poll.New[*client]()
	if err != nil {
		return err
	}
	defer poller.Close()
	poller.DisableSpinning() // it would take processor time from a server on the same machine
	for _, c := range l.clients {
		c.link, err = poller.Adopt(c.conn.Socket, c)
		if err != nil {
			return err
		}
		defer c.link.Close()
	}
	if l.pacer != nil {
		if err := poller.Tick(l.pacer.interval(), l.pacer.client); err != nil {
			return err
		}
	}
	l.start()
	for _, c := range l.clients {
		if err := c.flush(); err != nil {
			return err
		}
	}
	for events := []poll.Event[*client](nil); !l.finished(); {
		if events, _, err = poller.Wait(events[:0], superviseEvery); err != nil {
			return err
		}
		if len(events) == 0 {
			l.readClock()
		}
		for _, event := range events {
			if err := event.Owner.serve(event); err != nil {
				return err
			}
		}
		if err := l.supervise(ctx); err != nil {
			return err
		}
	}
	return l.checkDeliveries()
}

func (c *client) serve(event poll.Event[*client]) (err error) {
	switch {
	case event.Readable:
		err = c.read()
	case !event.Writable && c.load.pacer != nil && c == c.load.pacer.client: // a tick has no flag set
		err = c.load.pacer.tick()
	}
	if err != nil {
		return err
	}
	return c.flush()
}

func (c *client) read() error {
	n, err := c.link.Read(c.room())
	switch {
	case n > 0:
		return c.received(n)
	case errors.Is(err, io.EOF):
		return errClosed
	}
	return os.NewSyscallError("read", err)
}

// flush writes as much of the client's output as the socket takes.
func (c *client) flush() error {
	if len(c.out) == 0 {
		return nil
	}
	n, err := c.link.Write(c.out[c.written:])
	if err != nil {
		return os.NewSyscallError("write", err)
	}
	c.written += n
	if c.written == len(c.out) {
		c.written, c.out = 0, c.out[:0]
	}
	return c.link.Watch(true, len(c.out) > 0)
}
