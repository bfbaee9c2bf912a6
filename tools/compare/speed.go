//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/tool/bench"
)

// compareSpeed prints a table for each way.
func (c *comparison) compareSpeed(ctx context.Context, workloads []bench.Workload, ways []way) (failures error) {
	if len(workloads) == 0 {
		return nil
	}
	for _, via := range ways {
		fmt.Fprintf(c.out, "\n%s, medians of %d rounds of %v.\n", via.title, c.rounds, c.overrides.Duration)
		a := c.newArena(via, c.contenders)
		failures = errors.Join(failures, a.printSpeed(ctx, c.atBothSizes(workloads)), a.clear())
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return failures
}

// atBothSizes applies the overrides, and follows each workload with its twin if --scale changes it.
func (c *comparison) atBothSizes(workloads []bench.Workload) (sized []bench.Workload) {
	for _, w := range workloads {
		w = w.With(c.overrides)
		sized = append(sized, w)
		if w.Scaled(c.scale).Params != w.Params {
			sized = append(sized, w.Scaled(c.scale))
		}
	}
	return sized
}

// printSpeed prints each workload's rows as soon as it has them. A workload that fails is reported,
// and the rest still run.
func (a *arena) printSpeed(ctx context.Context, workloads []bench.Workload) (failures error) {
	t := newTable(a.out, 2,
		"Workload", "Server", "Per second", "Spread", "p50", "p99", "p99.9", "Time each", "CPU each", "Peak memory", "Ratio")
	for _, w := range workloads {
		if !a.via.takes(w) || ctx.Err() != nil {
			continue
		}
		m, err := a.measure(ctx, w, a.rounds)
		if err != nil {
			t.row(code(w.Name), failed)
			failures = errors.Join(failures, err)
		}
		m.print(t, a.peerModes)
	}
	return failures
}

func (m measurement) print(t table, modes []string) {
	title, duration := fmt.Sprintf("%s: %v", code(m.Name), m.Params), bench.FormatDuration
	for _, s := range m.all {
		ratios := ""
		if !s.isPeer() && m.Rate == 0 { // a paced workload's rate is given: its latency is the result
			ratios = m.ratios(s.name, modes)
		}
		t.row(title, s.String(), rateOf(s), spreadOf(s),
			duration(s.p50()), duration(s.p99()), duration(s.p999()), duration(s.timeEach()), duration(s.cpuEach()),
			memoryOf(s), ratios)
		title = ""
	}
}

// ratios compares a server's rate with that of the faster peer in each mode.
func (m measurement) ratios(name string, modes []string) string {
	var parts []string
	for _, mode := range modes {
		ratio := m.ratio(name, mode)
		if ratio == 0 {
			continue
		}
		part := fmt.Sprintf("**%.2fx**", ratio)
		if len(modes) > 1 {
			part += " " + mode
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}
