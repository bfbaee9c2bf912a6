package wal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/storage/files"
)

const (
	// firstSegmentBytes keeps a start quick and an idle server small. Each
	// segment is twice the one before, up to the full size.
	firstSegmentBytes = 256 << 10
	// maxSpares is how many full segments' worth of dropped ones are kept for reuse.
	// Removing a file can hold up the syncs of others.
	maxSpares = 4
)

// An allocator does the file system work that must not hold up commits: it keeps
// one segment ready, recycles dropped ones and maintains the manifest.
type allocator struct {
	folder
	fullSize int
	worker   *worker
	failure  *failure
	ready    chan *openSegment // nil stands for a failure

	// The rest belongs to the worker.
	manifest   manifest
	spares     []uint32
	spareBytes int64
	lastNumber uint32
	nextSize   int
}

// startAllocator takes charge of the files of a recovered log.
func startAllocator(r *Reader, segmentBytes int, f *failure) (*allocator, error) {
	numbers, err := r.listSegments()
	if err != nil {
		return nil, err
	}
	k := &allocator{folder: r.folder, failure: f, ready: make(chan *openSegment, 1)}
	k.fullSize = max(roundUpToBlock(cmp.Or(segmentBytes, DefaultSegmentBytes)), 2*blockBytes)
	k.nextSize = min(firstSegmentBytes, k.fullSize)
	k.manifest.synced = r.end
	for _, s := range r.segments {
		k.manifest.segments = append(k.manifest.segments, s.number)
	}
	var unused []uint32
	for _, number := range numbers {
		k.lastNumber = number
		if !slices.Contains(k.manifest.segments, number) {
			unused = append(unused, number)
		}
	}
	// The sync of a segment that was never listed may have failed, and then the
	// file may be shorter on disk than it looks.
	if err := k.retire(unused, r.newestListed); err != nil {
		return nil, err
	}
	k.worker = startWorker(f)
	return k, nil
}

// change runs job in the background, unless the log has failed.
func (k *allocator) change(synced location, job func() error) {
	k.worker.do(func() error {
		if err := k.failure.get(); err != nil {
			return err
		}
		k.manifest.synced = synced
		return job()
	})
}

// prepare gets a segment ready for the next call of take.
func (k *allocator) prepare(synced location) {
	var next *openSegment
	k.change(synced, func() (err error) {
		next, err = k.addSegment()
		return err
	})
	k.worker.do(func() error { k.ready <- next; return nil })
}

// take returns the prepared segment, waiting for it if need be.
func (k *allocator) take() (*openSegment, error) {
	if s := <-k.ready; s != nil {
		return s, nil
	}
	return nil, k.failure.get()
}

func (k *allocator) addSegment() (*openSegment, error) {
	k.lastNumber++
	s := &openSegment{path: k.path(k.lastNumber)}
	written, err := k.reuseSpare(s.path)
	if err == nil {
		s.file, err = k.fs.OpenReadWrite(s.path, writeCategory)
	}
	if err != nil {
		return nil, fmt.Errorf("creating %s: %w", s.path, err)
	}
	s.number, s.size = k.lastNumber, max(k.nextSize, written)
	k.nextSize = min(2*k.nextSize, k.fullSize)

	// The file's name must be on disk before a manifest that lists it can be.
	if err = s.format(written); err == nil {
		err = files.SyncDir(k.fs, k.dir)
	}
	if err == nil {
		k.manifest.segments = append(k.manifest.segments, s.number)
		err = k.writeManifest(k.manifest)
	}
	if err != nil {
		return nil, errors.Join(err, s.file.Close())
	}
	return s, nil
}

// reuseSpare moves a spare, if there is one, to path. It returns how many bytes
// there have been written before.
func (k *allocator) reuseSpare(path string) (int, error) {
	if len(k.spares) == 0 {
		return 0, nil
	}
	newest := len(k.spares) - 1 // and so the largest, which needs the fewest zeros
	spare := k.path(k.spares[newest])
	k.spares = k.spares[:newest]
	info, err := k.fs.Stat(spare)
	if err != nil {
		return 0, err
	}
	k.spareBytes -= info.Size()
	return int(info.Size()) &^ (blockBytes - 1), k.fs.Rename(spare, path)
}

// retireBefore takes the segments older than first out of the log.
func (k *allocator) retireBefore(first uint32, synced location) {
	k.change(synced, func() error {
		listed := k.manifest.segments
		n := slices.Index(listed, first)
		k.manifest.segments = listed[n:]
		return k.retire(listed[:n], first)
	})
}

// retire writes the manifest, which no longer lists these segments, and then
// keeps them as spares or removes them. It keeps none after lastReusable.
func (k *allocator) retire(segments []uint32, lastReusable uint32) error {
	if len(segments) == 0 {
		return nil
	}
	if err := k.writeManifest(k.manifest); err != nil {
		return err
	}
	for _, number := range segments {
		path := k.path(number)
		info, err := k.fs.Stat(path)
		switch {
		case err != nil:
		case number <= lastReusable && info.Size() <= int64(k.fullSize) && k.spareBytes+info.Size() <= maxSpares*int64(k.fullSize):
			k.spares, k.spareBytes = append(k.spares, number), k.spareBytes+info.Size()
		default:
			err = k.fs.Remove(path)
		}
		if err != nil {
			return fmt.Errorf("retiring %s: %w", path, err)
		}
	}
	return nil
}

// recordSynced notes in the manifest how far the log is on disk.
func (k *allocator) recordSynced(synced location) {
	k.change(synced, func() error { return k.writeManifest(k.manifest) })
}

// stop finishes the work in hand and closes the segment that was not taken.
func (k *allocator) stop() error {
	k.worker.stop()
	close(k.ready)
	if s := <-k.ready; s != nil {
		return s.file.Close()
	}
	return nil
}
