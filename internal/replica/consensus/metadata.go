package consensus

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/storage/wal"
)

// LoneID is the ID of a server that has never joined another.
const LoneID = 1

// Metadata names the last log entry in a checkpoint. The zero value is the start.
type Metadata struct {
	Index, Term uint64
	// Membership is the cluster as of Index. A backup leaves it empty.
	Membership
}

// A Membership is a cluster and its servers. It is never changed in place.
type Membership struct {
	Cluster string // empty until a lone server gains a peer
	Members []Member
}

// A Member is one server. Its ID is never used again once its data is gone.
type Member struct {
	ID      uint64
	Address string
	Learner bool // it does not vote
	Replica bool // nor is it to be promoted by itself
}

func lone() Membership { return Membership{Members: []Member{{ID: LoneID}}} }

// Find returns the member with an ID.
func (m Membership) Find(id uint64) (Member, bool) {
	if i := slices.IndexFunc(m.Members, func(each Member) bool { return each.ID == id }); i >= 0 {
		return m.Members[i], true
	}
	return Member{}, false
}

// With returns m with member added, or in place of the one with its ID.
func (m Membership) With(member Member) Membership {
	m.Members = slices.Clone(m.Members)
	if i := slices.IndexFunc(m.Members, func(each Member) bool { return each.ID == member.ID }); i >= 0 {
		m.Members[i] = member
	} else {
		m.Members = append(m.Members, member)
	}
	return m
}

// Without returns m less the member with an ID.
func (m Membership) Without(id uint64) Membership {
	m.Members = slices.DeleteFunc(slices.Clone(m.Members), func(each Member) bool { return each.ID == id })
	return m
}

func (m Membership) confState() *raftpb.ConfState {
	state := &raftpb.ConfState{AutoLeave: new(false)}
	for _, member := range m.Members {
		if member.Learner {
			state.Learners = append(state.Learners, member.ID)
		} else {
			state.Voters = append(state.Voters, member.ID)
		}
	}
	return state
}

// Write appends m's stored form.
func (m Membership) Write(w *codec.Writer) {
	w.Text(m.Cluster).Size(len(m.Members))
	for _, member := range m.Members {
		w.Uint(member.ID).Text(member.Address).Bool(member.Learner).Bool(member.Replica)
	}
}

// ReadMembership undoes Write.
func ReadMembership(r *codec.Reader) Membership {
	m := Membership{Cluster: r.Text()}
	for range r.Count() {
		m.Members = append(m.Members, Member{ID: r.Uint(), Address: r.Text(), Learner: r.Bool(), Replica: r.Bool()})
	}
	return m
}

func (p Metadata) id() wal.EntryID { return wal.EntryID{Index: p.Index, Term: p.Term} }

// Encode returns the form in which a checkpoint stores p.
func (p Metadata) Encode() []byte {
	var w codec.Writer
	p.Write(w.Uint(p.Index).Uint(p.Term))
	return w.Buf
}

// DecodeMetadata undoes Encode.
func DecodeMetadata(b []byte) (Metadata, error) {
	r := codec.NewReader(b)
	p := Metadata{Index: r.Uint(), Term: r.Uint(), Membership: ReadMembership(r)}
	if err := r.End(); err != nil {
		return Metadata{}, fmt.Errorf("the checkpoint's log position: %w", err)
	}
	return p, nil
}
