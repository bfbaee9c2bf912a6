package poll

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A polledLink is a non-blocking socket in a poller.
type polledLink struct {
	interest
	poller *epollSet
	fd     int
}

// transfer skips the scheduler's bookkeeping, since the call cannot block, and
// uses the socket calls, which skip the kernel's file layer.
func (l *polledLink) transfer(trap uintptr, buf []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(trap, uintptr(l.fd), uintptr(unsafe.Pointer(unsafe.SliceData(buf))), uintptr(len(buf)), flags, 0, 0)
	return int(n), errno
}

func (l *polledLink) Read(buf []byte) (int, error) {
	n, errno := l.transfer(unix.SYS_RECVFROM, buf, 0)
	if errno == 0 && n == 0 {
		return 0, io.EOF
	}
	return transferred(n, errno)
}

func (l *polledLink) Write(data []byte) (int, error) {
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

func (l *polledLink) Watch(read, write bool) error {
	if !l.change(read, write) {
		return nil
	}
	var events uint32
	if read {
		events |= unix.EPOLLIN | unix.EPOLLRDHUP
	}
	if write {
		events |= unix.EPOLLOUT
	}
	return l.poller.control(unix.EPOLL_CTL_MOD, l.fd, events)
}

func (l *polledLink) FD() int { return l.fd }

func (*polledLink) Flushed() bool { return true }

func (l *polledLink) EndOutput() {
	_ = unix.Shutdown(l.fd, unix.SHUT_WR) // fails only if the other side has gone
}

func (l *polledLink) Close() {
	// Closing alone would not do: a child between fork and exec may share the socket.
	l.unwatch()
	_ = unix.Close(l.fd)
}

func (l *polledLink) unwatch() {
	_ = l.poller.control(unix.EPOLL_CTL_DEL, l.fd, 0)
	l.poller.forget(l.fd)
}

func (l *polledLink) Detach() func() (net.Conn, error) {
	l.unwatch()
	return func() (net.Conn, error) {
		file := os.NewFile(uintptr(l.fd), "peer")
		defer file.Close()
		return net.FileConn(file)
	}
}
