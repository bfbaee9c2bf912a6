// Package consensus drives etcd's raft over the write-ahead log. A lone server
// is a group of one voter, so it writes and recovers as a group does.
//
// Its invariants:
//   - An entry is applied exactly once: by its proposer before Propose, or else
//     through Options.Apply once it has committed. Recovery is the latter.
//   - A commit costs one write and one sync. A change of the commit index alone
//     costs neither: it rides with the next entry, and an election finds it anew.
//   - An error from Drive is final. The process must end, and recover from disk.
package consensus

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/internal/wal"
)

const (
	// loneID is the ID of a server that starts without a membership.
	loneID = 1

	electionTicks  = 10
	heartbeatTicks = 1
	maxInflight    = 64
	// maxBatchBytes bounds the entries in one message or one step of a replay.
	maxBatchBytes = 1 << 20
)

// Options describe a Node.
type Options struct {
	FS           vfs.FS
	Dir          string // the log's own folder
	SegmentBytes int    // zero means wal.DefaultSegmentBytes
	Logger       *slog.Logger

	// Checkpoint is where the state machine stands. Without members (a new
	// server or a backup) there need be no log, and the node is a lone voter.
	Checkpoint Position
	// Apply is given the data of each committed entry that this node did not
	// propose since Open, in order. An error is final.
	Apply func(data []byte) error
}

// A Node is one member of a Raft group. It is not safe for concurrent use.
type Node struct {
	raft    *raft.RawNode
	storage *storage
	log     *wal.Log
	apply   func(data []byte) error

	leaderTerm uint64 // the term that this node leads, whose entries it has applied itself
	proposed   uint64 // the index of the last entry, stored or not
	applied    wal.EntryID
	lazySync   bool
	failure    error
}

// Open recovers the log, applies what follows the checkpoint, and returns as
// the leader, with every entry committed.
func Open(opts Options) (*Node, error) {
	log, err := wal.Open(wal.Options{FS: opts.FS, Dir: opts.Dir, SegmentBytes: opts.SegmentBytes})
	if err != nil {
		return nil, err
	}
	n := &Node{log: log, apply: opts.Apply, applied: opts.Checkpoint.id()}
	if err := n.start(opts); err != nil {
		_ = log.Close() // it can only repeat err
		return nil, err
	}
	return n, nil
}

func (n *Node) start(opts Options) (err error) {
	members := opts.Checkpoint.Members
	if len(members.Voters) == 0 {
		members = Membership{Voters: []uint64{loneID}}
	}
	if size := len(members.Voters) + len(members.Learners) + len(members.Outgoing); size > 1 {
		return fmt.Errorf("the checkpoint belongs to a group of %d servers, and this one runs alone", size)
	}
	if n.storage, err = openStorage(n.log, opts.Dir, opts.Checkpoint, members); err != nil {
		return err
	}
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        members.Voters[0],
		Storage:                   n.storage,
		Applied:                   opts.Checkpoint.Index,
		Logger:                    newRaftLogger(opts.Logger),
		ElectionTick:              electionTicks,
		HeartbeatTick:             heartbeatTicks,
		MaxSizePerMsg:             maxBatchBytes,
		MaxInflightMsgs:           maxInflight,
		PreVote:                   true,
		CheckQuorum:               true,
		StepDownOnRemoval:         true,
		DisableProposalForwarding: true,
	})
	if err != nil {
		return err
	}
	// Raft reads unapplied entries before it campaigns, so apply them first.
	if err := n.Drive(); err != nil {
		return err
	}
	// A lone voter has no rival to wait for.
	if err := n.raft.Campaign(); err != nil {
		return err
	}
	return n.Drive()
}

// Propose adds data, which the caller has applied, to the log and returns its
// index. Nothing is written before Drive. The caller may reuse data once the
// entry has committed. After an error the entry is not in the log.
func (n *Node) Propose(data []byte) (index uint64, err error) {
	if n.failure != nil {
		return 0, n.failure
	}
	if len(data) > wal.MaxEntryBytes {
		return 0, fmt.Errorf("a commit of %d bytes exceeds the limit of %d", len(data), wal.MaxEntryBytes)
	}
	// Raft copies what it is given, and needs it only to send it to peers. With
	// none, the data goes straight from the caller's buffer to the log.
	if err := n.raft.Propose(nil); err != nil {
		return 0, err
	}
	n.storage.withheld = append(n.storage.withheld, data)
	n.proposed++
	return n.proposed, nil
}

// Drive does all that raft has ready: it stores and syncs what was proposed,
// and commits what it can. With one voter that is everything.
func (n *Node) Drive() (err error) {
	// Raft's only answer to a failed read is to panic.
	defer func() {
		if n.storage.readFailure != nil {
			_ = recover()
			n.failure = n.storage.readFailure
		}
		err = n.failure
	}()
	for n.failure == nil && n.raft.HasReady() {
		n.failure = n.handle(n.raft.Ready())
	}
	return n.failure
}

func (n *Node) handle(ready raft.Ready) error {
	if ready.SoftState != nil {
		n.leaderTerm = 0
		if ready.RaftState == raft.StateLeader {
			n.leaderTerm = n.raft.BasicStatus().GetTerm()
			n.proposed = ready.Entries[len(ready.Entries)-1].GetIndex()
		}
	}
	if err := n.storage.save(ready, !n.lazySync); err != nil {
		return err
	}
	for _, e := range ready.CommittedEntries {
		if e.GetTerm() != n.leaderTerm {
			if err := applyEntry(fromRaft(e), n.apply); err != nil {
				return err
			}
		}
		n.applied = wal.EntryID{Index: e.GetIndex(), Term: e.GetTerm()}
	}
	n.storage.release(n.applied.Index)
	n.raft.Advance(ready)
	return nil
}

func applyEntry(e wal.Entry, apply func(data []byte) error) error {
	var err error
	switch {
	case raftpb.EntryType(e.Type) != raftpb.EntryNormal:
		err = errors.New("it changes the membership, and this server runs alone")
	case len(e.Data) > 0: // a new leader's first entry is empty
		err = apply(e.Data)
	}
	if err != nil {
		return fmt.Errorf("applying log entry %d: %w", e.Index, err)
	}
	return nil
}

// Committed returns the index of the last committed entry.
func (n *Node) Committed() uint64 { return n.applied.Index }

// Position returns the committed position, to be stored with a checkpoint of
// the state at that index.
func (n *Node) Position() Position {
	m := n.storage.members
	m.Voters, m.Learners = slices.Clone(m.Voters), slices.Clone(m.Learners)
	return Position{Index: n.applied.Index, Term: n.applied.Term, Members: m}
}

// Compact drops the log up to index, for which a checkpoint must be on disk.
// It does not wait for the disk.
func (n *Node) Compact(index uint64) { n.log.Drop(min(index, n.applied.Index)) }

// SetLazySync chooses whether entries commit as soon as the operating system
// has them. The caller then bounds the loss with StartSync.
func (n *Node) SetLazySync(lazy bool) { n.lazySync = lazy }

// Sync returns once every committed entry is on disk.
func (n *Node) Sync() error { return n.log.Sync() }

// StartSync is Sync in the background. Err reports its failure.
func (n *Node) StartSync() { n.log.StartSync() }

// Unsynced reports whether a power cut could lose a committed entry.
func (n *Node) Unsynced() bool { return n.log.Unsynced() }

// SyncPoint returns a function that reports whether every entry committed before
// this call is on disk.
func (n *Node) SyncPoint() (reached func() bool) { return n.log.SyncPoint() }

// Err returns the log's first failure, in the background too. It is final.
func (n *Node) Err() error { return n.log.Err() }

// LogBytes counts the disk space that the log has used, from what Open found
// on. It only grows: the difference of two readings is the log between them.
func (n *Node) LogBytes() int64 { return n.log.Written() }

// Close syncs and closes the log.
func (n *Node) Close() error { return n.log.Close() }
