//go:build unix

package peer

import (
	"net"
	"syscall"
)

// writerThatNeverWaits returns a function that writes what the socket takes at
// once. It leaves any error for an ordinary write to meet.
func writerThatNeverWaits(socket net.Conn) func(data []byte) (written int) {
	plain, ok := socket.(syscall.Conn)
	if !ok {
		return func([]byte) int { return 0 }
	}
	raw, err := plain.SyscallConn()
	return func(data []byte) (written int) {
		if err == nil {
			_ = raw.Write(func(fd uintptr) bool {
				written, _ = syscall.Write(int(fd), data)
				return true
			})
		}
		return max(written, 0)
	}
}
