//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// field finds "name: value" among lines of text.
func field(text, name string) string {
	for line := range strings.Lines(text) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// numberField reads a field of INFO or of a file in /proc. It turns kB into bytes.
func numberField(text, name string) (int64, error) {
	digits, inKiB := strings.CutSuffix(field(text, name), " kB")
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("no number for %s: %w", name, err)
	}
	if inKiB {
		n <<= 10
	}
	return n, nil
}

// The fields of /proc/PID/status that describe memory.
const (
	resident     = "VmRSS"
	peakResident = "VmHWM"
)

func (s *server) memory(name string) (bytes int64, err error) {
	return procNumber(s.pid, "status", name)
}

func procNumber(pid int, file, name string) (int64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		return 0, err
	}
	return numberField(string(text), name)
}

// cpuTime returns the user and system time of a process and of its children, ended or not.
func cpuTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	reaped, err := parseReapedTime(string(stat))
	// The process's CPU clock counts nanoseconds, where /proc has hundredths of a second.
	var own unix.Timespec
	const schedulerClock = 2 // see clock_getcpuclockid(3)
	err = errors.Join(err, unix.ClockGettime(int32(^pid<<3|schedulerClock), &own))
	total := reaped + time.Duration(own.Nano())
	// A child that ends meanwhile, or a kernel that doesn't list children, only lowers a peer's figure.
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for child := range strings.FieldsSeq(string(children)) {
		childPID, _ := strconv.Atoi(child)
		spent, _ := cpuTime(childPID)
		total += spent
	}
	return total, err
}

// parseReapedTime adds up cutime and cstime; see proc_pid_stat(5).
func parseReapedTime(stat string) (total time.Duration, err error) {
	const tick, first = 10 * time.Millisecond, 13
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]) // the name may hold spaces
	if len(fields) < first+2 {
		return 0, fmt.Errorf("too few fields in %q", stat)
	}
	for _, text := range fields[first : first+2] {
		ticks, err := strconv.Atoi(text)
		if err != nil {
			return 0, err
		}
		total += time.Duration(ticks) * tick
	}
	return total, nil
}

// diskUse returns the space allocated to the files under path, but not under the folder except.
func diskUse(path, except string) (bytes int64, err error) {
	const blockSize = 512
	err = filepath.Walk(path, func(name string, info fs.FileInfo, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist) && name != path: // the server has just removed it
			return nil
		case err != nil:
			return err
		case name == except:
			return filepath.SkipDir
		}
		bytes += info.Sys().(*syscall.Stat_t).Blocks * blockSize
		return nil
	})
	return bytes, err
}

// settleDisk syncs dir's file system, so that one server's syncs don't pay for another's writes.
func settleDisk(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(f.Fd())), f.Close())
}

func describeMachine(dir string) (string, error) {
	var (
		system unix.Utsname
		disk   unix.Statfs_t
	)
	cpus, cpuErr := os.ReadFile("/proc/cpuinfo")
	meminfo, meminfoErr := os.ReadFile("/proc/meminfo")
	memory, memoryErr := numberField(string(meminfo), "MemTotal")
	if err := errors.Join(cpuErr, meminfoErr, memoryErr, unix.Uname(&system), unix.Statfs(dir, &disk)); err != nil {
		return "", err
	}
	text := fmt.Sprintf("%d cores (%s), %s of memory, Linux %s.", runtime.NumCPU(),
		field(string(cpus), "model name"), formatBytes(memory), unix.ByteSliceToString(system.Release[:]))
	if disk.Type == unix.TMPFS_MAGIC {
		text += " **The data is on tmpfs, where a sync costs nothing: name a folder on a disk with --dir.**"
	}
	return text, nil
}

func formatBytes(n int64) string {
	if n < 1<<30 {
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	}
	return fmt.Sprintf("%.2f GiB", float64(n)/(1<<30))
}
