//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/tool/bench"
	"github.com/millrace/millrace/internal/tool/remote"
)

func replicationTrials() []storageTrial {
	return []storageTrial{
		{"failover", false, (*probe).failover},
		{"replicated-queue", true, (*probe).replicatedQueue},
		{"joining", false, (*probe).joining},
	}
}

// addMember returns once member has all of s's data and, unless it is a peer, a vote.
func (s *server) addMember(ctx context.Context, member *server) error {
	if s.isPeer() {
		if _, err := member.Do(ctx, "REPLICAOF", loopback, s.port); err != nil {
			return err
		}
		// A replica rewrites its AOF after the first copy.
		return errors.Join(awaitReply(ctx, member.Session, "master_link_status:up", "INFO", "replication"), member.awaitChildren(ctx))
	}
	if _, err := s.Do(ctx, "MILLRACE.GROUP", "ADD", member.address()); err != nil {
		return err
	}
	return awaitReply(ctx, s.Session, member.address()+" role follower", "MILLRACE.GROUP", "STATUS")
}

// awaitReply repeats a command until text is among the words of its reply.
func awaitReply(ctx context.Context, s *bench.Session, text string, args ...string) error {
	for giveUp := time.Now().Add(patience); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		reply, err := s.Do(ctx, args...)
		if err == nil && strings.Contains(words(reply), text) {
			return nil
		}
		if time.Now().After(giveUp) {
			return errors.Join(fmt.Errorf("%v never said %q", args, text), err)
		}
	}
	return ctx.Err()
}

func words(reply resp.Reply) string {
	all := []string{reply.Text}
	for _, element := range reply.Elements {
		all = append(all, words(element))
	}
	return strings.TrimSpace(strings.Join(all, " "))
}

// failover times the longest gap between the confirmed writes of a follower's client.
func (p *probe) failover(ctx context.Context) error {
	disturbances := []struct {
		label string
		cause func(leader *server) error
	}{
		{killedLeader, func(leader *server) error { leader.kill(); return nil }},
		{"FAILOVER", func(leader *server) error { _, err := leader.Do(ctx, "FAILOVER"); return err }},
		{"SIGTERM to the leader", (*server).stop},
	}
	if err := p.replicate(ctx, 2); err != nil {
		return err
	}
	for _, d := range disturbances {
		var gaps []time.Duration
		for round := range p.scaled(20) {
			leader, followers, err := awaitAgreement(ctx, append([]*server{p.server}, p.copies...))
			if err != nil {
				return err
			}
			gap, err := followers[round%2].longestGap(ctx, func() error { return d.cause(leader) })
			if err != nil {
				return err
			}
			gaps = append(gaps, gap)
		}
		p.report(fmt.Sprintf("%s, median of %d", pauseLabel+d.label, len(gaps)), bench.FormatDuration(middle(gaps)))
		p.report("The longest after "+d.label, bench.FormatDuration(slices.Max(gaps)))
	}
	return nil
}

// awaitAgreement starts the servers that are down, and waits until all three have the same log.
func awaitAgreement(ctx context.Context, cluster []*server) (leader *server, followers []*server, err error) {
	for _, s := range cluster {
		if s.pid == 0 {
			err = errors.Join(err, s.start(ctx))
		}
	}
	for _, s := range cluster {
		if err == nil {
			err = awaitReply(ctx, s.Session, "2", "WAIT", "2", "1000")
		}
	}
	for _, s := range cluster {
		role, roleErr := s.Do(ctx, "ROLE")
		if err = errors.Join(err, roleErr); strings.HasPrefix(words(role), "master") {
			leader = s
		} else {
			followers = append(followers, s)
		}
	}
	if err == nil && len(followers) != len(cluster)-1 {
		err = errors.New("the leader changed by itself")
	}
	return leader, followers, err
}

// longestGap writes from before disturb until a while after it. Each write takes a
// connection of its own, as a client's would that had lost one.
func (s *server) longestGap(ctx context.Context, disturb func() error) (longest time.Duration, err error) {
	const writesAfter = 20
	disturbed := make(chan error, 1)
	last := time.Now()
	go func() { disturbed <- disturb() }()
	for after := 0; after < writesAfter; {
		over := len(disturbed)
		if _, err := s.Do(ctx, "XADD", s.Key("stream"), "*", "f", "v"); err == nil {
			longest, last, after = max(longest, time.Since(last)), time.Now(), after+over
		} else if ctx.Err() != nil || time.Since(last) > patience {
			return 0, errors.Join(err, <-disturbed)
		}
	}
	return longest, <-disturbed
}

// replicatedQueue runs the batched queue on three servers, with WAITAOF after each batch.
func (p *probe) replicatedQueue(ctx context.Context) error {
	if p.isPeer() && p.mode != always {
		return nil
	}
	if err := p.replicate(ctx, 2); err != nil {
		return err
	}
	w := workload("queue-batched").With(p.overrides)
	err := p.reportRate(ctx, "Entries a second, three servers", p.server, w)
	if err != nil || p.isPeer() {
		return err
	}
	return p.reportRate(ctx, "The same, with every client on a follower", p.copies[0], w)
}

func (p *probe) reportRate(ctx context.Context, label string, s *server, w bench.Workload) error {
	session := s.Via(bench.Target{Server: remote.Server{Address: s.address(), Timeout: remote.DefaultTimeout}, WaitAOF: 1})
	var rates []float64
	for range p.rounds {
		result, err := session.Run(ctx, w)
		if err = errors.Join(err, s.awaitChildren(ctx)); err != nil {
			return err
		}
		rates = append(rates, result.Rate)
	}
	p.report(fmt.Sprintf("%s, median of %d", label, len(rates)), bench.FormatCount(middle(rates)))
	return nil
}

// joining adds a third server to two that hold 5 GiB of entries and take more all the time.
func (p *probe) joining(ctx context.Context) error {
	entries := p.scaled((5 << 30) / entrySize)
	if err := p.repeat(ctx, entries, xadd); err != nil {
		return err
	}
	stored, err := p.storedBytes()
	if err != nil {
		return err
	}
	p.report("Entries held, uncompressed", formatBytes(int64(entries)*entrySize))
	p.report("The same on disk, without the log", formatBytes(stored))
	if err := p.replicate(ctx, 1); err != nil {
		return err
	}
	s, err := p.launchCopy(ctx)
	if err != nil {
		return err
	}
	p.copies = append(p.copies, s)
	writer := workload("xadd-paced").With(bench.Params{Duration: patience})
	stop := inBackground(ctx, p.loadWith(writer))
	began := time.Now()
	err = p.addMember(ctx, s)
	took := time.Since(began)
	err = errors.Join(err, stop())
	joinerPeak, memoryErr := s.memory(peakResident)
	if err = errors.Join(err, memoryErr); err != nil {
		return err
	}
	p.report(fmt.Sprintf("Time to join and vote, beside %s XADD/s", count(writer.Rate)), bench.FormatDuration(took))
	p.report("Peak resident memory of the joining server", formatBytes(joinerPeak))
	return p.reportMemory("Peak resident memory of the leader", peakResident)
}
