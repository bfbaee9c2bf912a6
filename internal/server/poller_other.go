//go:build !linux

package server

import (
	"net"
	"time"
)

// A poller, without epoll, waits only to be woken: every link is pumped.
type poller struct {
	bell  chan struct{}
	timer *time.Timer
}

func newPoller() (*poller, error) {
	return &poller{bell: make(chan struct{}, 1), timer: time.NewTimer(0)}, nil
}

func (p *poller) close() error {
	p.timer.Stop()
	return nil
}

// wake ends the current or the next wait. Any goroutine may call it.
func (p *poller) wake() {
	select {
	case p.bell <- struct{}{}:
	default:
	}
}

func (p *poller) wait(events []event, timeout time.Duration) (_ []event, woken bool, err error) {
	p.timer.Reset(timeout)
	select {
	case <-p.bell:
		return events, true, nil
	case <-p.timer.C:
		return events, false, nil
	}
}

func (p *poller) adopt(socket net.Conn, c *conn) (link, error) { return newPumpedLink(socket, c), nil }
