package server

import (
	"cmp"
	"errors"

	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/internal/transfer/migrate"
)

// REPLICAOF names either a Redis or another Millrace. The follower asks which it
// is, and leaves a Millrace to the group.

var errOwnData = errors.New("this server has data of its own, and only an empty one can become a replica")

// followerLoop is the loop as its follower sees it.
type followerLoop struct {
	*loop
}

func (l followerLoop) Post(task func()) { l.post(task) }

func (l followerLoop) JoinGroup(address string, done func(error)) {
	l.group.JoinAsReplica(address, done)
}

// RedisDialer uses TLS if tls-replication says so, or if peers would.
func (l followerLoop) RedisDialer() (dialer peer.Dialer, err error) {
	if dialer = l.dialer(); l.config.Replication.TLS {
		dialer.TLS, err = newPeerTLSConfig(&l.config.TLS)
	}
	return dialer, err
}

// resumeFollowing acts on the replicaof directive, or on what the data says of itself.
func (l *loop) resumeFollowing() error {
	r, followed := &l.config.Replication, migrate.Followed(l.state.Keyspace())
	switch address := cmp.Or(r.ReplicaOf, followed); {
	case address == "" || !l.group.Idle():
	case followed == "" && l.state.Keyspace().Keys() > 0:
		return errors.New("replicaof: " + errOwnData.Error() + ". If it has taken over, remove the directive")
	default:
		r.ReplicaOf = address
		l.follower.Follow(address, nil)
	}
	return nil
}

// JoinAsReplica implements command.Replicator.
func (l *loop) JoinAsReplica(address string, done func(error)) {
	switch {
	case !l.group.Idle():
		l.group.JoinAsReplica(address, done)
	case !l.follower.Following() && l.state.Keyspace().Keys() > 0:
		l.post(func() { done(errOwnData) })
	default:
		l.follower.Follow(address, done)
	}
}

// Follow implements command.Host.
func (l *loop) Follow(address string) error {
	switch {
	case !l.group.Idle():
		return errors.New("this server belongs to a group, or is looking for one")
	case !l.follower.Following() && l.state.Keyspace().Keys() > 0:
		return errOwnData
	}
	l.follower.Follow(address, nil)
	return nil
}

// Detach implements command.Replicator.
func (l *loop) Detach(done func(error)) {
	if l.follower.Following() {
		l.follower.TakeOver()
		l.config.Replication.ReplicaOf = "" // so that CONFIG REWRITE drops it
		l.log.Info("stopped following, and took over with the data that is here")
	}
	l.group.Detach(done)
}

// AddMember implements command.Replicator.
func (l *loop) AddMember(address string, asReplica bool, done func(error)) {
	if l.follower.Following() {
		l.post(func() { done(replica.ErrFollowsRedis) })
		return
	}
	l.group.AddMember(address, asReplica, done)
}
