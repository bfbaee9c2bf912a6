package consensus

import (
	"fmt"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/internal/codec"
	"github.com/millrace/millrace/internal/wal"
)

// A Position is where a checkpoint stands in the log. The zero value is the start.
type Position struct {
	Index, Term uint64
	// Members is the group as of Index. A backup leaves it empty.
	Members Membership
}

// Membership lists a group's servers by ID.
type Membership struct {
	Voters, Learners []uint64

	// These describe a joint configuration, while the voters are being changed.
	Outgoing, NextLearners []uint64
	AutoLeave              bool
}

func (m *Membership) lists() [4]*[]uint64 {
	return [...]*[]uint64{&m.Voters, &m.Learners, &m.Outgoing, &m.NextLearners}
}

func (m *Membership) confState() *raftpb.ConfState {
	return &raftpb.ConfState{
		Voters:         m.Voters,
		Learners:       m.Learners,
		VotersOutgoing: m.Outgoing,
		LearnersNext:   m.NextLearners,
		AutoLeave:      new(m.AutoLeave),
	}
}

func (p Position) id() wal.EntryID { return wal.EntryID{Index: p.Index, Term: p.Term} }

// Encode returns the form in which a checkpoint stores p.
func (p Position) Encode() []byte {
	var w codec.Writer
	w.Uint(p.Index).Uint(p.Term).Bool(p.Members.AutoLeave)
	for _, list := range p.Members.lists() {
		w.Size(len(*list))
		for _, id := range *list {
			w.Uint(id)
		}
	}
	return w.Buf
}

// DecodePosition undoes Encode.
func DecodePosition(b []byte) (Position, error) {
	r := codec.NewReader(b)
	p := Position{Index: r.Uint(), Term: r.Uint(), Members: Membership{AutoLeave: r.Bool()}}
	for _, list := range p.Members.lists() {
		for range r.Count() {
			*list = append(*list, r.Uint())
		}
	}
	if err := r.End(); err != nil {
		return Position{}, fmt.Errorf("the checkpoint's log position: %w", err)
	}
	return p, nil
}
