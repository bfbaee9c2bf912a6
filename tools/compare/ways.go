//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/tool/bench"
	"github.com/millrace/millrace/internal/tool/remote"
)

// A way is how a workload's commands reach a server.
type way struct {
	name     string
	title    string
	resp3    bool
	wrapping bench.Wrapping
	tls      bool
	embedded bool // Millrace runs in this process; a peer can't, and runs as usual

	// In a replicated way there are three servers. Millrace's clients are on a follower. A peer's are on
	// the primary, since a replica forwards nothing, and WAITAOF makes its writes as safe as a cluster's.
	replicated bool
	localReads bool // the clients of both read from a copy

	under condition
}

func allWays() []way {
	return []way{
		{name: "resp2", title: "RESP2"},
		{name: "resp3", title: "RESP3", resp3: true},
		{name: "tls", title: "TLS", tls: true},
		{name: "multi", title: "MULTI", wrapping: bench.InTransaction},
		{name: "lua", title: "Lua", wrapping: bench.InScript},
		{name: "embedded", title: "Embedded", embedded: true},
		{name: "follower", title: "Follower", replicated: true},
		{name: "readonly", title: "READONLY", replicated: true, localReads: true},
	}
}

func plainWay() way { return allWays()[0] }

func selectWays(names []string) (ways []way, err error) {
	all := allWays()
	if slices.Contains(names, "all") {
		return all, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(all, func(w way) bool { return w.name == name })
		if i < 0 {
			return nil, fmt.Errorf("unknown way %q: see --help", name)
		}
		ways = append(ways, all[i])
	}
	return ways, nil
}

// takes reports whether a workload can go this way.
func (via way) takes(w bench.Workload) bool {
	if w.Suite == frameworksSuite { // it brings its own clients
		return via == plainWay() || via.embedded
	}
	if via.under == sharded && via.replicated && !via.localReads {
		return false // A shard's follower forwards nothing.
	}
	return w.ReadOnly || !via.localReads
}

// admits reports whether a contender can be reached this way.
func (via way) admits(who contender) bool {
	if who.isCeiling() {
		return via == plainWay()
	}
	return !via.replicated || !who.isPeer() || who.mode == always
}

// A deployment is the servers of one contender, set up for one way.
type deployment struct {
	*server    // the one that leads
	copies     []*server
	clients    *bench.Session
	used       bool
	archive    string // its folder, if any
	launchCopy func(context.Context) (*server, error)

	needsReadOnly bool // a copy reads its own data only after READONLY
}

func (c *comparison) newDeployment(ctx context.Context, who contender) (*deployment, error) {
	launch := func(ctx context.Context) (*server, error) { return c.launch(ctx, who) }
	leader, err := launch(ctx)
	return &deployment{server: leader, launchCopy: launch}, err
}

func (c *comparison) deploy(ctx context.Context, who contender, via way) (d *deployment, err error) {
	who.embedded = via.embedded && who.name == millrace
	target := bench.Target{Server: remote.Server{RESP3: c.resp3 || via.resp3}, Wrapping: via.wrapping}
	if via.wrapping == bench.InScript && via.under != noCondition {
		target.Wrapping = bench.InKeyedScript // Only declared keys are foreseen, or routed.
	}
	if via.tls {
		if err := c.addTLS(ctx, &who, &target); err != nil {
			return nil, err
		}
	}
	if d, err = c.launchAll(ctx, who, via); err != nil {
		return nil, err
	}
	endpoint := d.server
	if via.replicated {
		d.needsReadOnly = !who.isPeer() || via.under == sharded
		target.WaitAOF, target.ReadOnly = 1, via.localReads && d.needsReadOnly
		if via.localReads || !who.isPeer() {
			endpoint = d.copies[0]
		}
	}
	if !via.tls {
		target.Address = endpoint.address()
	}
	target.Timeout = remote.DefaultTimeout
	d.clients = d.Via(target)
	return d, nil
}

// launchAll starts the servers that a way needs, under its condition.
func (c *comparison) launchAll(ctx context.Context, who contender, via way) (d *deployment, err error) {
	copies := 0
	if via.replicated {
		copies = 2
	}
	var flags []string
	var archive string
	switch {
	case via.under == sharded:
		return c.deployShard(ctx, who, 1+copies)
	case !who.isPeer():
		if flags, archive, err = via.under.flags(c.dir); err != nil {
			return nil, err
		}
	case via.replicated:
		flags = []string{"--repl-diskless-sync-delay", "0"} // or the first copy waits 5 s
	}
	who.flags = slices.Concat(flags, who.flags)
	if d, err = c.newDeployment(ctx, who); err != nil {
		return nil, err
	}
	d.archive = archive
	if err := d.replicate(ctx, copies); err != nil {
		return nil, errors.Join(d.explain(ctx, err), d.remove())
	}
	return d, nil
}

// addTLS gives a contender a second port, and aims target at it.
func (c *comparison) addTLS(ctx context.Context, who *contender, target *bench.Target) error {
	port, err := c.freePort(ctx)
	if err != nil {
		return err
	}
	file, trust, err := newCertificate(c.dir)
	who.flags = append(slices.Clone(who.flags),
		"--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")
	target.Address, target.TLS = net.JoinHostPort(loopback, port), trust
	return err
}

// replicate adds servers that copy the first.
func (d *deployment) replicate(ctx context.Context, copies int) error {
	for range copies {
		s, err := d.launchCopy(ctx)
		if err != nil {
			return err
		}
		d.copies = append(d.copies, s)
		if err := d.addMember(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (d *deployment) servers() []*server { return append(slices.Clone(d.copies), d.server) }

func (d *deployment) remove() (err error) {
	for _, s := range d.servers() {
		err = errors.Join(err, s.remove())
	}
	return errors.Join(err, os.RemoveAll(d.archive))
}

// prepare leaves every server with w's keys and no others, and at rest.
func (d *deployment) prepare(ctx context.Context, w bench.Workload) error {
	if d.used {
		if _, err := d.Do(ctx, "FLUSHALL", "SYNC"); err != nil {
			return err
		}
	}
	d.used = true
	if err := d.Prepare(ctx, w); err != nil {
		return err
	}
	if len(d.copies) == 0 {
		return d.awaitChildren(ctx)
	}
	// A copy that has this key has all that went before it.
	mark := strconv.FormatInt(time.Now().UnixNano(), 10)
	_, err := d.Do(ctx, "SET", d.Key("prepared"), mark)
	for _, s := range d.copies {
		local := s.Via(bench.Target{Server: remote.Server{Address: s.address(), ReadOnly: d.needsReadOnly}})
		if err == nil {
			err = awaitReply(ctx, local, mark, "GET", d.Key("prepared"))
		}
	}
	return errors.Join(err, d.awaitRest(ctx))
}

// awaitRest lets work in the background end, so that it takes nothing from the next run.
func (d *deployment) awaitRest(ctx context.Context) error {
	const interval, idle, longest = 20 * time.Millisecond, 2 * time.Millisecond, 10 * time.Second
	for _, s := range d.servers() {
		if err := s.awaitChildren(ctx); err != nil {
			return err
		}
	}
	for last, giveUp := -idle, time.Now().Add(longest); ; time.Sleep(interval) {
		spent, err := d.cpuTime()
		if err != nil || spent-last < idle || time.Now().After(giveUp) {
			return err
		}
		last = spent
	}
}

func (d *deployment) cpuTime() (total time.Duration, failures error) {
	for _, s := range d.servers() {
		spent, err := cpuTime(s.pid)
		total, failures = total+spent, errors.Join(failures, err)
	}
	return total, failures
}
