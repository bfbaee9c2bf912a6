package store

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2"
)

// A DamageError reports a file that is missing or fails its checks.
//
// It has no Unwrap, so that Pebble cannot recognise its own errors inside.
type DamageError struct {
	Path  string
	Cause error
}

func (e *DamageError) Error() string { return fmt.Sprintf("%s is damaged: %v", e.Path, e.Cause) }

func isDamage(err error) bool { return errors.As(err, new(*DamageError)) }

// nameDamage puts the file's name, which Pebble keeps out of sight, in the message.
func nameDamage(err error) error {
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return &DamageError{Path: info.Path, Cause: info.Details}
	}
	if damage := new(DamageError); errors.As(err, &damage) {
		return damage
	}
	return err
}

// explainOpen names the file that kept Pebble from opening.
func (s *Store) explainOpen(err error) error {
	if errors.Is(err, pebble.ErrDBNotPristine) {
		return &DamageError{Path: s.fs.PathJoin(s.dir, "marker.format-version.*"), Cause: fs.ErrNotExist}
	}
	return fmt.Errorf("open %s: %w", s.Manifest(), nameDamage(err))
}

// A listedFile is a table or blob file, as the MANIFEST describes it.
type listedFile struct {
	name  string
	bytes int64
}

func (s *Store) listedFiles() (files []listedFile) {
	version := s.db.DebugCurrentVersion()
	for _, level := range version.Levels {
		for table := range level.All() {
			files = append(files, listedFile{table.TableBacking.DiskFileNum.String() + ".sst", int64(table.TableBacking.Size)})
		}
	}
	for file := range version.BlobFiles.All() {
		files = append(files, listedFile{file.Physical.FileNum.String() + ".blob", int64(file.Physical.Size)})
	}
	return files
}
