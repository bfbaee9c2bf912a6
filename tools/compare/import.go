//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/tool/bench"
)

// importing times a first start on an RDB file, which the server has written itself.
func (p *probe) importing(ctx context.Context) error {
	entries := p.scaled(10_000_000)
	if err := p.repeat(ctx, entries, xadd); err != nil {
		return err
	}
	if err := p.leaveOnlyRDB(ctx); err != nil {
		return err
	}
	p.flags = append(slices.Clone(p.flags), "--appendonly", "no")
	began := time.Now()
	if err := p.start(ctx); err != nil {
		return err
	}
	if err := p.CheckLength(ctx, "stream", int64(entries)); err != nil {
		return err
	}
	p.report("Serving from an RDB file of "+count(entries)+" entries", bench.FormatDuration(time.Since(began)))
	return p.reportMemory("Peak resident memory", peakResident)
}

// leaveOnlyRDB stops the server, with dump.rdb as what it would start from.
func (p *probe) leaveOnlyRDB(ctx context.Context) error {
	if p.isPeer() {
		defer p.kill()
		return p.retry(ctx, "SAVE")
	}
	p.kill()
	export := exec.CommandContext(ctx, p.binary, "export", filepath.Join(p.dir, "dump.rdb"), "--dir", p.dir)
	if output, err := export.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return os.RemoveAll(p.dataDir())
}
