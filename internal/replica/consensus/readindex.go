package consensus

import (
	"encoding/binary"

	"go.etcd.io/raft/v3"
)

// A CommitReport says that all that had committed when a member asked its leader is in
// the log up to Index. A majority has confirmed that leader since.
type CommitReport struct {
	Question uint64 // as given to AskCommitted
	Index    uint64
}

// questionMark begins the context of a follower's ReadIndex, which is thus longer than a barrier's.
const (
	questionMark  = '?'
	questionBytes = 1 + 8
)

// AskCommitted has a member that does not lead ask for a CommitReport. The question or
// its answer may be lost.
func (n *Node) AskCommitted(question uint64) {
	if n.leader != raft.None && n.leader != n.id {
		n.raft.ReadIndex(binary.BigEndian.AppendUint64([]byte{questionMark}, question))
	}
}

// TakeCommitReports returns the answers that have come since the last call.
func (n *Node) TakeCommitReports() []CommitReport {
	reports := n.reports
	n.reports = nil
	return reports
}

func (n *Node) noteCommitReports(rounds []raft.ReadState) {
	for _, round := range rounds {
		if len(round.RequestCtx) == questionBytes {
			n.reports = append(n.reports, CommitReport{binary.BigEndian.Uint64(round.RequestCtx[1:]), round.Index})
		}
	}
}
