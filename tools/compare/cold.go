//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/millrace/millrace/internal/tool/bench"
)

const (
	coldSuite = "cold"
	// blockBytes is about what Millrace fetches for one entry: a block, compressed.
	blockBytes = 32 << 10
)

// A readPattern is a way to read history, and the nearest way to read a plain file.
type readPattern struct {
	label     string
	workload  string
	readers   int
	fileBytes int // in each read of the file
	random    bool
}

// A readFigures is the outcome of one round of a pattern.
type readFigures struct{ perSecond, diskBytesPerSecond float64 }

// compareCold has no peers, because they keep everything in memory.
func (c *comparison) compareCold(ctx context.Context) error {
	alone, err := c.chooseContenders(ctx, []string{millrace})
	if err != nil {
		return err
	}
	return c.withProbe(ctx, alone[0], func(p *probe) error { return p.coldReads(ctx, c.out) })
}

// coldReads reads a stream that is in no cache of the server's or the kernel's, and then a file as
// large. Rounds are short, so that little of what they read is read twice.
func (p *probe) coldReads(ctx context.Context, out io.Writer) error {
	size := bench.Params{Items: p.scaled(20_000_000), Pipeline: 1, Duration: time.Duration(p.scale * float64(500*time.Millisecond))}
	if err := errors.Join(p.Prepare(ctx, workload("point-reads").With(size)), p.retry(ctx, "SAVE")); err != nil {
		return err
	}
	stored, err := p.bytesAtRest(ctx)
	if err != nil {
		return err
	}
	file := plainFile{filepath.Join(p.dir, "plain"), stored}
	if err := file.create(); err != nil {
		return err
	}
	t := newTable(out, 1, fmt.Sprintf("Reading %s entries, %s on disk", count(size.Items), formatBytes(stored)),
		"Entries a second", "From disk", "Plain file: each read", "Reads a second", "From disk")
	for _, pattern := range []readPattern{
		{"In order: XRANGE with COUNT 1000", "xrange", 1, 1 << 20, false},
		{"At random: XRANGE of one entry, 1 reader", "point-reads", 1, blockBytes, true},
		{"At random: XRANGE of one entry, 16 readers", "point-reads", 16, blockBytes, true},
	} {
		size.Clients = pattern.readers
		if err := p.compareReads(ctx, t, pattern, size, file); err != nil {
			return err
		}
	}
	return nil
}

func (p *probe) compareReads(ctx context.Context, t table, pattern readPattern, size bench.Params, file plainFile) error {
	var ours, disks []readFigures
	for range p.rounds {
		served, err := p.readCold(ctx, workload(pattern.workload).With(size))
		plain, plainErr := file.readCold(pattern, size.Duration)
		if err := errors.Join(err, plainErr); err != nil {
			return err
		}
		ours, disks = append(ours, served), append(disks, plain)
	}
	t.row(slices.Concat([]string{pattern.label}, readCells(ours), []string{count(pattern.fileBytes>>10) + " KiB"}, readCells(disks))...)
	return nil
}

func readCells(rounds []readFigures) []string {
	var rates, bytes []float64
	for _, round := range rounds {
		rates, bytes = append(rates, round.perSecond), append(bytes, round.diskBytesPerSecond)
	}
	return []string{bench.FormatCount(middle(rates)), formatBytes(int64(middle(bytes))) + "/s"}
}

// readCold restarts the server, which empties its own caches.
func (p *probe) readCold(ctx context.Context, w bench.Workload) (readFigures, error) {
	p.kill()
	if err := p.start(ctx); err != nil {
		return readFigures{}, err
	}
	return timeColdReads(p.pid, p.dataDir(), func() (float64, float64, error) {
		result, err := p.Measure(ctx, w)
		if result.Operations > int64(w.Items) {
			err = errors.New("the stream was read more than once, so not all from disk")
		}
		return float64(result.Operations), result.Seconds, err
	})
}

// timeColdReads evicts the files under path, and has the kernel count what a process then fetches from disk.
func timeColdReads(pid int, path string, read func() (reads, seconds float64, err error)) (readFigures, error) {
	evictErr := evict(path)
	before, beforeErr := procNumber(pid, "io", "read_bytes")
	reads, seconds, err := read()
	after, afterErr := procNumber(pid, "io", "read_bytes")
	return readFigures{reads / seconds, float64(after-before) / seconds}, errors.Join(evictErr, beforeErr, err, afterErr)
}

// evict drops the files under path, and no others, from the page cache.
func evict(path string) error {
	return filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		f, err := os.Open(name)
		if errors.Is(err, fs.ErrNotExist) { // the server has just removed it
			return nil
		} else if err != nil {
			return err
		}
		// Pages that are not yet written would stay.
		return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
	})
}

// A plainFile shows what the disk gives to a program that only reads.
type plainFile struct {
	path  string
	bytes int64
}

func (f plainFile) create() error {
	out, err := os.Create(f.path)
	if err != nil {
		return err
	}
	_, err = io.CopyN(out, rand.Reader, f.bytes)
	return errors.Join(err, out.Close())
}

func (f plainFile) readCold(pattern readPattern, duration time.Duration) (readFigures, error) {
	in, err := os.Open(f.path)
	if err != nil {
		return readFigures{}, err
	}
	defer in.Close()
	return timeColdReads(os.Getpid(), f.path, func() (float64, float64, error) {
		var readers errgroup.Group
		var reads atomic.Int64
		began := time.Now()
		for range pattern.readers {
			readers.Go(func() error {
				n, err := f.readUntil(in, pattern, began.Add(duration))
				reads.Add(n)
				return err
			})
		}
		err := readers.Wait()
		return float64(reads.Load()), time.Since(began).Seconds(), err
	})
}

// readUntil stops early once it has read as much as the file holds.
func (f plainFile) readUntil(in io.ReaderAt, pattern readPattern, end time.Time) (reads int64, err error) {
	buffer := make([]byte, pattern.fileBytes)
	for pieces := f.bytes / int64(len(buffer)); reads < pieces && err == nil && time.Now().Before(end); reads++ {
		piece := reads
		if pattern.random {
			piece = mathrand.Int64N(pieces)
		}
		_, err = in.ReadAt(buffer, piece*int64(len(buffer)))
	}
	return reads, err
}
