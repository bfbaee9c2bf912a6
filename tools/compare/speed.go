//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/bench"
)

// A sample is one run of a workload on one server.
type sample struct {
	bench.Result
	cpuPerOperation time.Duration
}

// A series is a contender's samples of one workload.
type series struct {
	contender
	samples []sample
}

func median[T time.Duration | float64](s series, figure func(sample) T) T {
	figures := make([]T, len(s.samples))
	for i, one := range s.samples {
		figures[i] = figure(one)
	}
	return middle(figures)
}

func (s series) rate() float64 { return median(s, func(one sample) float64 { return one.Rate }) }

// spread is the range of the rates as a part of their median.
func (s series) spread() float64 {
	lowest, highest := s.samples[0].Rate, s.samples[0].Rate
	for _, one := range s.samples {
		lowest, highest = min(lowest, one.Rate), max(highest, one.Rate)
	}
	return (highest - lowest) / s.rate()
}

// compareSpeed prints each workload's rows as soon as it has them. A workload that fails is reported,
// and the rest still run.
func (c *comparison) compareSpeed(ctx context.Context, workloads []bench.Workload) error {
	if len(workloads) == 0 {
		return nil
	}
	fmt.Fprintf(c.out, "\nMedians of %d rounds of %v.\n", c.rounds, c.overrides.Duration)
	c.printHeader(2, "Workload", "Server", "Per second", "Spread", "p50", "p99", "p99.9", "CPU each", "Ratio")
	var failures error
	for _, w := range workloads {
		w = w.With(c.overrides)
		all, err := c.runRounds(ctx, w)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			c.printRow("`"+w.Name+"`", "failed")
			failures = errors.Join(failures, fmt.Errorf("%s: %w", w.Name, err))
			continue
		}
		c.printSeries(w, all)
	}
	return failures
}

// runRounds runs the contenders in turns, with another going first in each round.
func (c *comparison) runRounds(ctx context.Context, w bench.Workload) ([]series, error) {
	all := make([]series, len(c.contenders))
	for round := range c.rounds {
		for turn := range all {
			i := (round + turn) % len(all)
			who := c.contenders[i]
			var one sample
			err := c.withServer(ctx, who, bench.DefaultTimeout, func(s *server) (err error) {
				one, err = s.sample(ctx, w)
				return err
			})
			if err != nil {
				return nil, err
			}
			all[i] = series{who, append(all[i].samples, one)}
			fmt.Fprintf(c.log, "%s, round %d of %d, %v: %s %s/s\n", w.Name, round+1, c.rounds, who, bench.FormatCount(one.Rate), w.Unit)
		}
	}
	return all, nil
}

func (s *server) sample(ctx context.Context, w bench.Workload) (sample, error) {
	if w.Name == bullMQ {
		return s.sampleBullMQ(ctx, w)
	}
	if err := s.Prepare(ctx, w); err != nil {
		return sample{}, err
	}
	if err := s.awaitChildren(ctx); err != nil {
		return sample{}, err
	}
	before, beforeErr := cpuTime(s.pid)
	result, err := s.Measure(ctx, w)
	if err != nil {
		return sample{}, err
	}
	after, afterErr := cpuTime(s.pid)
	return sample{result, (after - before) / time.Duration(max(result.Operations, 1))}, errors.Join(beforeErr, afterErr)
}

// awaitChildren lets a peer finish a rewrite or save that the preparation set off, which is no part
// of the workload.
func (s *server) awaitChildren(ctx context.Context) error {
	for s.isPeer() {
		info, err := s.Do(ctx, "INFO", "persistence")
		if err != nil || field(info.Text, "aof_rewrite_in_progress") != "1" && field(info.Text, "rdb_bgsave_in_progress") != "1" {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}

func (c *comparison) printSeries(w bench.Workload, all []series) {
	title := fmt.Sprintf("`%s`: %v", w.Name, w.Params)
	for _, s := range all {
		duration := func(figure func(sample) time.Duration) string { return bench.FormatDuration(median(s, figure)) }
		ratio := ""
		if !s.isPeer() && w.Rate == 0 { // a paced workload's rate is given: its latency is the result
			ratio = ratios(s.rate(), all, c.peerModes)
		}
		c.printRow(title, s.String(), bench.FormatCount(s.rate()), fmt.Sprintf("%.0f%%", 100*s.spread()),
			duration(func(one sample) time.Duration { return one.Latency.P50 }),
			duration(func(one sample) time.Duration { return one.Latency.P99 }),
			duration(func(one sample) time.Duration { return one.Latency.P999 }),
			duration(func(one sample) time.Duration { return one.cpuPerOperation }), ratio)
		title = ""
	}
}

// ratios compares a rate with that of the faster peer in each mode.
func ratios(rate float64, all []series, modes []string) string {
	var parts []string
	for _, mode := range modes {
		best := 0.0
		for _, s := range all {
			if s.mode == mode {
				best = max(best, s.rate())
			}
		}
		if best == 0 {
			continue
		}
		part := fmt.Sprintf("**%.2fx**", rate/best)
		if len(modes) > 1 {
			part += " " + mode
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}
