//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/tool/bench"
)

const pipelinedSuffix = "-pipelined"

// types puts each workload beside its pipelined twin.
func (d *draft) types(ctx context.Context) {
	workloads := d.workloads("types", "lua", "pubsub")
	workloads = slices.DeleteFunc(workloads, func(w bench.Workload) bool { return w.Name == "blmove-queue" }) // it is among the queues
	all := d.measureAll(ctx, plainWay(), workloads, d.rounds)
	t := newTable(d.out, 2, "Workload", "Commands", "One a round trip", "Ratio", "Pipelined", "Ratio")
	for _, m := range all {
		if i := slices.IndexFunc(all, func(twin measurement) bool { return twin.Name == m.Name+pipelinedSuffix }); i >= 0 {
			t.row(code(m.Name), m.Summary, rateOf(m.of(millrace)), m.ratioCell(), rateOf(all[i].of(millrace)), all[i].ratioCell())
		}
	}

	// Neither waits for a sync, so only socket calls are left to save.
	ceilings, err := d.chooseContenders(ctx, append(slices.Clone(d.servers), nothing), always)
	d.note(err)
	d.contenders = ceilings
	var rows []queueRow
	for _, m := range d.measure(ctx, "get", "publish") {
		rows = append(rows, queueRow{work: code(m.Name) + " again, beside the ceiling", measurement: m})
	}
	d.printRates(rows)
}

func smallInput() bench.Params {
	return bench.Params{Clients: 20, Pipeline: 1, Size: 64, Count: 5, Items: 1000}
}

func largeInput() bench.Params {
	return bench.Params{Clients: 8, Pipeline: 32, Size: 2000, Count: 200, Items: 20_000}
}

// familyWorkloads returns a workload or two of each family.
func (d *draft) familyWorkloads() []bench.Workload {
	return d.workloads(
		"xadd", "queue-batched", "xrange", "set", "get", "lpush-rpop", "hset", "sadd-srem", "zadd", "lua-queue", "publish",
		"queue-ordered", "fcall-queue", "geoadd", "pfadd",
	)
}

func (d *draft) waysIn(ctx context.Context) {
	d.printWays(ctx, noCondition, d.rounds, d.familyWorkloads(), smallInput(), largeInput())
}

// printWays prints a ratio for each workload, input and way.
func (d *draft) printWays(ctx context.Context, under condition, rounds int, workloads []bench.Workload, small, large bench.Params) {
	titles := []string{"Workload", "Input"}
	var rows [][]string
	for _, w := range workloads {
		rows = append(rows, []string{code(w.Name), "small"}, []string{"", "large"})
	}
	var sized []bench.Workload // All run with one input first, since one may use the keys of the one before it.
	for _, input := range []bench.Params{small, large} {
		for _, w := range workloads {
			sized = append(sized, w.With(input))
		}
	}
	ways, err := selectWays(d.ways)
	d.note(err)
	measured, losses := 0, 0
	for _, via := range ways {
		via.under = under
		if !slices.ContainsFunc(workloads, via.takes) {
			continue
		}
		titles = append(titles, via.title)
		for i, m := range d.measureAll(ctx, via, sized, rounds) {
			row := &rows[i%len(workloads)*2+i/len(workloads)]
			if !via.takes(m.Workload) {
				*row = append(*row, "")
				continue
			}
			*row = append(*row, m.ratioCell())
			measured++
			if m.ratio(millrace, always) < 1 {
				losses++
			}
		}
	}
	t := newTable(d.out, 2, titles...)
	for _, cells := range rows {
		t.row(cells...)
	}
	fmt.Fprintf(d.out, "\nMillrace is the slower in %d of these %d.\n", losses, measured)
}

// corners runs the larger size once, because filling takes most of its time.
func (d *draft) corners(ctx context.Context) {
	const factor = 10
	workloads := d.workloads("corners")
	t := newTable(d.out, 2, "Workload", "Size", "Time each", "Peak memory", "Ratio", "At 10x: time each", "Peak memory", "Ratio")
	for _, w := range workloads {
		size := count(w.Items)
		if w.Items == 0 {
			size = count(w.Size) + " B"
		}
		cells := []string{code(w.Name) + ": " + w.Summary, size}
		for _, m := range slices.Concat(
			d.measureAll(ctx, plainWay(), []bench.Workload{w}, d.rounds),
			d.measureAll(ctx, plainWay(), []bench.Workload{w.Scaled(factor)}, 1),
		) {
			cells = append(cells, m.beside(durationOf(series.timeEach)), m.beside(memoryOf), m.ratioCell())
		}
		t.row(cells...)
	}
}

func (d *draft) cold(ctx context.Context) { d.note(d.compareCold(ctx)) }

func (d *draft) storage(ctx context.Context) {
	figures := d.runTrials(ctx, storageTrials())
	entries, memory := figures.find("backlog-large", peakMemoryLabel)
	_, restart := figures.find("backlog-large", restartLabel)
	d.headline("storage", fmt.Sprintf("A stream of %s takes %s of memory, and serves again %s after `kill -9`.", entries, memory, restart))
}

func (d *draft) memory(ctx context.Context) { d.runTrials(ctx, memoryTrials()) }

func (d *draft) archive(ctx context.Context) { d.runTrials(ctx, archiveTrials()) }

func (d *draft) replication(ctx context.Context) {
	_, pause := d.runTrials(ctx, replicationTrials()).find("failover", pauseLabel+killedLeader)
	d.headline("replication", fmt.Sprintf("A cluster of three resumes writing %s after its leader is killed.", pause))
}

func (d *draft) runTrials(ctx context.Context, trials []storageTrial) findings {
	found, err := d.compareStorage(ctx, trials)
	d.note(err)
	return found
}

// find returns Millrace's figure whose label starts so, and the rest of that label.
func (all findings) find(trial, labelStart string) (rest, figure string) {
	for _, f := range all {
		if rest, found := strings.CutPrefix(f.label, labelStart); found && f.trial == trial {
			return rest, f.figure
		}
	}
	return "", ""
}
