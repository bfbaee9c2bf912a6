//go:build unix

package process

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"syscall"
	"time"
)

func addUsage(info *Info) {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		info.UserTime, info.SystemTime = time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())
		info.PeakResident = int64(usage.Maxrss) //nolint:unconvert // narrower on some systems
		if runtime.GOOS != "darwin" {
			info.PeakResident *= 1024
		}
	}
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		var virtualPages, residentPages int64
		_, _ = fmt.Sscan(string(statm), &virtualPages, &residentPages)
		info.Resident = residentPages * int64(os.Getpagesize())
	}
}

// OpenFileLimit returns how many descriptors the process may hold. The Go runtime
// has already raised that as far as it may.
func OpenFileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int(min(limit.Cur, math.MaxInt32))
}
