package wal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A DamageError reports that something which had been synced is gone or changed.
type DamageError struct {
	Path    string
	Offset  int
	Problem string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("log file %s is damaged at offset %d: %s", e.Path, e.Offset, e.Problem)
}

// openError describes a failure to open a file that ought to exist.
func openError(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return &DamageError{Path: path, Problem: "the file is missing"}
	}
	return fmt.Errorf("opening %s: %w", path, err)
}

func (d folder) unreadableFrame(at location) error {
	return &DamageError{Path: d.path(at.segment()), Offset: at.offset(), Problem: "a frame that was synced is unreadable"}
}

// Verify checks every frame of the log in dir, changing nothing. It accepts and
// refuses exactly what Open does, but for creating no log where there is none.
// After an error, the Reader is of no use.
func Verify(fsys vfs.FS, dir string) (*Reader, error) {
	d := folder{fsys, dir}
	m, err := d.readManifest()
	if err != nil {
		return nil, err
	}
	return d.scan(m)
}

// Salvage reads as much of a log as follows the entry at index without a gap,
// changing nothing. It needs neither the manifest nor the segments before that
// entry. The Reader is empty if nothing follows it. Verify names the damage.
func Salvage(fsys vfs.FS, dir string, index uint64) (*Reader, error) {
	d := folder{fsys, dir}
	m, err := d.readManifest()
	if err != nil {
		m.segments, err = d.listSegments()
		if err != nil {
			return nil, err
		}
	}
	for i, number := range slices.Backward(m.segments) {
		c := frameCursor{folder: d}
		first, err := c.read(locationAt(number, firstFrameOffset))
		if errors.Join(err, c.close()) == nil && first.after.Index <= index {
			r, _ := d.scan(manifest{segments: m.segments[i:]}) // damage only ends the prefix
			return r, nil
		}
	}
	return newReader(d), nil
}

// A scanner follows the chain of frames as far as it holds, and then searches
// the rest for proof that it once went further.
type scanner struct {
	*Reader
	next location // where the successor of the last frame begins, if a header says so
}

// scan returns the frames up to the first break even when it returns an error.
func (d folder) scan(m manifest) (*Reader, error) {
	sc := scanner{Reader: newReader(d)}
	sc.knownSynced = m.synced
	var first error
	for i, number := range m.segments {
		s, err := d.readSegment(number)
		if err == nil {
			err = sc.scanSegment(s, i == 0)
		}
		first = cmp.Or(first, err)
		sc.newestListed = number
	}
	if first == nil && sc.knownSynced > sc.end {
		first = d.unreadableFrame(sc.breakPoint(m.segments))
	}
	return sc.Reader, first
}

func (sc *scanner) scanSegment(s *segmentReader, oldest bool) error {
	offset := firstFrameOffset
	for {
		h, ok := s.headerAt(offset)
		if !ok && offset%blockBytes != 0 { // a sync closes the block
			h, ok = s.headerAt(roundUpToBlock(offset))
		}
		// The oldest frame's predecessor has been dropped.
		if !ok || (h.previous != sc.end && (!oldest || offset != firstFrameOffset)) {
			break
		}
		f, ok := s.frameAt(h.at.offset())
		if !ok {
			sc.next = h.at
			break
		}
		sc.add(f, h.at, h.frameBytes())
		offset = sc.end.offset()
	}
	sc.knownSynced = max(sc.knownSynced, s.furthestSync(offset))
	if err := s.close(); err != nil {
		return err
	}
	if s.fileBytes < s.size {
		return &DamageError{Path: s.path, Offset: s.fileBytes, Problem: fmt.Sprintf("the file was cut short of its %d bytes", s.size)}
	}
	return nil
}

// breakPoint says where the first frame that could not be read must be.
func (sc *scanner) breakPoint(segments []uint32) location {
	if sc.next > sc.end {
		return sc.next
	}
	i, found := slices.BinarySearch(segments, sc.end.segment())
	if found {
		i++
	}
	if i == len(segments) || sc.knownSynced.segment() == sc.end.segment() {
		return sc.end
	}
	// Its header is lost, so it either followed in the same segment or began the
	// next. If the next one begins with a header, it was the former.
	if s, err := sc.readSegment(segments[i]); err == nil {
		_, intact := s.headerAt(firstFrameOffset)
		if s.close() == nil && intact && found {
			return sc.end
		}
	}
	return locationAt(segments[i], firstFrameOffset)
}
