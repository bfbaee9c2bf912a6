//go:build linux

package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/internal/tool/bench"
)

// frameworksSuite has the workloads whose clients are real libraries, and so not bench's own.
const frameworksSuite = "frameworks"

// A framework is a job library, with a program that drives it; see jobRun for what that does.
type framework struct {
	name, title string
	batch       int      // is how many jobs are added before the producers wait for the worker
	unfinished  []string // has the keys that exist only while a job is unfinished or has failed
	install     func(ctx context.Context, dir string) (command []string, err error)
}

var (
	//go:embed bullmq.mjs
	bullMQProgram []byte
	//go:embed sidekiq.rb
	sidekiqProgram []byte
)

func frameworks() []framework {
	return []framework{
		{"bullmq", "BullMQ", 5000, []string{"bull:bench:wait", "bull:bench:active", "bull:bench:delayed", "bull:bench:failed"},
			func(ctx context.Context, dir string) ([]string, error) {
				program, err := installBullMQ(ctx, dir, bullMQProgram)
				return []string{"node", program}, err
			}},
		{"sidekiq", "Sidekiq", 2000, []string{"queue:default", "retry", "dead"},
			func(ctx context.Context, dir string) ([]string, error) {
				program := filepath.Join(dir, "jobs.rb")
				_, err := installTool(ctx, "sidekiq")
				return []string{"ruby", program}, errors.Join(err, os.WriteFile(program, sidekiqProgram, 0o600))
			}},
		{"asynq", "asynq", 2000, []string{"asynq:{default}:pending", "asynq:{default}:active", "asynq:{default}:retry", "asynq:{default}:archived"},
			func(context.Context, string) ([]string, error) {
				self, err := os.Executable()
				return []string{self, asynqCommand}, err
			}},
	}
}

func frameworkNamed(name string) (framework, bool) {
	for _, f := range frameworks() {
		if f.name == name {
			return f, true
		}
	}
	return framework{}, false
}

// selectWorkloads is bench.Select, with the frameworks as one more suite.
func selectWorkloads(names ...string) ([]bench.Workload, error) {
	workloads, err := bench.Select(slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := frameworkNamed(name)
		return found || name == frameworksSuite
	})...)
	for _, f := range frameworks() {
		if slices.Contains(names, f.name) || slices.Contains(names, frameworksSuite) || slices.Contains(names, "all") {
			workloads = append(workloads, bench.Workload{
				Name: f.name, Suite: frameworksSuite, Unit: "jobs",
				Summary: f.title + ": concurrent producers in one process, a worker of that concurrency in another",
				Params:  bench.Params{Clients: 50, Size: entrySize, Items: f.batch, Duration: 5 * time.Second},
			})
		}
	}
	return workloads, err
}

// workload returns one that this program names itself, so a wrong name is a bug.
func workload(name string) bench.Workload { return must.Get(bench.Select(name))[0] }

// installBullMQ writes the program into dir, beside a link to the packages: Node.js looks for those
// only in the folders above a program.
func installBullMQ(ctx context.Context, dir string, source []byte) (program string, err error) {
	tool, err := installTool(ctx, "node")
	if err != nil {
		return "", err
	}
	packages := filepath.Join(tool, "node_modules")
	program = filepath.Join(dir, "bullmq.mjs")
	return program, errors.Join(os.Symlink(packages, filepath.Join(dir, "node_modules")), os.WriteFile(program, source, 0o600))
}

func (d *draft) frameworks(ctx context.Context) {
	var rows []queueRow
	for _, f := range frameworks() {
		rows = append(rows, queueRow{name: f.name, work: f.title, measurement: d.measure(ctx, f.name)[0]})
	}
	d.printRates(rows)
	d.printCPU(rows)
}

// printCPU compares Millrace with the syncing peer that takes the least, which may not be the faster one.
func (d *draft) printCPU(rows []queueRow) {
	syncs := func(who contender) bool { return who.name == millrace || who.mode == always }
	titles := []string{"Server CPU a job"}
	for _, who := range d.contenders {
		if syncs(who) {
			titles = append(titles, who.title())
		}
	}
	t := newTable(d.out, 1, append(titles, "Share of the better peer's")...)
	for _, r := range rows {
		cells := []string{r.work}
		var ofPeers []time.Duration
		for _, s := range r.all {
			if syncs(s.contender) {
				cells = append(cells, bench.FormatDuration(s.cpuEach()))
			}
			if s.mode == always {
				ofPeers = append(ofPeers, s.cpuEach())
			}
		}
		switch ours := r.of(millrace).cpuEach(); {
		case r.all == nil:
			cells = append(cells, failed)
		case ours > 0 && len(ofPeers) > 0:
			cells = append(cells, formatShare(float64(ours)/float64(slices.Min(ofPeers))))
		}
		t.row(cells...)
	}
}

// formatShare is formatRatio for a cost, of which more is a loss.
func formatShare(share float64) string {
	text := fmt.Sprintf("%.0f%%", 100*share)
	if share > 1 {
		return "**" + text + "**"
	}
	return text
}
