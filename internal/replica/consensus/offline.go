package consensus

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/storage/wal"
)

// Verify checks the whole log in dir and applies what follows the checkpoint, as
// Open would, but changes no file. It returns the last entry's index and term.
func Verify(fsys vfs.FS, dir string, checkpoint Metadata, apply func(data []byte) error) (Metadata, error) {
	reached := Metadata{Index: checkpoint.Index, Term: checkpoint.Term}
	if _, err := fsys.Stat(dir); errors.Is(err, fs.ErrNotExist) && len(checkpoint.Members) == 0 {
		return reached, nil // a backup has no log
	}
	log, err := wal.Verify(fsys, dir)
	if err != nil {
		return reached, err
	}
	if _, err := continuesFrom(log, dir, checkpoint); err != nil {
		return reached, err
	}
	return replay(log, reached, apply)
}

// Salvage applies the entries that follow the checkpoint up to the first that is
// damaged, and changes no file. It returns the last entry's index and term.
// Damage to the log is no error here: Verify names it.
func Salvage(fsys vfs.FS, dir string, checkpoint Metadata, apply func(data []byte) error) (Metadata, error) {
	reached := Metadata{Index: checkpoint.Index, Term: checkpoint.Term}
	log, err := wal.Salvage(fsys, dir, checkpoint.Index)
	if err != nil {
		return reached, err
	}
	if term, held := log.Term(checkpoint.Index); !held || term != checkpoint.Term {
		return reached, nil
	}
	return replay(log, reached, apply)
}

func replay(log *wal.Reader, at Metadata, apply func(data []byte) error) (Metadata, error) {
	for last := log.Last().Index; at.Index < last; {
		entries, err := log.Entries(at.Index+1, last+1, maxBatchBytes)
		if err != nil {
			return at, err
		}
		for _, e := range entries {
			if err := applyEntry(e, apply); err != nil {
				return at, fmt.Errorf("applying log entry %d: %w", e.Index, err)
			}
			at.Index, at.Term = e.Index, e.Term
		}
	}
	return at, nil
}
