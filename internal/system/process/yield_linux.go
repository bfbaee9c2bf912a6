package process

import "golang.org/x/sys/unix"

// Yield offers this thread's processor to any other thread that is waiting for
// it. Long background work calls it often, or the kernel would let that work
// hold up the event loop for a time slice of milliseconds.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
