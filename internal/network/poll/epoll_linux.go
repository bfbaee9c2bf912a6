package poll

import (
	"errors"
	"math"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxEvents bounds the connections that one Wait reports.
	maxEvents = 1024
	// spinTime is about what it costs, both sides together, to sleep and be woken.
	spinTime = 40 * time.Microsecond
	// maxSpinBackoff is the most waits that go straight to sleep after a spin in vain.
	maxSpinBackoff = 64
	// spinsPerMiss must succeed to make up for one in vain, since even those keep a core from the clients.
	spinsPerMiss = 4
)

// An epollSet is the part of an epoller that its links use.
type epollSet struct {
	epoll  int
	sealed []byte       // where TLS links encrypt, one at a time
	forget func(fd int) // drops a descriptor's owner
}

// An epoller waits for sockets with epoll, on its caller's thread.
type epoller[T any] struct {
	epollSet
	bell   int
	ready  []unix.EpollEvent
	owners []T // by descriptor

	timer int // a timerfd, or -1

	spins                  bool
	spinBackoff, skipSpins int
}

// New returns the fastest Poller that the system has.
func New[T any]() (*Poller[T], error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	p := &epoller[T]{ready: make([]unix.EpollEvent, maxEvents), timer: -1, spins: true}
	p.epollSet = epollSet{epoll: epoll, forget: func(fd int) { clear(p.owners[fd : fd+1]) }}
	p.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err == nil {
		// Edge-triggered, each write is one event, and the counter needs no reading.
		err = p.control(unix.EPOLL_CTL_ADD, p.bell, unix.EPOLLIN|unix.EPOLLET)
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return &Poller[T]{backend: p}, nil
}

func (p *epollSet) control(op, fd int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}))
}

func (p *epoller[T]) Close() error {
	err := errors.Join(unix.Close(p.bell), unix.Close(p.epoll))
	if p.timer >= 0 {
		err = errors.Join(err, unix.Close(p.timer))
	}
	return err
}

func (p *epoller[T]) Tick(interval time.Duration, owner T) error {
	timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	if err := p.add(timer, unix.EPOLLIN, owner); err != nil {
		return err
	}
	p.timer = timer
	every := unix.NsecToTimespec(int64(interval))
	return os.NewSyscallError("timerfd_settime", unix.TimerfdSettime(timer, 0, &unix.ItimerSpec{Interval: every, Value: every}, nil))
}

func (p *epoller[T]) DisableSpinning() { p.spins = false }

func (p *epoller[T]) Ring() {
	_, _ = unix.Write(p.bell, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // fails only after 2^64 wakes
}

// poll fills p.ready without waiting, and so without telling the scheduler. An
// error will recur in the wait that follows.
func (p *epoller[T]) poll() int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll), uintptr(unsafe.Pointer(&p.ready[0])), maxEvents, 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

// spin polls for a moment, since a busy client's next request comes sooner than
// a sleeping thread can be woken. It tries ever less often while that fails.
func (p *epoller[T]) spin() int {
	if p.skipSpins > 0 {
		p.skipSpins--
		return 0
	}
	for start := time.Now(); time.Since(start) < spinTime; {
		if n := p.poll(); n > 0 {
			p.spinBackoff = max(p.spinBackoff-1, 0)
			return n
		}
	}
	p.skipSpins, p.spinBackoff = p.spinBackoff, min(p.spinBackoff+spinsPerMiss, maxSpinBackoff)
	return 0
}

// fill fills p.ready with what is ready within timeout.
func (p *epoller[T]) fill(timeout time.Duration) (int, error) {
	if timeout <= 0 {
		return p.poll(), nil
	}
	if p.spins {
		if n := p.poll(); n > 0 {
			return n, nil
		}
		if n := p.spin(); n > 0 {
			return n, nil
		}
	}
	if timeout < time.Millisecond { // Epoll would round it up.
		_, err := unix.Ppoll([]unix.PollFd{{Fd: int32(p.epoll), Events: unix.POLLIN}}, new(unix.NsecToTimespec(int64(timeout))), nil)
		if err != nil {
			return 0, err // Polling now could take the bell, which Wait would drop with the error.
		}
		return p.poll(), nil
	}
	ms := min((timeout+time.Millisecond-1)/time.Millisecond, math.MaxInt32)
	return unix.EpollWait(p.epoll, p.ready, int(ms))
}

func (p *epoller[T]) Wait(events []Event[T], timeout time.Duration) (_ []Event[T], rang bool, err error) {
	n, err := p.fill(timeout)
	if errors.Is(err, unix.EINTR) {
		return events, false, nil
	} else if err != nil {
		return events, false, os.NewSyscallError("epoll_wait", err)
	}
	const failed = unix.EPOLLHUP | unix.EPOLLERR
	for _, e := range p.ready[:n] {
		switch int(e.Fd) {
		case p.bell:
			rang = true
		case p.timer:
			var expirations [8]byte
			_, _ = unix.Read(p.timer, expirations[:]) // only to rearm it
			events = append(events, Event[T]{Owner: p.owners[e.Fd]})
		default:
			events = append(events, Event[T]{
				Owner:    p.owners[e.Fd],
				Readable: e.Events&(unix.EPOLLIN|failed) != 0,
				Writable: e.Events&unix.EPOLLOUT != 0,
				HungUp:   e.Events&(unix.EPOLLRDHUP|failed) != 0,
				Failed:   e.Events&failed != 0,
			})
		}
	}
	return events, rang, nil
}

// Adopt moves a socket that is plain, or TLS on a carrier, from Go's poller to this one.
func (p *epoller[T]) Adopt(socket net.Conn, owner T) (Link, error) {
	secured, beneath := carrierOf(socket)
	if beneath != nil {
		socket = beneath.Conn
	}
	plain, ok := socket.(syscall.Conn)
	if !ok {
		return nil, nil
	}
	fd, err := duplicate(plain)
	_ = socket.Close() // the duplicate keeps it open
	if err != nil {
		return nil, err
	}
	if err := p.add(fd, unix.EPOLLIN|unix.EPOLLRDHUP, owner); err != nil {
		return nil, err
	}
	link := &polledLink{interest: interest{read: true}, poller: &p.epollSet, fd: fd}
	if beneath != nil {
		return secure(link, secured, beneath), nil
	}
	return link, nil
}

// add watches a descriptor, or closes it if it can't.
func (p *epoller[T]) add(fd int, events uint32, owner T) error {
	if err := p.control(unix.EPOLL_CTL_ADD, fd, events); err != nil {
		return errors.Join(err, unix.Close(fd))
	}
	if missing := fd + 1 - len(p.owners); missing > 0 {
		p.owners = append(p.owners, make([]T, missing)...)
	}
	p.owners[fd] = owner
	return nil
}

func duplicate(socket syscall.Conn) (fd int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(controlErr, err)
}
