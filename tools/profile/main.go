// Command profile writes the CPU profile by which the compiler optimizes cmd/millrace:
//
//	go run -trimpath ./tools/profile > cmd/millrace/default.pgo
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/pprof"
	"time"

	"github.com/google/pprof/profile"

	"github.com/millrace/millrace"
	"github.com/millrace/millrace/internal/tool/bench"
	"github.com/millrace/millrace/internal/tool/remote"
)

// shares says how long each workload of a suite runs. Streams are the main use.
var shares = map[string]time.Duration{
	"streams":      4 * time.Second,
	"streams-more": time.Second,
	"lua":          time.Second,
	"types":        400 * time.Millisecond,
	"pubsub":       400 * time.Millisecond,
}

func main() {
	var recorded bytes.Buffer
	if err := record(&recorded); err != nil {
		log.Fatal(err)
	}
	if err := writePortable(os.Stdout, &recorded); err != nil {
		log.Fatal(err)
	}
}

func record(to io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "millrace-profile-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	server, err := millrace.Start(millrace.Options{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	session, err := bench.NewSession(bench.Target{Server: remote.Server{Address: server.Addr().String()}}, "profile:")
	if err != nil {
		return err
	}
	if err := pprof.StartCPUProfile(to); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	for _, w := range bench.Workloads() {
		if w.Duration = shares[w.Suite]; w.Duration == 0 {
			continue
		}
		if _, err := session.Run(context.Background(), w); err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
	}
	return nil
}

// writePortable leaves out the executable's path and addresses, which the compiler does not use.
func writePortable(to io.Writer, recorded io.Reader) error {
	p, err := profile.Parse(recorded)
	if err != nil {
		return err
	}
	p.Mapping = nil
	for _, location := range p.Location {
		location.Mapping, location.Address = nil, 0
	}
	return p.Compact().Write(to)
}
