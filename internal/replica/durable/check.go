package durable

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/storage/store"
)

// A Report is the outcome of Check or Salvage.
type Report struct {
	Keys       int
	LogEntries int // replayed after the checkpoint
	Share      keyspace.Share
	HasPeers   bool  // set by Check
	AsOf       int64 // set by Check, as in keyspace.AsOf
	// Problems are what is damaged, for Check, and what was lost, for Salvage.
	Problems []error
}

// add adds err, or each error that it joins, unless that is nil or known.
func (r *Report) add(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			r.add(each)
		}
	} else if err != nil && (len(r.Problems) == 0 || r.Problems[len(r.Problems)-1].Error() != err.Error()) {
		r.Problems = append(r.Problems, err)
	}
}

// Progress is told how much of a stage is done. The units are the stage's own.
type Progress func(stage string, done, total int64)

// lockExisting locks a folder for a tool. A damaged format file is no error.
func lockExisting(fsys vfs.FS, dir string) (*folder, error) {
	names, err := fsys.List(dir)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(names, func(name string) bool { return name == formatName || name == storeName }) {
		return nil, fmt.Errorf("%s is not a Millrace data folder", dir)
	}
	folder, err := lockFolder(fsys, dir)
	if err != nil {
		return nil, err
	}
	if _, err := folder.readFormat(); errors.Is(err, errNewerFormat) {
		return nil, errors.Join(err, folder.unlock())
	}
	return folder, nil
}

// Check verifies every checksum and invariant of a data folder that no server
// is using, and changes none of its data. An error means that it could not look.
func Check(fsys vfs.FS, dir string, progress Progress) (report Report, _ error) {
	folder, err := lockExisting(fsys, dir)
	if err != nil {
		return report, err
	}
	_, formatErr := folder.readFormat()
	report.add(formatErr)
	stored, err := store.Inspect(folder.offlineStoreOptions())
	if err != nil {
		report.add(err)
		return report, folder.unlock()
	}
	report.add(errors.Join(stored.VerifyFiles(func(done, total int64) { progress("files", done, total) })...))
	report.add(report.checkData(folder, stored, progress))
	return report, errors.Join(stored.Close(), folder.unlock())
}

// checkData recovers as a server would, and then reads every stream entry and cold value.
func (r *Report) checkData(folder *folder, stored *store.Store, progress Progress) error {
	metadata, err := storedMetadata(stored)
	if err != nil {
		return err
	}
	counting := &countingStore{Store: stored}
	k := newKeyspace(counting, config.Default())
	replay := func(effects []byte) error {
		r.LogEntries++
		return k.Apply(effects)
	}
	loadErr := k.Load(context.Background())
	if loadErr != nil {
		replay = ignoreEffects // the log's checksums can still be checked
	}
	_, err = consensus.Verify(folder.fs, folder.path(logName), metadata, replay)
	if err != nil {
		err = fmt.Errorf("recover from %s: %w", stored.Manifest(), err)
	}
	if loadErr != nil || err != nil {
		return errors.Join(loadErr, err)
	}
	r.add(folder.settleSplits(k))
	_, err = folder.applyRestored(k)
	r.add(err)
	identity, err := folder.readIdentity()
	r.add(err)
	r.AsOf = k.AsOf()
	r.Keys, r.Share, r.HasPeers = k.Keys(), k.Share(), max(len(metadata.Members), len(identity.Members)) > 1
	counting.read = blockProgress(k, progress)
	return k.Verify()
}

// blockProgress returns what to call for each of k's blocks as it is read.
func blockProgress(k *keyspace.Keyspace, progress Progress) (read func()) {
	var done, total int64
	for range k.BlockKeys() {
		total++
	}
	return func() {
		done++
		progress("entries", done, total)
	}
}

// A countingStore tells of each block that is read from it.
type countingStore struct {
	checkpoint.Store
	read func()
}

func (s *countingStore) ReadBlock(key checkpoint.BlockKey) ([]byte, error) {
	if s.read != nil {
		s.read()
	}
	return s.Store.ReadBlock(key)
}
