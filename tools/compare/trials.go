//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/tool/bench"
)

const (
	entrySize = 120
	pageSize  = 100
	xadd      = "XADD @stream * {entry}"
)

// The labels of figures that the README quotes.
const (
	peakMemoryLabel = "Peak resident memory, "
	restartLabel    = "Serving again after kill -9"
	pauseLabel      = "Pause in writes after "
	killedLeader    = "kill -9 of the leader"
)

func count(n int) string { return bench.FormatCount(float64(n)) }

func (p *probe) repeat(ctx context.Context, total int, commands ...string) error {
	return p.Repeat(ctx, total, bench.Params{Size: entrySize}, commands...)
}

func (p *probe) reportMemory(label, name string) error {
	bytes, err := p.memory(name)
	if err == nil {
		p.report(label, formatBytes(bytes))
	}
	return err
}

func (p *probe) backlog(ctx context.Context) error {
	if err := p.fillAndCrash(ctx, p.scaled(20_000_000)); err != nil {
		return err
	}
	if err := p.retry(ctx, "SAVE"); err != nil { // a peer refuses while it is saving in the background
		return err
	}
	bytes, err := p.bytesAtRest(ctx)
	if err == nil {
		p.report("Disk at rest, without the log (peers: the RDB file)", formatBytes(bytes))
	}
	return err
}

func (p *probe) largeBacklog(ctx context.Context) error {
	return p.fillAndCrash(ctx, p.scaled(200_000_000))
}

// fillAndCrash kills the server straight after the last reply, when it has the most log to replay.
func (p *probe) fillAndCrash(ctx context.Context, entries int) error {
	if err := p.repeat(ctx, entries, xadd); err != nil {
		return err
	}
	if err := p.reportMemory(peakMemoryLabel+count(entries)+" entries", peakResident); err != nil {
		return err
	}
	if p.mode == off {
		return nil
	}
	p.kill()
	began := time.Now()
	if err := p.start(ctx); err != nil {
		return err
	}
	if _, err := p.Do(ctx, "XRANGE", p.Key("stream"), "-", "+", "COUNT", "1"); err != nil {
		return err
	}
	p.report(restartLabel, bench.FormatDuration(time.Since(began)))
	if p.mode == everysec { // such a peer may have confirmed entries that it had not yet written
		return nil
	}
	return p.CheckLength(ctx, "stream", int64(entries))
}

func (p *probe) dataDir() string { return filepath.Join(p.dir, "millrace-data") }
func (p *probe) logDir() string  { return filepath.Join(p.dataDir(), "log") }

func (p *probe) storedBytes() (int64, error) {
	if p.isPeer() {
		return diskUse(filepath.Join(p.dir, "dump.rdb"), "")
	}
	return diskUse(p.dataDir(), p.logDir())
}

// bytesAtRest waits for work in the background to stop changing what is stored.
func (p *probe) bytesAtRest(ctx context.Context) (int64, error) {
	for last := int64(-1); ctx.Err() == nil; time.Sleep(time.Second) {
		bytes, err := p.storedBytes()
		if err != nil || bytes == last {
			return bytes, err
		}
		last = bytes
	}
	return 0, ctx.Err()
}

// trimming mixes the entries of a capped stream with those of one that keeps everything, so that
// space can't be had back by dropping whole files.
func (p *probe) trimming(ctx context.Context) error {
	const window, keptOneIn = 100_000, 100
	rotation := append(slices.Repeat([]string{fmt.Sprintf("XADD @capped MAXLEN ~ %d * {entry}", window)}, keptOneIn-1), xadd)
	rotations := p.scaled((10 << 30) / entrySize / (keptOneIn - 1))

	var (
		peaks     [4]int64 // in each quarter of the run
		logPeak   int64
		sampleErr error
	)
	sample := func(_ string, done float64) {
		stored, err := p.storedBytes()
		log, logErr := diskUse(p.logDir(), "")
		quarter := min(int(done*float64(len(peaks))), len(peaks)-1)
		peaks[quarter], logPeak = max(peaks[quarter], stored), max(logPeak, log)
		sampleErr = errors.Join(sampleErr, err, logErr)
	}
	p.Progress = sample
	err := p.repeat(ctx, rotations*keptOneIn, rotation...)
	sample("", 1)
	if err := errors.Join(err, sampleErr); err != nil {
		return err
	}
	capped := rotations * (keptOneIn - 1)
	p.report("Written through MAXLEN ~ "+count(window), formatBytes(int64(capped)*entrySize))
	for i, peak := range peaks {
		if peak > 0 { // a short run may have no sample in a quarter
			p.report(fmt.Sprintf("Peak disk without the log, quarter %d of the run", i+1), formatBytes(peak))
		}
	}
	p.report("Peak disk of the log", formatBytes(logPeak))
	p.report("Live data at the end, uncompressed", formatBytes(int64(rotations+min(capped, window))*entrySize))
	return p.CheckLength(ctx, "stream", int64(rotations))
}

func (p *probe) smallStreams(ctx context.Context) error {
	const entriesEach = 10
	streams := p.scaled(100_000)
	// Entries arrive in turns, as they would for many users or devices.
	params := bench.Params{Size: entrySize, Items: streams}
	if err := p.Repeat(ctx, streams*entriesEach, params, "XADD @stream:{each} * {entry}"); err != nil {
		return err
	}
	label := fmt.Sprintf("%s streams of %d entries", count(streams), entriesEach)
	return errors.Join(
		p.reportMemory("Resident memory, "+label, resident),
		p.reportMemory("Peak resident memory", peakResident),
		p.CheckLength(ctx, "stream:00000000", entriesEach),
	)
}

func (p *probe) pending(ctx context.Context) error {
	reads := p.scaled(5_000_000 / pageSize)
	entries := reads * pageSize
	if err := errors.Join(p.repeat(ctx, entries, xadd), p.repeat(ctx, 1, "XGROUP CREATE @stream workers 0")); err != nil {
		return err
	}
	rssBefore, usedBefore, beforeErr := p.footprint(ctx)
	if err := p.deliver(ctx, reads); err != nil {
		return err
	}
	rss, used, afterErr := p.footprint(ctx)
	summary, err := p.Do(ctx, "XPENDING", p.Key("stream"), "workers")
	if err := errors.Join(beforeErr, afterErr, err); err != nil {
		return err
	}
	if len(summary.Elements) == 0 || summary.Elements[0].Text != strconv.Itoa(entries) {
		return fmt.Errorf("%d entries were delivered, but XPENDING says %v", entries, summary.Elements)
	}
	each := func(bytes int64) string { return fmt.Sprintf("%.1f B", float64(bytes)/float64(entries)) }
	p.report("Resident memory for each of "+count(entries)+" pending entries", each(rss-rssBefore))
	p.report("The same by the server's own count (used_memory)", each(used-usedBefore))
	return nil
}

// deliver makes pages of entries pending. It has few reads under way at a time, so that the
// memory of buffered replies is not taken for that of pending entries.
func (p *probe) deliver(ctx context.Context, pages int) error {
	return p.Repeat(ctx, pages, bench.Params{Count: pageSize, Pipeline: 4}, "XREADGROUP GROUP workers worker COUNT {count} STREAMS @stream >")
}

// footprint returns a server's memory in bytes, as the kernel and as the server count it.
func (p *probe) footprint(ctx context.Context) (rss, used int64, err error) {
	rss, rssErr := p.memory(resident)
	used, usedErr := p.info(ctx, "memory", "used_memory")
	return rss, used, errors.Join(rssErr, usedErr)
}

// pauses times XADD at a steady rate, on a server that holds a long stream.
func (p *probe) pauses(ctx context.Context) error {
	size := bench.Params{Items: p.scaled(5_000_000), Duration: max(time.Duration(p.scale*float64(30*time.Second)), time.Second)}
	writer, reader := workload("xadd-paced").With(size), workload("xrange").With(size)
	if err := p.Prepare(ctx, reader); err != nil {
		return err
	}
	// Millrace needs no prompting: the writer's own entries set off checkpoints.
	if err := p.timeBeside(ctx, writer, "during checkpoints (peers: AOF rewrites)", p.keepRewriting); err != nil {
		return err
	}
	return p.timeBeside(ctx, writer, "beside a reader of history", p.loadWith(reader))
}

func (p *probe) loadWith(w bench.Workload) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := p.Measure(ctx, w)
		return err
	}
}

// inBackground runs work until stop, which returns its error unless stopping caused that.
func inBackground(ctx context.Context, work func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	return func() error {
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
}

// timeBeside reports w's latency while disturb runs.
func (p *probe) timeBeside(ctx context.Context, w bench.Workload, label string, disturb func(context.Context) error) error {
	if err := p.awaitChildren(ctx); err != nil {
		return err
	}
	stop := inBackground(ctx, disturb)
	result, err := p.Measure(ctx, w)
	err = errors.Join(err, stop())
	if err == nil {
		p.report(fmt.Sprintf("XADD p99.9 at %s/s %s", count(w.Rate), label), bench.FormatDuration(result.Latency.P999))
		p.report("Longest XADD "+label, bench.FormatDuration(result.Latency.Max))
	}
	return err
}

// keepRewriting has a peer start a rewrite whenever the last has ended, until ctx is cancelled.
func (p *probe) keepRewriting(ctx context.Context) error {
	for p.isPeer() {
		if err := errors.Join(p.retry(ctx, "BGREWRITEAOF"), p.awaitChildren(ctx)); err != nil {
			return err
		}
	}
	return nil
}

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
