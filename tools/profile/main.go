// Command profile writes the CPU profile by which the compiler optimizes cmd/millrace:
//
//	go run -trimpath ./tools/profile > cmd/millrace/default.pgo
package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"os"
	"runtime/pprof"
	"time"

	"github.com/google/pprof/profile"

	"github.com/millrace/millrace"
	"github.com/millrace/millrace/internal/testkit/must"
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
	record(&recorded)
	p := must.Get(profile.Parse(&recorded))
	// The compiler does not use the executable's path and addresses, which differ between machines.
	p.Mapping = nil
	for _, location := range p.Location {
		location.Mapping, location.Address = nil, 0
	}
	must.Do(p.Compact().Write(os.Stdout))
}

func record(to io.Writer) {
	dir := must.Get(os.MkdirTemp("", "millrace-profile-"))
	defer func() { must.Do(os.RemoveAll(dir)) }()
	server := must.Get(millrace.Start(millrace.Options{Dir: dir}))
	defer func() { must.Do(server.Close()) }()
	session := must.Get(bench.NewSession(bench.Target{Server: remote.Server{Address: server.Addr().String()}}, "profile:"))
	must.Do(pprof.StartCPUProfile(to))
	defer pprof.StopCPUProfile()
	for _, w := range bench.Workloads() {
		w.Duration = shares[w.Suite]
		if w.Duration == 0 {
			continue
		}
		if _, err := session.Run(context.Background(), w); err != nil {
			log.Panicf("%s: %v", w.Name, err)
		}
	}
}
