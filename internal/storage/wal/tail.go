package wal

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/millrace/millrace/internal/storage/files"
)

// copyName is the name of a segment's copy until that is complete.
const copyName = "SEGMENT.copy"

// persistTail puts on disk the recovered frames that are not known to be synced, which may
// have been read from the page cache only.
//
// A sync would not do. After one has failed, Linux keeps the pages but marks them
// clean, so the next succeeds without writing them. Nor may they be written again in
// place, where a torn write could harm a confirmed frame. So their segments are copied.
func (r *Reader) persistTail() error {
	if r.knownSynced >= r.end {
		return nil
	}
	tail := manifest{synced: r.end}
	for _, s := range r.segments {
		if s.number < r.knownSynced.segment() {
			continue
		}
		if err := r.replaceWithCopy(r.path(s.number)); err != nil {
			return fmt.Errorf("copying %s: %w", r.path(s.number), err)
		}
		tail.segments = append(tail.segments, s.number)
	}
	if err := files.SyncDir(r.fs, r.dir); err != nil {
		return err
	}
	// The kernel may have dropped such pages since they were first read.
	_, err := r.scan(tail)
	return err
}

func (d folder) replaceWithCopy(path string) error {
	original, err := d.fs.Open(path)
	if err != nil {
		return err
	}
	draft := d.fs.PathJoin(d.dir, copyName)
	file, err := d.fs.Create(draft, writeCategory)
	if err == nil {
		// Hiding the original's other methods makes the bytes pass through this process.
		err = files.WriteAndClose(file, bufio.NewReaderSize(struct{ io.Reader }{original}, readAheadBytes))
	}
	if err := errors.Join(err, original.Close()); err != nil {
		_ = d.fs.Remove(draft) // the next start replaces it, but its space may be needed now
		return err
	}
	return d.fs.Rename(draft, path)
}
