package server

import (
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxEvents bounds the connections that one turn serves.
	maxEvents = 1024
	// spinTime is about what it costs, both sides together, to sleep and be woken.
	spinTime = 40 * time.Microsecond
	// maxSpinBackoff is the most waits that go straight to sleep after a spin in vain.
	maxSpinBackoff = 64
)

// An epoller waits for sockets with epoll, on the loop's own thread.
type epoller struct {
	epoll, bell int
	ready       []unix.EpollEvent
	conns       []*conn // by descriptor
	sealed      []byte  // where TLS links encrypt, one at a time

	spinBackoff, skipSpins int
}

func newPoller() (poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	p := &epoller{epoll: epoll, ready: make([]unix.EpollEvent, maxEvents)}
	if p.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err == nil {
		// Edge-triggered, each write is one event, and the counter needs no reading.
		err = p.control(unix.EPOLL_CTL_ADD, p.bell, unix.EPOLLIN|unix.EPOLLET)
	}
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *epoller) control(op, fd int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}))
}

func (p *epoller) close() error { return errors.Join(unix.Close(p.bell), unix.Close(p.epoll)) }

// wake ends the current or the next wait. Any goroutine may call it.
func (p *epoller) wake() {
	_, _ = unix.Write(p.bell, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // fails only after 2^64 wakes
}

// poll fills p.ready without waiting, and so without telling the scheduler. An
// error will recur in the wait that follows.
func (p *epoller) poll() int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll), uintptr(unsafe.Pointer(&p.ready[0])), maxEvents, 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

// spin polls for a moment, since a busy client's next request comes sooner than
// a sleeping thread can be woken. It tries ever less often while that fails.
func (p *epoller) spin() int {
	if p.skipSpins > 0 {
		p.skipSpins--
		return 0
	}
	for start := time.Now(); time.Since(start) < spinTime; {
		if n := p.poll(); n > 0 {
			p.spinBackoff = 0
			return n
		}
	}
	p.skipSpins, p.spinBackoff = p.spinBackoff, min(2*p.spinBackoff+1, maxSpinBackoff)
	return 0
}

// wait appends to events what is ready within timeout.
func (p *epoller) wait(events []event, timeout time.Duration) (_ []event, woken bool, err error) {
	n := p.poll()
	if n == 0 && timeout > 0 {
		if n = p.spin(); n == 0 {
			ms := min((timeout+time.Millisecond-1)/time.Millisecond, math.MaxInt32)
			n, err = unix.EpollWait(p.epoll, p.ready, int(ms))
		}
	}
	if errors.Is(err, unix.EINTR) {
		return events, false, nil
	} else if err != nil {
		return events, false, os.NewSyscallError("epoll_wait", err)
	}
	const failed = unix.EPOLLHUP | unix.EPOLLERR
	for _, e := range p.ready[:n] {
		if int(e.Fd) == p.bell {
			woken = true
			continue
		}
		events = append(events, event{
			conn:     p.conns[e.Fd],
			readable: e.Events&(unix.EPOLLIN|failed) != 0,
			writable: e.Events&unix.EPOLLOUT != 0,
			hungUp:   e.Events&(unix.EPOLLRDHUP|failed) != 0,
			failed:   e.Events&failed != 0,
		})
	}
	return events, woken, nil
}

// adopt takes a socket over. One that is plain, or TLS on a carrier, leaves Go's poller for ours.
func (p *epoller) adopt(socket net.Conn, c *conn) (link, error) {
	if plain, ok := socket.(systemSocket); ok {
		return p.adoptPlain(plain, c)
	}
	if secured, ok := socket.(*tls.Conn); ok {
		if beneath, ok := secured.NetConn().(*carrier); ok {
			plain, err := p.adoptPlain(beneath.Conn.(systemSocket), c)
			return secure(plain, secured, beneath), err
		}
	}
	return newPumpedLink(socket, c), nil
}

type systemSocket interface {
	syscall.Conn
	io.Closer
}

func (p *epoller) adoptPlain(socket systemSocket, c *conn) (*polledLink, error) {
	fd, err := duplicate(socket)
	_ = socket.Close() // the duplicate keeps it open
	if err != nil {
		return nil, err
	}
	if err := p.control(unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN|unix.EPOLLRDHUP); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	for fd >= len(p.conns) {
		p.conns = append(p.conns, nil)
	}
	p.conns[fd], c.info.FD = c, fd
	return &polledLink{p, fd}, nil
}

func duplicate(socket syscall.Conn) (fd int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(controlErr, err)
}

// A polledLink is a non-blocking socket in a poller.
type polledLink struct {
	poller *epoller
	fd     int
}

// transfer skips the scheduler's bookkeeping, since the call cannot block, and
// uses the socket calls, which skip the kernel's file layer.
func (l *polledLink) transfer(trap uintptr, buf []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(trap, uintptr(l.fd), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), flags, 0, 0)
	return int(n), errno
}

func (l *polledLink) read(buf []byte) (int, error) {
	n, errno := l.transfer(unix.SYS_RECVFROM, buf, 0)
	if errno == 0 && n == 0 {
		return 0, io.EOF
	}
	return transferred(n, errno)
}

func (l *polledLink) write(data []byte) (int, error) {
	return transferred(l.transfer(unix.SYS_SENDTO, data, unix.MSG_NOSIGNAL))
}

func transferred(n int, errno syscall.Errno) (int, error) {
	switch errno {
	case 0:
		return n, nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	default:
		return 0, errno
	}
}

func (l *polledLink) watch(read, write bool) error {
	var events uint32
	if read {
		events |= unix.EPOLLIN | unix.EPOLLRDHUP
	}
	if write {
		events |= unix.EPOLLOUT
	}
	return l.poller.control(unix.EPOLL_CTL_MOD, l.fd, events)
}

func (*polledLink) flushed() bool { return true }

func (l *polledLink) endOutput() {
	_ = unix.Shutdown(l.fd, unix.SHUT_WR) // fails only if the other side has gone
}

func (l *polledLink) close() {
	// Closing alone would not do: a child between fork and exec may share the socket.
	l.unwatch()
	_ = unix.Close(l.fd)
}

func (l *polledLink) unwatch() {
	_ = l.poller.control(unix.EPOLL_CTL_DEL, l.fd, 0)
	l.poller.conns[l.fd] = nil
}

func (l *polledLink) detach() func() (net.Conn, error) {
	l.unwatch()
	return func() (net.Conn, error) {
		file := os.NewFile(uintptr(l.fd), "peer")
		defer file.Close()
		return net.FileConn(file)
	}
}
