package wal

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// setDirect turns O_DIRECT on or off. Doing so on the open file keeps all I/O
// within vfs, and lets the sync mode change while the server runs.
func setDirect(f vfs.File, on bool) error {
	fd := f.Fd()
	if fd == vfs.InvalidFd {
		return errors.ErrUnsupported
	}
	flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
	if err != nil {
		return err
	}
	flags &^= unix.O_DIRECT
	if on {
		flags |= unix.O_DIRECT
	}
	_, err = unix.FcntlInt(fd, unix.F_SETFL, flags)
	return err
}

// refusesDirect reports whether a write failed for being direct: some file
// systems accept the flag and then object to the alignment.
func refusesDirect(err error) bool { return errors.Is(err, unix.EINVAL) }

// preferHugePages is advice, which the kernel is free to refuse.
func preferHugePages(buf []byte) { _ = unix.Madvise(buf, unix.MADV_HUGEPAGE) }
