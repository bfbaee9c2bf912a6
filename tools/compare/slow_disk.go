//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A slow disk is a seccomp filter that stops a server at each sync, until this program lets it go on;
// see seccomp_unotify(2). Unlike a tracer, it adds nothing to other calls, to signals or to new threads.

// syncCalls are all the system calls that sync. No server here syncs by a flag such as O_DSYNC, or through io_uring.
var syncCalls = [...]uint32{unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_SYNC_FILE_RANGE, unix.SYS_SYNCFS, unix.SYS_SYNC, unix.SYS_MSYNC}

// The kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	notification struct {
		id uint64
		_  [72]byte
	}
	response struct {
		id    uint64
		_     [12]byte
		flags uint32
	}
)

// startWithSlowDisk starts cmd, and adds delay to each sync of it and its children until exited is closed.
func startWithSlowDisk(cmd *exec.Cmd, delay time.Duration, exited <-chan struct{}) error {
	if delay <= 0 {
		return cmd.Start()
	}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // The filter stays with this thread, which so ends with the goroutine.
		listener, err := filterSyncs()
		if err != nil {
			started <- err
			return
		}
		defer unix.Close(listener)
		err = cmd.Start()
		started <- err
		if err == nil {
			delaySyncs(listener, delay, exited)
		}
	}()
	return <-started
}

// filterSyncs applies to this thread and its children, and returns the descriptor that tells of their syncs.
func filterSyncs() (listener int, _ error) {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // This loads the call's number.
	for i, call := range syncCalls {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jt: uint8(len(syncCalls) - i)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, os.NewSyscallError("prctl", err)
	}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	if errno != 0 {
		return 0, os.NewSyscallError("seccomp", errno)
	}
	return int(fd), nil
}

// delaySyncs lets each sync go on after delay, however many wait. A call here fails only for a thread that has gone.
func delaySyncs(listener int, delay time.Duration, exited <-chan struct{}) {
	type stopped struct {
		id  uint64
		due time.Time
	}
	var waiting []stopped
	// A disk does not wait for a processor. Without root's rights, the delay is only less exact. Real-time priority
	// would not do: Go's runtime spins while it waits for another thread, which this one would keep from running.
	_ = unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_NORMAL, Nice: -20, Runtime: uint64(100 * time.Microsecond)}, 0)
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
	for {
		for ; len(waiting) > 0 && !time.Now().Before(waiting[0].due); waiting = waiting[1:] {
			control(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response{id: waiting[0].id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}))
		}
		sleep := 100 * time.Millisecond
		if len(waiting) > 0 {
			sleep = max(time.Until(waiting[0].due), 0)
		}
		var next notification
		ready, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}, new(unix.NsecToTimespec(int64(sleep))), nil)
		if ready > 0 && control(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&next)) {
			waiting = append(waiting, stopped{next.id, time.Now().Add(delay)})
		}
		select {
		case <-exited:
			return
		default:
		}
	}
}

func control(fd int, request uintptr, argument unsafe.Pointer) (ok bool) {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument))
	return errno == 0
}

func describeDelay(delay time.Duration) string {
	if delay <= 0 {
		return ""
	}
	return fmt.Sprintf(" Each sync takes %v longer.", delay)
}
