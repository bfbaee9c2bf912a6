package server

import (
	"net"
	"time"
)

// A poller is what the loop sleeps in.
type poller interface {
	// wait appends to events what is ready within timeout.
	wait(events []event, timeout time.Duration) (_ []event, woken bool, err error)
	// wake ends the current or the next wait. Any goroutine may call it.
	wake()
	// adopt takes a socket over.
	adopt(socket net.Conn, c *conn) (link, error)
	close() error
}

// A bellPoller needs nothing of the system. It waits only to be woken: every
// link is pumped.
type bellPoller struct {
	bell  chan struct{}
	timer *time.Timer
}

func newBellPoller() *bellPoller {
	return &bellPoller{bell: make(chan struct{}, 1), timer: time.NewTimer(0)}
}

func (p *bellPoller) close() error {
	p.timer.Stop()
	return nil
}

func (p *bellPoller) wake() {
	select {
	case p.bell <- struct{}{}:
	default:
	}
}

func (p *bellPoller) wait(events []event, timeout time.Duration) (_ []event, woken bool, err error) {
	p.timer.Reset(timeout)
	select {
	case <-p.bell:
		return events, true, nil
	case <-p.timer.C:
		return events, false, nil
	}
}

func (p *bellPoller) adopt(socket net.Conn, c *conn) (link, error) {
	return newPumpedLink(socket, c), nil
}
