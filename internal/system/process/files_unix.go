//go:build unix

package process

import (
	"math"
	"syscall"
)

// OpenFileLimit returns how many descriptors the process may hold. The Go runtime
// has already raised that as far as it may.
func OpenFileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int(min(limit.Cur, math.MaxInt32))
}
