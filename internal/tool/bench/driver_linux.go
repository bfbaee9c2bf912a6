package bench

import (
	"cmp"
	"context"
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/millrace/millrace/internal/tool/remote"
)

// timerEvent marks the pacer's timer among epoll's events, which otherwise carry client numbers.
const timerEvent = -1

// An epollDriver runs a load on one thread, at one read and one write a round trip.
type epollDriver struct {
	load    *load
	epoll   int
	timer   int
	sockets []socket // by client number
	owned   []int    // descriptors to close
}

type socket struct {
	fd      int
	written int  // how much of the client's output has gone
	full    bool // epoll is watching for room to write
}

func drivePlain(ctx context.Context, l *load) error {
	d := &epollDriver{load: l}
	defer func() {
		for _, fd := range d.owned {
			_ = unix.Close(fd)
		}
	}()
	if err := d.open(); err != nil {
		return err
	}
	l.start()
	for _, c := range l.clients {
		if err := d.flush(c); err != nil {
			return err
		}
	}
	return d.run(ctx)
}

func (d *epollDriver) open() (err error) {
	if d.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	d.owned = append(d.owned, d.epoll)
	for _, c := range d.load.clients {
		fd, err := detach(c.conn)
		if err != nil {
			return err
		}
		d.owned, d.sockets = append(d.owned, fd), append(d.sockets, socket{fd: fd})
		if err := d.watch(unix.EPOLL_CTL_ADD, fd, c.number, unix.EPOLLIN); err != nil {
			return err
		}
	}
	if d.load.pacer == nil {
		return nil
	}
	// The timeout of epoll_wait counts milliseconds, which is too coarse for pacing.
	if d.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK); err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	d.owned = append(d.owned, d.timer)
	every := unix.NsecToTimespec(int64(d.load.pacer.interval()))
	if err := unix.TimerfdSettime(d.timer, 0, &unix.ItimerSpec{Interval: every, Value: every}, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	return d.watch(unix.EPOLL_CTL_ADD, d.timer, timerEvent, unix.EPOLLIN)
}

// detach takes a socket away from Go's poller, which would otherwise wake for every reply too.
func detach(conn *remote.Conn) (fd int, err error) {
	defer conn.Close()
	raw, err := conn.Socket.(syscall.Conn).SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, cmp.Or(controlErr, os.NewSyscallError("fcntl", err))
}

func (d *epollDriver) watch(op, fd, number int, events uint32) error {
	event := unix.EpollEvent{Events: events, Fd: int32(number)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(d.epoll, op, fd, &event))
}

func (d *epollDriver) run(ctx context.Context) error {
	l := d.load
	events := make([]unix.EpollEvent, len(l.clients)+1)
	for !l.finished() {
		n, err := unix.EpollWait(d.epoll, events, int(superviseEvery.Milliseconds()))
		if err != nil && !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("epoll_wait", err)
		}
		if n <= 0 {
			l.readClock()
		}
		for _, event := range events[:max(n, 0)] {
			if err := d.handle(event); err != nil {
				return err
			}
		}
		if err := l.supervise(ctx); err != nil {
			return err
		}
	}
	return l.verdict()
}

func (d *epollDriver) handle(event unix.EpollEvent) error {
	if event.Fd == timerEvent {
		var expirations [8]byte
		_, _ = unix.Read(d.timer, expirations[:]) // only to rearm it: the pacer goes by the clock
		if err := d.load.pacer.tick(); err != nil {
			return err
		}
		return d.flush(d.load.pacer.client)
	}
	c := d.load.clients[event.Fd]
	if event.Events != unix.EPOLLOUT {
		if err := d.read(c); err != nil {
			return err
		}
	}
	return d.flush(c)
}

func (d *epollDriver) read(c *client) error {
	n, err := unix.Read(d.sockets[c.number].fd, c.room())
	switch {
	case n > 0:
		return c.received(n)
	case err == nil:
		return errClosed
	case errors.Is(err, unix.EAGAIN):
		return nil
	}
	return os.NewSyscallError("read", err)
}

// flush writes as much of the client's output as the socket takes.
func (d *epollDriver) flush(c *client) error {
	if len(c.out) == 0 {
		return nil
	}
	s := &d.sockets[c.number]
	n, err := unix.Write(s.fd, c.out[s.written:])
	if err != nil && !errors.Is(err, unix.EAGAIN) {
		return os.NewSyscallError("write", err)
	}
	if s.written += max(n, 0); s.written == len(c.out) {
		s.written, c.out = 0, c.out[:0]
	}
	if s.full == (len(c.out) > 0) {
		return nil
	}
	events := uint32(unix.EPOLLIN)
	if s.full = !s.full; s.full {
		events |= unix.EPOLLOUT
	}
	return d.watch(unix.EPOLL_CTL_MOD, s.fd, c.number, events)
}
