package listen

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"
)

// listenUnix listens on a socket file, which closing the listener removes.
func listenUnix(path string, perm fs.FileMode) (net.Listener, error) {
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	l, err := new(net.ListenConfig).Listen(context.Background(), "unix", path)
	if err == nil && perm != 0 {
		if err := os.Chmod(path, perm); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	return l, err
}

// removeStaleSocket removes what a killed server left behind, and nothing else.
func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is not a socket", path)
	}
	probe, err := (&net.Dialer{Timeout: time.Second}).DialContext(context.Background(), "unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err == nil {
		err = errors.Join(fmt.Errorf("another server is listening on %s", path), probe.Close())
	}
	return err
}
