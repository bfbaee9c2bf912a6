package store

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

var _ checkpoint.Store = (*Store)(nil)

// Records implements checkpoint.RecordReader.
func (s *Store) Records(start, end []byte, visit func(key, record []byte) error) error {
	return s.records(s.db, start, end, visit)
}

func (s *Store) records(from pebble.Reader, start, end []byte, visit func(key, record []byte) error) error {
	return s.scan(from, recordSpan(start, end), func(key, record []byte) error {
		return visit(key[1:], record)
	})
}

// ReadBlock implements checkpoint.BlockReader.
func (s *Store) ReadBlock(key checkpoint.BlockKey) ([]byte, error) {
	return s.readBlock(s.db, key, ignorePart)
}

func (s *Store) readBlock(from pebble.Reader, key checkpoint.BlockKey, visitPart partVisitor) ([]byte, error) {
	var block []byte
	err := s.scan(from, piecesSpan(key), func(_, stored []byte) (err error) {
		if block, err = decodePiece(block, stored, visitPart); err != nil {
			return &DamageError{Path: s.dir, Cause: err}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read block %d of volume %d: %w", key.Start, key.Volume, err)
	}
	return block, nil
}

// scan calls visit with each key in the span, and its value.
func (s *Store) scan(from pebble.Reader, keys span, visit func(key, value []byte) error) (err error) {
	s.readers.Add(1)
	defer s.readers.Add(-1)
	iter, err := from.NewIter(&pebble.IterOptions{LowerBound: keys.start, UpperBound: keys.end})
	if err != nil {
		return nameDamage(err)
	}
	for ok := iter.First(); ok && err == nil; ok = err == nil && iter.Next() {
		var value []byte
		if value, err = iter.ValueAndErr(); err == nil {
			err = visit(iter.Key(), value)
		}
	}
	if closeErr := iter.Close(); err == nil {
		err = closeErr
	}
	if failure := s.health.err(); err != nil && failure != nil {
		return failure // the file may be one that was never written
	}
	return nameDamage(err)
}

// A Snapshot is the store at one moment. Until it is closed, nothing that it
// can read gives its disk space back.
type Snapshot struct {
	store *Store
	view  *pebble.Snapshot
}

// Snapshot implements checkpoint.Store.
func (s *Store) Snapshot() checkpoint.Snapshot { return s.Freeze() }

// Records is Store.Records as of the snapshot's moment.
func (s *Snapshot) Records(start, end []byte, visit func(key, record []byte) error) error {
	return s.store.records(s.view, start, end, visit)
}

// Freeze is Snapshot for a reader that needs the records too.
func (s *Store) Freeze() *Snapshot {
	snapshot := &Snapshot{store: s, view: s.db.NewSnapshot()}
	s.snapshotsMu.Lock()
	defer s.snapshotsMu.Unlock()
	s.snapshots[snapshot] = struct{}{}
	return snapshot
}

// ReadBlock implements checkpoint.BlockReader.
func (s *Snapshot) ReadBlock(key checkpoint.BlockKey) ([]byte, error) {
	return s.store.readBlock(s.view, key, ignorePart)
}

// Close releases the snapshot. Closing it again, or after the store, does nothing.
func (s *Snapshot) Close() error {
	s.store.snapshotsMu.Lock()
	defer s.store.snapshotsMu.Unlock()
	if _, open := s.store.snapshots[s]; !open {
		return nil
	}
	delete(s.store.snapshots, s)
	// Pebble looks for a compaction to start, for which it may wait on the disk.
	s.store.releasing.Go(func() { _ = s.view.Close() })
	return nil
}
