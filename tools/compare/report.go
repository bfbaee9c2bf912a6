//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/millrace/millrace/internal/tool/bench"
)

// A section is a block of docs/measurements.md, and how to measure it unless flags say otherwise.
type section struct {
	name     string
	servers  []string
	modes    []string
	duration time.Duration // of a run; 0 if its trials choose
	write    func(*draft, context.Context)
}

func sections() []section {
	var (
		withRedis    = []string{millrace, "redis"}
		withPeers    = []string{millrace, "redis", "valkey"}
		withCeilings = []string{millrace, "redis", "valkey", syncOnly, nothing}
		syncing      = []string{always}
		everyMode    = []string{always, everysec, off}
	)
	return []section{
		{"queues", withCeilings, everyMode, 2 * time.Second, (*draft).queues},
		{"latency", withCeilings, everyMode, 2 * time.Second, (*draft).latency},
		{slowDiskSection, withPeers, syncing, 2 * time.Second, (*draft).slowDisk},
		{everysec, withPeers, []string{everysec}, 2 * time.Second, (*draft).lazySync},
		{frameworksSuite, withPeers, syncing, 2 * time.Second, (*draft).frameworks},
		{"types", withPeers, syncing, 400 * time.Millisecond, (*draft).types},
		{"ways", withRedis, syncing, 300 * time.Millisecond, (*draft).waysIn},
		{"features", withRedis, syncing, 250 * time.Millisecond, (*draft).features},
		{"corners", withRedis, syncing, time.Second, (*draft).corners},
		{coldSuite, []string{millrace}, nil, 0, (*draft).cold},
		{"order", []string{millrace}, nil, 0, (*draft).order},
		{"console", []string{millrace}, nil, 14 * time.Second, (*draft).consoleStreams},
		{"console-jobs", []string{millrace}, nil, 4 * time.Second, (*draft).consoleJobs},
		{"storage", withRedis, syncing, 0, (*draft).storage},
		{"memory", withRedis, syncing, 0, (*draft).memory},
		{"archive", []string{millrace}, nil, 0, (*draft).archive},
		{"replication", withRedis, syncing, 0, (*draft).replication},
		{shardsSuite, withRedis, syncing, 2 * time.Second, (*draft).shards},
	}
}

func (c *comparison) newReportCommand() *cobra.Command {
	var names []string
	for _, s := range sections() {
		names = append(names, s.name)
	}
	return &cobra.Command{
		Use:   "report [section]...",
		Short: "Measure, and rewrite the figures in " + measurementsPage + " and " + readmePage,
		Long: "Measure, and rewrite the figures in " + measurementsPage + " and " + readmePage + ` as each section ends.
The sections are ` + strings.Join(names, ", ") + `; the default is all.
Each has its own servers, peers and duration, which those flags replace.`,
		ValidArgs: names,
		Args:      cobra.OnlyValidArgs,
		RunE: func(cmd *cobra.Command, names []string) error {
			return c.within(cmd, func(ctx context.Context) (failures error) {
				for _, s := range sections() {
					if ctx.Err() == nil && (len(names) == 0 || slices.Contains(names, s.name)) {
						failures = errors.Join(failures, c.report(ctx, s, cmd.Flags()))
					}
				}
				return failures
			})
		},
	}
}

// A draft is a section under way: a comparison with the section's settings, whose output is the block.
// What fails is shown as failed, and the rest is still measured.
type draft struct {
	comparison
	failures error
	extras   []func() error // write what goes elsewhere than in the block
}

func (c *comparison) report(ctx context.Context, s section, flags *pflag.FlagSet) (err error) {
	began := time.Now()
	var block strings.Builder
	d := &draft{comparison: *c}
	d.out = &block
	if !flags.Changed("servers") {
		d.servers = s.servers
	}
	if !flags.Changed("peers") {
		d.peerModes = s.modes
	}
	if !flags.Changed("ways") {
		d.ways = []string{"all"}
	}
	if !flags.Changed("duration") && s.duration > 0 {
		d.overrides.Duration = s.duration
	}
	if !flags.Changed("sync-delay") && s.name == slowDiskSection {
		d.syncDelay = time.Millisecond
	}
	d.contenders, err = d.chooseContenders(ctx, d.servers, d.peerModes...)
	if err != nil {
		return err
	}
	caption, err := d.caption(s, flags)
	if err != nil {
		return err
	}
	s.write(d, ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	fmt.Fprintf(d.out, "\n%s\n", caption)
	fmt.Fprint(c.out, &block)
	fmt.Fprintf(c.log, "section %s took %v\n", s.name, time.Since(began).Round(time.Second))
	err = errors.Join(d.failures, rewrite(measurementsPage, s.name, block.String()))
	for _, write := range d.extras {
		err = errors.Join(err, write())
	}
	return err
}

// caption says how to repeat a section, and on what it was measured.
func (d *draft) caption(s section, flags *pflag.FlagSet) (string, error) {
	command := "scripts/bench report " + s.name
	flags.Visit(func(f *pflag.Flag) {
		if _, isPath := d.binaries[f.Name]; !isPath && f.Name != "dir" && f.Name != "filled" && f.Name != "port" {
			command += " --" + f.Name + "=" + strings.Trim(f.Value.String(), "[]")
		}
	})
	command = code(command)
	if s.duration > 0 {
		command += fmt.Sprintf(", medians of %d × %s", d.rounds, bench.FormatDuration(d.overrides.Duration))
	}
	machine, err := describeMachine(d.dir)
	return "From " + command + lonePeer(d.contenders) + ", on " + machine + describeDelay(d.syncDelay), err
}

// lonePeer names the peer if only one ran, since a ratio is otherwise to the faster of two.
func lonePeer(contenders []contender) string {
	var peers []string
	for _, who := range contenders {
		if who.isPeer() {
			peers = append(peers, who.title())
		}
	}
	peers = slices.Compact(peers)
	if len(peers) != 1 {
		return ""
	}
	return ", against " + peers[0] + " alone"
}

func (d *draft) note(err error) { d.failures = errors.Join(d.failures, err) }

// workloads returns the named ones, with the section's duration and any other overrides.
func (d *draft) workloads(names ...string) []bench.Workload {
	selected, err := selectWorkloads(names...)
	d.note(err)
	for i := range selected {
		selected[i] = selected[i].With(d.overrides)
	}
	return selected
}

// measureAll returns a measurement for each workload. That of one which failed or can't go this way is empty.
func (d *draft) measureAll(ctx context.Context, via way, workloads []bench.Workload, rounds int) []measurement {
	a := d.newArena(via, d.contenders)
	all := make([]measurement, len(workloads))
	for i, w := range workloads {
		all[i].Workload = w
		if via.takes(w) && ctx.Err() == nil {
			var err error
			all[i], err = a.measure(ctx, w, rounds)
			d.note(err)
		}
	}
	d.note(a.clear())
	return all
}

func (d *draft) measure(ctx context.Context, names ...string) []measurement {
	return d.measureAll(ctx, plainWay(), d.workloads(names...), d.rounds)
}

// headline puts text in the README, unless something failed.
func (d *draft) headline(block, text string) {
	if d.failures == nil {
		d.extras = append(d.extras, func() error { return rewrite(readmePage, block, text) })
	}
}

const failed = "failed"

// formatRatio makes a loss stand out.
func formatRatio(ratio float64) string {
	switch text := fmt.Sprintf("%.2fx", ratio); {
	case ratio == 0:
		return ""
	case ratio < 1:
		return "**" + text + "**"
	default:
		return text
	}
}

// ratioCell compares Millrace with the faster peer that syncs as it does.
func (m measurement) ratioCell() string {
	if m.all == nil {
		return failed
	}
	return formatRatio(m.ratio(millrace, always))
}

// beside gives a figure of Millrace's, with the faster syncing peer's in brackets.
func (m measurement) beside(figure func(series) string) string {
	if m.all == nil {
		return ""
	}
	return figure(m.of(millrace)) + " (" + figure(m.rival(always)) + ")"
}
