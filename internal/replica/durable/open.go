package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/storage/store"
	"github.com/millrace/millrace/internal/storage/wal"
)

// The log's segments follow the checkpoint size down to these sizes.
const (
	smallestSegmentBytes  = 64 << 10
	ephemeralSegmentBytes = 1 << 20
)

// Options describe a State.
type Options struct {
	FS  vfs.FS
	Dir string // the data folder, created if absent
	// Config is read on the owner's goroutine only, so changes take effect.
	Config *config.Config
	Logger *slog.Logger // nil discards
	// Now gives commits their times. If it is nil, the system's clock does.
	Now func() time.Time
	// Wake may be called from any goroutine. It must have Maintain called soon.
	Wake func()
	// Quiesce, if set, returns once no other goroutine reads the store, which is
	// about to be replaced.
	Quiesce func()
	// MaxEntryBytes is the most that one Commit takes. Zero means all that the log allows.
	MaxEntryBytes int
	// OthersBytes is as for LeaveToOthers, until that is called.
	OthersBytes int64
}

// Open locks the data folder and recovers everything that was committed in it.
// If any of that is damaged it returns an error that names the file.
func Open(opts Options) (*State, error) {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.Wake == nil {
		opts.Wake = func() {}
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Quiesce == nil {
		opts.Quiesce = func() {}
	}
	folder, err := makeFolder(opts.FS, opts.Dir)
	if err != nil {
		return nil, err
	}
	s := &State{folder: folder, config: opts.Config, logger: opts.Logger, now: opts.Now, wake: opts.Wake, quiesce: opts.Quiesce, neededAfter: math.MaxUint64}
	s.maxEntryBytes, s.othersBytes = cmp.Or(opts.MaxEntryBytes, wal.MaxEntryBytes-keyspace.MaxStampBytes), opts.OthersBytes
	if err := s.start(); err != nil {
		_ = s.release() // it can only repeat err
		return nil, err
	}
	return s, nil
}

func (s *State) start() error {
	unused, err := s.folder.unused()
	if err != nil {
		return err
	}
	if err := s.folder.fs.RemoveAll(s.folder.path(transitName)); err != nil {
		return err
	}
	if unused {
		err = s.create()
	} else {
		err = s.recover()
	}
	if err != nil {
		return err
	}
	s.allowOverlap()
	s.lastSave = time.Now()
	s.measureDisk()
	return nil
}

// allowOverlap ends an opening, whose steps count on each commit being done when it returns.
func (s *State) allowOverlap() { s.node.Log().AllowOverlap(s.wake) }

func (s *State) create() (err error) {
	if shards, err := Shards(s.folder.fs, s.folder.dir); err != nil || len(shards) > 0 {
		return cmp.Or(err, fmt.Errorf("%s has shards, but not the rest of their node's data: restore that, or empty the folder", s.folder.dir))
	}
	if err := s.folder.beginCreating(); err != nil {
		return err
	}
	s.store, err = store.Create(s.folder.storeOptions(s.logger, s.wake))
	if err != nil {
		return err
	}
	if err := s.load(consensus.Metadata{}); err != nil {
		return err
	}
	if err := s.upgradeAlone(); err != nil {
		return err
	}
	if err := s.saveNow(); err != nil {
		return err
	}
	if s.identity.ID != 0 {
		if err := s.folder.writeIdentity(s.identity); err != nil {
			return err
		}
	}
	return s.folder.finishCreating()
}

func (s *State) recover() (err error) {
	format, err := s.folder.readFormat()
	if err != nil {
		return err
	}
	s.identity, err = s.folder.readIdentity()
	if err != nil {
		return err
	}
	s.splitEpoch, err = s.folder.readSplitEpoch()
	if err != nil {
		return err
	}
	if err := s.openStore(); err != nil {
		return err
	}
	metadata, err := storedMetadata(s.store)
	if err != nil {
		return err
	}
	if metadata.Cluster != "" && metadata.Cluster != s.identity.Cluster {
		return fmt.Errorf("%s is missing, or is not this server's: the data belongs to cluster %s", s.folder.path(identityName), metadata.Cluster)
	}
	if s.identity.Founder && metadata.Index == 0 {
		metadata.Index, metadata.Term = firstEntry.Index, firstEntry.Term
	}
	if err := s.load(metadata); err != nil {
		return fmt.Errorf("recover from %s: %w", s.store.Manifest(), err)
	}
	// The log continues from the checkpoint, so the store may now remove unlisted files.
	if err := s.store.BeginWriting(); err != nil {
		return err
	}
	s.measureDisk() // That decides how much log is kept.
	// Earlier builds must not open what this one is about to write.
	if format != FormatVersion {
		if err := s.folder.replaceFile(formatName, formatLine()); err != nil {
			return err
		}
	}
	for s.canSplit() || s.node.Lagging() { // Replay stops at a split.
		if err := s.drive(); err != nil {
			return err
		}
	}
	if err := s.upgradeAlone(); err != nil {
		return err
	}
	if s.identity.detaching || len(metadata.Members) == 0 && !s.identity.Founder {
		if err := s.leaveChain(); err != nil {
			return err
		}
	}
	// A peer with an empty log must get a snapshot, which tells it the members.
	s.node.Compact(min(1, metadata.Index))
	s.kept = []watermark{{index: metadata.Index, logBytes: s.node.Log().Written()}}
	s.trimLog()
	if s.identity.detaching {
		return s.finishDetaching()
	}
	return s.takeOverCopy(len(metadata.Members) > 0)
}

// load builds the keyspace from the store's checkpoint, and the log after it.
func (s *State) load(metadata consensus.Metadata) (err error) {
	s.keyspace, s.replaced = s.newKeyspace(), true
	if err := s.keyspace.Load(context.Background()); err != nil {
		return err
	}
	opts := consensus.Options{
		FS:           s.folder.fs,
		Dir:          s.folder.path(logName),
		SegmentBytes: segmentBytes(s.config),
		Logger:       s.logger,
		Checkpoint:   metadata,
		Detach:       s.identity.detaching,
		Apply:        func(effects []byte) error { return s.keyspace.Apply(effects) },
		Pauses:       s.Splitting,
		Install:      s.install,
	}
	if !opts.Detach {
		opts.ID = s.identity.ID
	}
	if s.identity.Founder {
		opts.Founders = s.identity.Membership
	}
	node, err := consensus.Open(opts)
	if err != nil {
		return err
	}
	s.node = node
	s.cut.index, s.flushed.index, s.flushedMembers = metadata.Index, metadata.Index, metadata.Membership
	return nil
}

func segmentBytes(cfg *config.Config) int {
	largest := wal.DefaultSegmentBytes
	if cfg.Ephemeral {
		largest = ephemeralSegmentBytes
	}
	size := smallestSegmentBytes
	for size < min(largest, cfg.CheckpointSize/2) {
		size *= 2
	}
	return size
}

func newKeyspace(stored checkpoint.Store, cfg *config.Config) *keyspace.Keyspace {
	// Packing fewer keys would save less than the cache or the collector's garbage takes.
	packFrom := min(cfg.CacheSize/256, 128<<10)
	return keyspace.New(stored, keyspace.Options{CacheBytes: cfg.CacheSize, BlockBytes: cfg.BlockSize, Limits: memoryLimits(cfg), PackFrom: packFrom})
}

func memoryLimits(cfg *config.Config) keyspace.Limits {
	return keyspace.Limits{Memory: cfg.DataLimit(), Values: cfg.ValueCacheSize}
}

// storedMetadata reads the metadata of the last checkpoint. Its absence is damage.
func storedMetadata(s *store.Store) (consensus.Metadata, error) {
	encoded, err := s.Metadata()
	if err != nil {
		return consensus.Metadata{}, err
	}
	metadata, err := consensus.DecodeMetadata(encoded)
	if len(encoded) == 0 {
		err = errors.New("it lists no complete checkpoint")
	}
	if err != nil {
		return metadata, &store.DamageError{Path: s.Manifest(), Cause: err}
	}
	return metadata, nil
}

// upgradeAlone turns the newest effects on, if no other member has to apply them.
func (s *State) upgradeAlone() error {
	if !s.node.Alone() || !s.node.Serving() {
		return nil
	}
	s.keyspace.Upgrade()
	return s.Commit()
}
