//go:build linux

package main

import (
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	library "github.com/millrace/millrace"
)

// embed starts Millrace in this process, which it then shares with the load generator as it would
// with an application. It is the code that this program was built with, whatever --millrace names.
func (s *server) embed(log *os.File) error {
	directives := []library.Directive{{Name: "port", Value: s.port}}
	for flag := range slices.Chunk(s.flags, 2) {
		directives = append(directives, library.Directive{Name: strings.TrimPrefix(flag[0], "--"), Value: flag[len(flag)-1]})
	}
	running, err := library.Start(library.Options{Dir: s.dir, Directives: directives, Logger: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		return err
	}
	s.pid, s.exited = os.Getpid(), make(chan struct{})
	s.halt = func() {
		_ = running.Close() // its data is about to be removed
		debug.FreeOSMemory()
	}
	return nil
}
