// Package store keeps checkpoints in Pebble: records, blocks, and metadata that
// names the last log entry in them.
//
// A batch is applied whole, together with its metadata, so after a crash the
// store is exactly as some batch left it: the last one flushed, or a later one.
// Pebble's own log is off. The caller's log covers what is not yet flushed.
//
// Pieces of blocks are compressed once. They and the larger values are written once into
// blob files. Compactions move only their keys, until much of a blob file is dead.
//
// After a failed sync the store changes no file again.
//
// The workaround files hold what depends on Pebble's bugs and internals. The tests
// in workaround_test.go fail when Pebble no longer behaves as they assume.
package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Options say where a store is.
type Options struct {
	FS     vfs.FS
	Dir    string
	Logger *slog.Logger
	// Alert, if set, is called from any goroutine when Err or Stalled has news.
	Alert func()
}

// A Store is the checkpoints of one state machine. One goroutine at a time may
// call Apply and Flush. Every other method but Close is safe beside them.
type Store struct {
	fs     vfs.FS
	dir    string
	db     *pebble.DB
	cache  *cache
	health *health
	blobs  *openBlobs

	reclaimer *reclaimer    // nil if the store is read-only
	compacted chan struct{} // gets a token when a compaction ends

	stats atomic.Pointer[Stats]

	lent        []byte // the buffer of the last batch, which Pebble reads until it is flushed
	spare       atomic.Pointer[[]byte]
	lastChanges atomic.Int64 // to blocks, in the last batch: a guess at the next
	readers     atomic.Int32 // open iterators

	snapshotsMu sync.Mutex
	snapshots   map[*Snapshot]struct{}
	releasing   sync.WaitGroup // snapshots being closed
}

// Create makes an empty store, with no metadata, that is ready for writing.
func Create(opts Options) (*Store, error) {
	return openStore(opts, func(o *pebble.Options) { o.ErrorIfExists = true })
}

// Open opens a store for reading, and changes no file.
func Open(opts Options) (*Store, error) {
	s, err := openStore(opts, readOnly)
	if err != nil {
		return nil, err
	}
	for _, file := range s.listedFiles() {
		if err := s.checkSize(file); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func existing(o *pebble.Options) { o.ErrorIfNotExists = true }

func readOnly(o *pebble.Options) {
	o.ErrorIfNotExists, o.ReadOnly, o.DisableTableStats = true, true, true
}

// BeginWriting follows Open, with nothing else under way. It removes every file
// that the MANIFEST does not list, and Pebble takes a damaged MANIFEST for a
// shorter one. So first see that the metadata is as recent as it must be.
// After an error the store can only be closed.
//
// After a failed sync, the end of the MANIFEST may be in the page cache only. Pebble
// writes a new one here, so from then on the metadata is on disk.
func (s *Store) BeginWriting() error {
	before, err := s.Metadata()
	if err := errors.Join(err, s.Close()); err != nil {
		return err
	}
	if err := s.open(existing); err != nil {
		return err
	}
	// The kernel may have dropped such pages since Open read them.
	after, err := s.Metadata()
	if err == nil && !bytes.Equal(after, before) {
		return fmt.Errorf("the last checkpoint in %s never reached the disk: start again to recover from the log", s.dir)
	}
	return err
}

func openStore(opts Options, setMode func(*pebble.Options)) (*Store, error) {
	s := &Store{
		fs: opts.FS, dir: opts.Dir, health: newHealth(opts), blobs: &openBlobs{files: map[uint32]*blobFile{}},
		compacted: make(chan struct{}, 1), snapshots: map[*Snapshot]struct{}{},
	}
	if err := s.open(setMode); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Store) open(setMode func(*pebble.Options)) (err error) {
	opts := s.pebbleOptions()
	setMode(opts)
	s.cache = newCache()
	opts.Cache = s.cache.Cache
	defer opts.Cache.Unref() // the database takes a reference of its own
	s.db, err = pebble.Open(s.dir, opts)
	if err != nil {
		return cmp.Or(s.health.err(), s.explainOpen(err))
	}
	if err := s.health.err(); err != nil {
		return errors.Join(err, s.Close())
	}
	s.measure()
	if !opts.ReadOnly {
		s.health.waitsForSpace.Store(true)
		s.reclaimer = startReclaimer(s)
	}
	return nil
}

// Manifest returns the path of the file that lists the store's other files.
func (s *Store) Manifest() string {
	if found, err := pebble.Peek(s.dir, s.fs); err == nil && found.ManifestFilename != "" {
		return found.ManifestFilename
	}
	return s.fs.PathJoin(s.dir, "marker.manifest.*")
}

// Metadata returns what the last Apply was given, or nil if there was none.
func (s *Store) Metadata() (metadata []byte, err error) {
	err = s.scan(s.db, prefixSpan(metadataPrefix, metadataPrefix), func(_, value []byte) error {
		metadata = bytes.Clone(value)
		return nil
	})
	return metadata, err
}

// Flush returns once every batch applied is on disk, and compactions are not
// far behind. On a full disk it waits for room: see Stalled and StopWaiting.
// Any error is final.
func (s *Store) Flush() error {
	s.health.stallCause.Store(nil)
	defer s.health.stallCause.Store(nil)
	flushed, err := s.db.AsyncFlush()
	if err != nil {
		return err
	}
	if err := s.await(flushed); err != nil {
		return err
	}
	s.cache.makeRoomFor(0)
	s.recycleBuffer()
	for isTooDeep(s.measure().Levels[0]) && !s.health.damaged.Load() {
		if err := s.await(s.compacted); err != nil {
			return err
		}
	}
	return s.health.err()
}

// isTooDeep reports whether compactions are far behind. Sublevels alone do not say so: a
// queue's files each overlap only the next, and Pebble sees no need to compact those.
func isTooDeep(level0 pebble.LevelMetrics) bool {
	return level0.Sublevels > maxSublevels && level0.FillFactor > 2*maxSublevels/compactionSublevels
}

func (s *Store) await(event <-chan struct{}) error {
	select {
	case <-event:
	case <-s.health.broken.Done():
	}
	return s.health.err()
}

// Stalled returns what is holding up the Flush under way, if anything is.
func (s *Store) Stalled() error {
	if stallCause := s.health.stallCause.Load(); stallCause != nil {
		return *stallCause
	}
	return nil
}

// StopWaiting makes a full disk a failure from now on.
func (s *Store) StopWaiting() { s.health.waitsForSpace.Store(false) }

// ResumeWaiting undoes StopWaiting.
func (s *Store) ResumeWaiting() { s.health.waitsForSpace.Store(true) }

// Err returns the failure, if any, after which the store cannot be written.
func (s *Store) Err() error { return s.health.err() }

// Stats describe a store's use of the disk.
type Stats struct {
	DiskBytes int64 // all files, those about to be removed included
	Files     int64
}

// Stats returns figures about a second old, without waiting.
func (s *Store) Stats() Stats { return *s.stats.Load() }

// measure renews Stats. Pebble may wait for the disk before it answers.
func (s *Store) measure() *pebble.Metrics {
	m := s.db.Metrics()
	tables := m.Total()
	s.stats.Store(&Stats{
		DiskBytes: tables.TablesSize + int64(m.Table.ObsoleteSize+m.Table.ZombieSize+
			m.BlobFiles.LiveSize+m.BlobFiles.ObsoleteSize+m.BlobFiles.ZombieSize),
		Files: tables.TablesCount + int64(m.BlobFiles.LiveCount),
	})
	return m
}

// Close releases the store and its open snapshots. It does not flush. No read
// may be under way.
func (s *Store) Close() error {
	if s.db == nil {
		return nil
	}
	defer func() { s.db = nil }()
	s.StopWaiting()
	if s.reclaimer != nil {
		s.reclaimer.stop()
	}
	for snapshot := range s.snapshots {
		_ = snapshot.Close() // it cannot fail
	}
	s.releasing.Wait()
	if s.health.err() != nil {
		return s.db.Close()
	}
	return errors.Join(s.db.Close(), s.health.err()) // closing writes too
}
