package main

import (
	"os"
	"runtime/debug"
	"sync"
)

// A logFile appends to whichever file has its path at the time. Redis does so too,
// so the rules that rotate its log send no signal. It is safe for concurrent use.
type logFile struct {
	path string

	mu   sync.Mutex
	file *os.File
	info os.FileInfo // of file
}

// reopen opens the file at the path, unless that is the open one.
func (l *logFile) reopen() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if info, err := os.Stat(l.path); err == nil && os.SameFile(info, l.info) {
		return nil
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	if l.file != nil {
		_ = l.file.Close() // there is nowhere to report a failure
	}
	l.file = file
	_ = debug.SetCrashOutput(file, debug.CrashOptions{}) // standard error still gets a crash
	l.info, err = file.Stat()
	return err
}

func (l *logFile) Write(line []byte) (int, error) {
	_ = l.reopen() // a line in the old file is better than none
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file.Write(line)
}

func (l *logFile) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.file.Close() // there is nowhere to report a failure
}
