// Package files has the steps that make a file or a name outlive a power cut, a read that
// never waits, and a disk's free space.
package files

import (
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// WriteAndClose fills a new file with content, syncs it and closes it.
func WriteAndClose(file vfs.File, content io.Reader) error {
	// The wrapper keeps the kernel from copying, which may share the blocks on disk.
	_, err := io.Copy(struct{ io.Writer }{file}, content)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// SyncDir makes the names in a folder durable.
func SyncDir(fsys vfs.FS, path string) error {
	f, err := fsys.OpenDir(path)
	if err == nil {
		err = errors.Join(f.Sync(), f.Close())
	}
	if err != nil {
		return fmt.Errorf("syncing %s: %w", path, err)
	}
	return nil
}

// FreeBytes returns the free space on the disk that holds dir. Some network and FUSE
// file systems report zero for every figure, which does not mean that they are full.
func FreeBytes(fsys vfs.FS, dir string) (free uint64, known bool) {
	usage, err := fsys.GetDiskUsage(dir)
	return usage.AvailBytes, err == nil && (usage.TotalBytes > 0 || usage.AvailBytes > 0)
}

// RetryInterrupted repeats a call that a signal has interrupted, which loses no
// data. It is a workaround: package os does this by itself, but Pebble's vfs does not.
func RetryInterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
