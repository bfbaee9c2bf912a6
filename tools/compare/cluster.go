//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/redis/hashslot"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica/topology"
	"github.com/millrace/millrace/internal/tool/bench"
	"github.com/millrace/millrace/internal/tool/remote"
)

// A cluster's nodes share this many ports, or as many as their shards need, from --port or else from below the range that the system hands out.
const clusterPorts, firstClusterPort = 200, 21000

// A shape says which cluster to form.
type shape struct {
	nodes, shards, copies int
	data                  string // the folder of a lone node to begin with, which the others then join; or ""
}

// withCluster runs f once a new cluster has settled, and removes the cluster afterwards.
// A peer gets a process for each copy of each shard.
func (c *comparison) withCluster(ctx context.Context, who contender, want shape, f func(*deployment) error) (err error) {
	if who.isPeer() {
		want.nodes = want.shards * want.copies
	}
	ports := make([]int, want.nodes)
	for i := range ports {
		ports[i] = cmp.Or(int(c.port), firstClusterPort) + i*max(clusterPorts/want.nodes, want.shards)
	}
	nodes, err := c.form(ctx, who, want, ports)
	if err == nil {
		err = f(&deployment{server: nodes[0], copies: nodes[1:]})
	}
	return errors.Join(removeAll(ctx, nodes, err), settleDisk(c.dir))
}

// removeAll removes the nodes, and adds their logs to err if that is not nil.
func removeAll(ctx context.Context, nodes []*server, err error) error {
	for _, s := range nodes {
		err = errors.Join(s.explain(ctx, err), s.remove())
	}
	return err
}

// form starts a node on each port. The caller removes them, after a failure too.
func (c *comparison) form(ctx context.Context, who contender, want shape, ports []int) ([]*server, error) {
	if who.isPeer() {
		return c.formPeers(ctx, who, want, ports)
	}
	return c.formShards(ctx, who, want, ports)
}

func (c *comparison) formShards(ctx context.Context, who contender, want shape, ports []int) (nodes []*server, _ error) {
	who.flags = append(slices.Clone(who.flags), "--shard-copies", strconv.Itoa(want.copies))
	if want.data == "" {
		who.flags = append(who.flags, "--shards", strconv.Itoa(want.shards))
	}
	if want.data == "" && len(ports) > 1 {
		var peers []string
		for _, port := range ports {
			peers = append(peers, net.JoinHostPort(loopback, strconv.Itoa(port)))
		}
		who.flags = append(who.flags, "--peers", strings.Join(peers, ","))
	}
	data := want.data
	for i, port := range ports {
		s, err := c.launchAt(ctx, who, strconv.Itoa(port), data)
		if err != nil {
			return nodes, err
		}
		nodes, data = append(nodes, s), ""
		if want.data != "" && i > 0 {
			if err := awaitReply(ctx, nodes[0].Session, "OK", "MILLRACE.SHARDS", "ADD", s.address()); err != nil {
				return nodes, err
			}
		}
	}
	return nodes, awaitSettled(ctx, nodes, want)
}

// awaitSettled waits until every node says that all copies are there, and that the leaders are spread evenly.
func awaitSettled(ctx context.Context, nodes []*server, want shape) error {
	giveUp := time.Now().Add(patience)
	for _, s := range nodes {
		for {
			m := new(topology.Map)
			reply, err := s.Do(ctx, "MILLRACE.SHARDS", "MAP")
			if err == nil && json.Unmarshal([]byte(reply.Text), m) == nil && isSettled(m, want) {
				break
			}
			if ctx.Err() != nil || time.Now().After(giveUp) {
				return errors.Join(fmt.Errorf("the cluster has not settled: %s", reply.Text), err)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

func isSettled(m *topology.Map, want shape) bool {
	leads := map[uint64]int{}
	for _, s := range m.Shards {
		lags := func(member topology.Member) bool { return !member.Voter || !member.Online }
		if s.State != topology.Up || s.Narrowing || len(s.Members) != want.copies || slices.ContainsFunc(s.Members, lags) {
			return false
		}
		leads[s.Members[0].Node]++
	}
	isUneven := func(n topology.Node) bool {
		return leads[n.ID] < want.shards/want.nodes || leads[n.ID] > (want.shards+want.nodes-1)/want.nodes
	}
	return m.Task == "" && len(m.Shards) == want.shards && len(m.Nodes) == want.nodes && !slices.ContainsFunc(m.Nodes, isUneven)
}

func (c *comparison) formPeers(ctx context.Context, who contender, want shape, ports []int) (nodes []*server, err error) {
	buses := make([]string, len(ports))
	for i, port := range ports {
		if buses[i], err = c.freePort(ctx); err != nil {
			return nodes, err
		}
		own := who
		own.flags = append(slices.Clone(who.flags),
			"--cluster-enabled", "yes", "--cluster-port", buses[i], "--repl-diskless-sync-delay", "0")
		s, err := c.launchAt(ctx, own, strconv.Itoa(port), "")
		if err != nil {
			return nodes, err
		}
		nodes = append(nodes, s)
		if i < want.shards {
			slots := hashslot.All.Part(i, want.shards)
			err = s.retry(ctx, "CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(slots.First), strconv.Itoa(slots.End-1))
		}
		for j, other := range ports[:i] {
			err = errors.Join(err, s.retry(ctx, "CLUSTER", "MEET", loopback, strconv.Itoa(other), buses[j]))
		}
		if err != nil {
			return nodes, err
		}
	}
	for i, s := range nodes {
		if i >= want.shards {
			primary, idErr := nodes[i%want.shards].Do(ctx, "CLUSTER", "MYID")
			err = errors.Join(err, idErr, awaitReply(ctx, s.Session, "OK", "CLUSTER", "REPLICATE", primary.Text),
				awaitReply(ctx, s.Session, "master_link_status:up", "INFO", "replication"), s.awaitChildren(ctx))
		}
		err = errors.Join(err, awaitReply(ctx, s.Session, "cluster_state:ok", "CLUSTER", "INFO"))
	}
	return nodes, err
}

// sampleShards runs w once on every shard, with keys of its own.
func (d *deployment) sampleShards(ctx context.Context, w bench.Workload, waitAOF int) (sample, error) {
	session, err := bench.NewSession(bench.Target{Server: remote.Server{Address: d.address()}, WaitAOF: waitAOF}, "")
	if err != nil {
		return sample{}, err
	}
	shards, err := session.Spread(ctx)
	if err := errors.Join(err, shards.Prepare(ctx, w), d.awaitRest(ctx)); err != nil {
		return sample{}, err
	}
	before, beforeErr := d.cpuTime()
	result, err := shards.Measure(ctx, w)
	after, afterErr := d.cpuTime()
	for _, s := range shards {
		err = errors.Join(err, s.Clean(ctx))
	}
	return sample{Result: result, cpuPerOperation: (after - before) / time.Duration(max(result.Operations, 1))}, errors.Join(beforeErr, err, afterErr)
}

// throttle holds a server to a percentage of one core until it ends. The folder that it returns can then be removed.
func (s *server) throttle(percent int) (cgroup string, err error) {
	const root, periodMicroseconds = "/sys/fs/cgroup", 100_000
	quota := strconv.Itoa(periodMicroseconds * percent / 100)
	parent, file := filepath.Join(root, "cpu"), "cpu.cfs_quota_us"
	if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); err == nil { // This is version 2.
		parent, file = root, "cpu.max"
	}
	if cgroup, err = os.MkdirTemp(parent, "millrace-compare-"); err != nil {
		return "", fmt.Errorf("making a cgroup, which takes root: %w", err)
	}
	return cgroup, errors.Join(os.WriteFile(filepath.Join(cgroup, file), []byte(quota), 0),
		os.WriteFile(filepath.Join(cgroup, "cgroup.procs"), []byte(strconv.Itoa(s.pid)), 0))
}

// longestPause returns the longest gap between the confirmed writes to any one of some slots, around disturb.
func (d *deployment) longestPause(ctx context.Context, slots []int, disturb func() error) (longest time.Duration, err error) {
	pauses := make([]time.Duration, len(slots))
	var stops []func() error
	for i, slot := range slots {
		stops = append(stops, inBackground(ctx, func(until context.Context) error {
			return d.keepWriting(ctx, until, bench.Tag(slot), &pauses[i])
		}))
	}
	time.Sleep(100 * time.Millisecond) // The writers find their shards.
	err = disturb()
	for _, stop := range stops {
		err = errors.Join(err, stop())
	}
	return slices.Max(pauses), err
}

func hasEnded(ctx context.Context) bool { return ctx.Err() != nil }

// keepWriting follows MOVED, and asks the next node when a connection fails. It ends with the first
// write that is sent after until has ended, and confirmed.
func (d *deployment) keepWriting(ctx, until context.Context, key string, longest *time.Duration) error {
	nodes, address, last := d.servers(), d.address(), time.Now()
	for attempt, confirmed := 0, false; ctx.Err() == nil && time.Since(last) < patience; attempt++ {
		conn, err := remote.Server{Address: address}.Dial(ctx)
		for err == nil {
			isLast := hasEnded(until)
			if _, err = conn.Do("XADD", key, "*", "f", "v"); err != nil {
				conn.Close()
				break
			}
			if confirmed {
				*longest = max(*longest, time.Since(last))
			}
			if last, confirmed = time.Now(), true; isLast {
				conn.Close()
				return nil
			}
			time.Sleep(2 * time.Millisecond)
		}
		refusal, refused := errors.AsType[resp.Error](err)
		switch words := strings.Fields(string(refusal)); {
		case !refused:
			address = nodes[attempt%len(nodes)].address()
			time.Sleep(2 * time.Millisecond)
		case words[0] == "MOVED":
			address = words[2]
		default:
			return err
		}
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("no write to %s was confirmed for %v", key, patience))
}
