//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/tool/bench"
)

// A queueRow is one of the workloads that Millrace is mainly judged by.
type queueRow struct {
	name, work string
	inReadme   bool
	onSlowDisk bool
	clients    int  // if not the workload's own
	toTheEnd   bool // it stops when its work is done, however long that takes
	measurement
}

func queueRows() []queueRow {
	return []queueRow{
		{name: "xadd-pipelined", work: "XADD, 16 clients, pipelines of 64", inReadme: true, onSlowDisk: true},
		{name: "xadd-maxlen", work: "The same with MAXLEN ~ 100000", onSlowDisk: true},
		{name: "queue-batched", work: "8 producers and 8 workers, batched", inReadme: true, onSlowDisk: true},
		{name: "queue-ordered", work: "The same with ORDERBY over 10,000 keys; peers unordered"},
		{name: "drain", work: "Draining 1.5 million, COUNT 100", inReadme: true, onSlowDisk: true, toTheEnd: true},
		{name: "xautoclaim", work: "XAUTOCLAIM over 500,000 pending"},
		{name: "xautoclaim", work: "The same with 8 clients", clients: 8},
		{name: "xrange", work: "XRANGE through 1.5 million"},
		{name: "xadd-many-streams", work: "XADD over 10,000 streams"},
		{name: "xadd-4k", work: "XADD of 4 KiB entries"},
		{name: "queue-single", work: "25 producers and 25 workers, unbatched", inReadme: true, onSlowDisk: true},
		{name: "xadd-one-client", work: "XADD, 1 client, no pipelining", onSlowDisk: true},
		{name: "xadd", work: "XADD, 50 clients, no pipelining", onSlowDisk: true},
		{name: "blmove-queue", work: "A list as a queue, with BLMOVE"},
	}
}

// measureRows measures and prints them.
func (d *draft) measureRows(ctx context.Context, rows []queueRow) {
	for i, r := range rows {
		w := d.workloads(r.name)[0].With(bench.Params{Clients: r.clients})
		if r.toTheEnd {
			w.Duration = patience
		}
		rows[i].measurement = d.measureAll(ctx, plainWay(), []bench.Workload{w}, d.rounds)[0]
	}
	d.printRates(rows)
	d.printCosts(rows)
}

func (d *draft) queues(ctx context.Context) {
	rows := queueRows()
	d.measureRows(ctx, rows)

	var text strings.Builder
	fmt.Fprintf(&text, "![Millrace's rate over the faster peer's, for each workload](%s)\n", chartFile)
	t := newTable(&text, 1, "Work", "Entries a second", "Against peers that sync", "Against peers with persistence off")
	for _, r := range rows {
		if r.inReadme {
			t.row(r.work, rateOf(r.of(millrace)), r.ratioCell(), formatRatio(r.ratio(millrace, off)))
		}
	}
	d.headline("queues", text.String())
	if d.failures == nil {
		d.extras = append(d.extras, func() error { return os.WriteFile(chartFile, []byte(chart(rows)), 0o644) })
	}
}

const slowDiskSection = "slow-disk"

func (d *draft) slowDisk(ctx context.Context) {
	rows := slices.DeleteFunc(queueRows(), func(r queueRow) bool { return !r.onSlowDisk })
	d.measureRows(ctx, rows)
	d.latency(ctx)

	var text strings.Builder
	t := newTable(&text, 1, fmt.Sprintf("With %v added to every sync", d.syncDelay), "Entries a second", "Against peers that sync")
	for _, r := range rows {
		if r.inReadme {
			t.row(r.work, rateOf(r.of(millrace)), r.ratioCell())
		}
	}
	d.headline(slowDiskSection, text.String())
}

// lazySync has Millrace sync once a second, as its peers in this section do.
func (d *draft) lazySync(ctx context.Context) {
	for i, who := range d.contenders {
		if who.name == millrace {
			d.contenders[i].flags = append(who.flags, "--appendfsync", everysec)
		}
	}
	t := newTable(d.out, 1, "Workload", "Millrace", "The faster peer", "Ratio")
	for _, m := range d.measure(ctx, "xadd-one-client", "xadd", "xadd-pipelined") {
		if m.all == nil {
			t.row(code(m.Name), failed)
			continue
		}
		t.row(code(m.Name), rateOf(m.of(millrace)), rateOf(m.rival(everysec)), formatRatio(m.ratio(millrace, everysec)))
	}
}

// printRates has a column for the rate of each server that syncs, for Millrace's ratio to each kind of
// peer, and for each ceiling.
func (d *draft) printRates(rows []queueRow) {
	type column struct {
		title string
		cell  func(measurement) string
	}
	var rates, ratios, ceilings []column
	for i, who := range d.contenders {
		switch {
		case who.isCeiling():
			ceilings = append(ceilings, column{"Ceiling: " + who.name, func(m measurement) string { return formatRatio(m.ratio(who.name, always)) }})
		case !who.isPeer() || who.mode == always:
			rates = append(rates, column{who.title(), func(m measurement) string { return rateOf(m.all[i]) }})
		}
	}
	for _, mode := range d.peerModes {
		ratios = append(ratios, column{"Ratio: " + code(mode), func(m measurement) string { return formatRatio(m.ratio(millrace, mode)) }})
	}
	columns, titles := slices.Concat(rates, ratios, ceilings), []string{"Work"}
	for _, c := range columns {
		titles = append(titles, c.title)
	}
	t := newTable(d.out, 1, titles...)
	for _, r := range rows {
		if r.all == nil {
			t.row(r.work, failed)
			continue
		}
		cells := []string{r.work}
		for _, c := range columns {
			cells = append(cells, c.cell(r.measurement))
		}
		t.row(cells...)
	}
}

func (d *draft) printCosts(rows []queueRow) {
	t := newTable(d.out, 1, "Workload", "p50", "p99", "Server CPU each", "Spread")
	for _, r := range rows {
		name := code(r.name)
		if r.clients > 0 {
			name += fmt.Sprintf(", %d clients", r.clients)
		}
		t.row(name, r.beside(durationOf(series.p50)), r.beside(durationOf(series.p99)),
			r.beside(durationOf(series.cpuEach)), r.beside(spreadOf))
	}
}

func (d *draft) latency(ctx context.Context) {
	for _, m := range d.measure(ctx, "delivery", "xadd-paced") {
		title := fmt.Sprintf("%s: %s, %s a second", code(m.Name), m.Summary, count(m.Rate))
		t := newTable(d.out, 1, title, "p50", "p99", "p99.9", "Server CPU each")
		if m.all == nil {
			t.row(failed)
		}
		for _, s := range m.all {
			cells := []string{s.String()}
			for _, figure := range []func(series) time.Duration{series.p50, series.p99, series.p999, series.cpuEach} {
				cell := bench.FormatDuration(figure(s))
				if s.name == millrace && slices.ContainsFunc(m.all, func(peer series) bool { return peer.mode == always && figure(peer) < figure(s) }) {
					cell = "**" + cell + "**"
				}
				cells = append(cells, cell)
			}
			t.row(cells...)
		}
	}
}
