package wal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/storage/files"
)

const (
	manifestName  = "SEGMENTS"
	manifestMagic = "MRLOGMF1"
)

// A manifest says which segments make up the log. Other segment files are spares.
//
//	magic:8 synced:varint count:varint number:varint... checksum:4
type manifest struct {
	synced   location // the log is on disk at least this far
	segments []uint32
}

func (d folder) manifestPath() string { return d.fs.PathJoin(d.dir, manifestName) }

// ensureManifest creates an empty log unless there is any trace of one. The
// manifest comes first, so segments without one are always damage.
func ensureManifest(fsys vfs.FS, dir string) error {
	d := folder{fsys, dir}
	if _, err := fsys.Stat(d.manifestPath()); !errors.Is(err, fs.ErrNotExist) {
		return nil // reading it will report any trouble
	}
	if segments, err := d.listSegments(); err != nil || len(segments) > 0 {
		return err
	}
	if err := fsys.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("creating %s: %w", dir, err)
	}
	if err := files.SyncDir(fsys, fsys.PathDir(dir)); err != nil {
		return err
	}
	return d.writeManifest(manifest{})
}

// writeManifest replaces the manifest atomically and durably.
func (d folder) writeManifest(m manifest) error {
	w := codec.Writer{Buf: []byte(manifestMagic)}
	w.Uint(uint64(m.synced)).Size(len(m.segments))
	for _, number := range m.segments {
		w.Uint(uint64(number))
	}
	path := d.manifestPath()
	draft := path + ".new"
	f, err := d.fs.Create(draft, writeCategory)
	if err == nil {
		err = files.WriteAndClose(f, bytes.NewReader(appendChecksum(w.Buf)))
	}
	if err == nil {
		err = d.fs.Rename(draft, path)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return files.SyncDir(d.fs, d.dir)
}

func (d folder) readManifest() (manifest, error) {
	path := d.manifestPath()
	f, err := d.fs.Open(path)
	if err != nil {
		return manifest{}, openError(path, err)
	}
	content, err := io.ReadAll(f)
	if err = errors.Join(err, f.Close()); err != nil {
		return manifest{}, fmt.Errorf("reading %s: %w", path, err)
	}
	record, intact := cutChecksum(content)
	record, known := bytes.CutPrefix(record, []byte(manifestMagic))
	r := codec.NewReader(record)
	m := manifest{synced: location(r.Uint())}
	for range r.Count() {
		m.segments = append(m.segments, uint32(r.Uint()))
	}
	if !intact || !known || r.End() != nil {
		return manifest{}, &DamageError{Path: path, Problem: "the list of segments is unreadable"}
	}
	return m, nil
}
