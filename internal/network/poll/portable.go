package poll

import (
	"net"
	"time"
)

// The portable backend waits only for its bell, since every link is pumped.
type portable[T any] struct {
	bell  chan struct{}
	timer *time.Timer

	ticks     <-chan time.Time // nil until Tick is called
	tickOwner T
}

func (p *portable[T]) Wait(events []Event[T], timeout time.Duration) (_ []Event[T], rang bool, err error) {
	if len(p.bell) == 0 {
		p.timer.Reset(timeout)
	} else {
		p.timer.Stop() // or select might prefer a timeout of zero to the bell
	}
	select {
	case <-p.bell:
		return events, true, nil
	case <-p.ticks:
		return append(events, Event[T]{Owner: p.tickOwner}), false, nil
	case <-p.timer.C:
		return events, false, nil
	}
}

func (p *portable[T]) Ring() {
	select {
	case p.bell <- struct{}{}:
	default:
	}
}

func (*portable[T]) Adopt(net.Conn, T) (Link, error) { return nil, nil }

func (p *portable[T]) Tick(interval time.Duration, owner T) error {
	p.ticks, p.tickOwner = time.Tick(interval), owner
	return nil
}

func (*portable[T]) DisableSpinning() {}

func (p *portable[T]) Close() error {
	p.timer.Stop()
	return nil
}
