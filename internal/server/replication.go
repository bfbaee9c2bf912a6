package server

import (
	"errors"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/peer"
)

// dialer returns a Dialer with the credentials that are set now.
func (l *loop) dialer() peer.Dialer {
	r := &l.config.Replication
	return peer.Dialer{Network: l.network, User: r.MasterUser, Password: r.MasterAuth}
}

// Group implements command.Replicator.
func (l *loop) Group() command.GroupStatus {
	index, address := l.state.Committed(), l.config.Replication.Advertise
	return command.GroupStatus{
		ID: 1, Address: address, Committed: index, Applied: index,
		Members: []command.Member{{ID: 1, Address: address, Voter: true, Leader: true, Match: index, Reachable: true}},
	}
}

// WriteIndex implements command.Replicator.
func (l *loop) WriteIndex() uint64 { return l.state.Committed() + 1 }

// CopiesOf implements command.Replicator.
func (l *loop) CopiesOf(uint64) int { return 0 }

func (l *loop) alone(done func(error)) {
	l.post(func() { done(errors.New("this server has no peers")) })
}

// Transfer implements command.Replicator.
func (l *loop) Transfer(_ string, done func(error)) { l.alone(done) }

// AddMember implements command.Replicator.
func (l *loop) AddMember(_ string, _ bool, done func(error)) { l.alone(done) }

// RemoveMember implements command.Replicator.
func (l *loop) RemoveMember(_ string, done func(error)) { l.alone(done) }

// PromoteMember implements command.Replicator.
func (l *loop) PromoteMember(_ string, done func(error)) { l.alone(done) }

// JoinAsReplica implements command.Replicator.
func (l *loop) JoinAsReplica(_ string, done func(error)) { l.alone(done) }

// Detach implements command.Replicator.
func (l *loop) Detach(done func(error)) { l.alone(done) }
