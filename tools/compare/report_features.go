//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/tool/bench"
)

// A condition is a feature of Millrace's that is in use while a workload runs.
type condition int

const (
	noCondition condition = iota
	// With coldValues, a workload that writes runs on the keys of the one before it, which only reads.
	coldValues
	withArchive
	sharded
)

// coldBudget leaves at most 32 MiB for data.
const coldBudget = "128mb"

// features prints a table of the ways in for each condition.
func (d *draft) features(ctx context.Context) {
	small, large := smallInput(), largeInput()
	fmt.Fprintln(d.out, "With cold values:")
	d.printWays(ctx, coldValues, d.rounds, d.workloads("get", "set", "hget", "hset"),
		bench.Params{Clients: small.Clients, Pipeline: small.Pipeline, Size: 1000, Items: 200_000},
		bench.Params{Clients: large.Clients, Pipeline: large.Pipeline, Size: 5000, Items: 40_000})

	fmt.Fprintln(d.out, "\nAs a sharded node, beside Redis Cluster:")
	d.printWays(ctx, sharded, d.rounds, d.workloads("queue-batched", "set", "get"), small, large)

	// The log is shipped once a second, which a shorter run would leave out.
	const longer = 4
	small.Duration, large.Duration = longer*d.overrides.Duration, longer*d.overrides.Duration
	fmt.Fprintf(d.out, "\nWith an archive, in one round of %s:\n", bench.FormatDuration(small.Duration))
	d.printWays(ctx, withArchive, 1, d.workloads("queue-batched", "set"), small, large)
}

// flags returns those that put Millrace under the condition. An archive gets a new folder in dir.
func (under condition) flags(dir string) (flags []string, archive string, err error) {
	switch under {
	case coldValues:
		flags = []string{"--memory-budget", coldBudget}
	case withArchive:
		archive, err = os.MkdirTemp(dir, "archive-")
		flags = []string{"--archive", "file://" + archive}
	default:
	}
	return flags, archive, err
}

// check fails unless the condition has held for Millrace during a run of w.
func (under condition) check(ctx context.Context, d *deployment, w bench.Workload) error {
	switch {
	case d.isPeer():
	case under == withArchive:
		return d.awaitArchive(ctx)
	case under == coldValues:
		for _, s := range d.servers() {
			if cold, err := s.info(ctx, "memory", "millrace_cold_keys"); err != nil || 4*cold < 3*int64(w.Items) {
				return errors.Join(err, fmt.Errorf("only %d of %d values are cold", cold, w.Items))
			}
		}
	}
	return nil
}

// deployShard forms a cluster whose only shard has so many copies. Its keys share a hash tag.
func (c *comparison) deployShard(ctx context.Context, who contender, copies int) (*deployment, error) {
	ports := make([]int, copies)
	for i := range ports {
		port, err := c.freePort(ctx)
		if err != nil {
			return nil, err
		}
		ports[i], _ = strconv.Atoi(port) // It was made from a number.
	}
	nodes, err := c.form(ctx, who, shape{nodes: copies, shards: 1, copies: copies}, ports)
	var shards bench.Spread
	if err == nil {
		shards, err = nodes[0].Spread(ctx)
	}
	if err != nil {
		return nil, removeAll(ctx, nodes, err)
	}
	i := slices.IndexFunc(nodes, func(s *server) bool { return s.address() == shards[0].Address() })
	leader := nodes[i]
	leader.Session = shards[0]
	return &deployment{server: leader, copies: slices.Delete(nodes, i, i+1)}, nil
}
