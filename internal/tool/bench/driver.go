package bench

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"
)

// A goroutineDriver runs a load over net.Conn, with a goroutine for each client.
type goroutineDriver struct {
	mu   sync.Mutex // guards the load and its clients; never held during I/O
	load *load
	over bool
	end  chan error // gets the outcome, once
}

func driveGoroutines(ctx context.Context, l *load) error {
	d := &goroutineDriver{load: l, end: make(chan error, 1)}
	ctx, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	defer group.Wait()
	defer l.disconnect()
	defer cancel()

	l.start()
	for _, c := range l.clients {
		group.Go(func() { d.serve(c) })
	}
	if l.pacer != nil {
		group.Go(func() { d.pace(ctx, l.pacer) })
	}
	ticker := time.NewTicker(superviseEvery)
	defer ticker.Stop()
	for {
		select {
		case err := <-d.end:
			return err
		case <-ticker.C:
			d.step(func() error { l.readClock(); return l.supervise(ctx) })
		}
	}
}

// step calls f under the lock, unless the load is over, and reports whether the load goes on.
func (d *goroutineDriver) step(f func() error) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.over {
		return false
	}
	err := f()
	if d.over = err != nil || d.load.finished(); d.over {
		if err == nil {
			err = d.load.verdict()
		}
		d.end <- err
	}
	return !d.over
}

func (d *goroutineDriver) fail(err error) {
	if errors.Is(err, io.EOF) {
		err = errClosed
	}
	d.step(func() error { return err })
}

// exchange calls f as a step and writes what it queued, swapping buffers with the client.
func (d *goroutineDriver) exchange(c *client, spare *[]byte, f func() error) bool {
	goOn := d.step(func() error {
		err := f()
		*spare, c.out = c.out, (*spare)[:0]
		return err
	})
	if goOn && len(*spare) > 0 {
		if _, err := c.conn.Socket.Write(*spare); err != nil {
			d.fail(err)
			return false
		}
	}
	return goOn
}

func (d *goroutineDriver) serve(c *client) {
	var spare []byte
	for n := 0; d.exchange(c, &spare, func() error { return c.received(n) }); {
		var err error
		if n, err = c.conn.Socket.Read(c.room()); err != nil {
			d.fail(err)
			return
		}
	}
}

func (d *goroutineDriver) pace(ctx context.Context, p *pacer) {
	ticker := time.NewTicker(p.interval())
	defer ticker.Stop()
	var spare []byte
	for d.exchange(p.client, &spare, p.tick) {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
