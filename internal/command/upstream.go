package command

import (
	"errors"

	"github.com/millrace/millrace/internal/keyspace"
)

// A LinkState says how following a Redis goes, in the words of ROLE.
type LinkState string

// The states of the link.
const (
	LinkConnecting LinkState = "connect"
	LinkSyncing    LinkState = "sync"
	LinkUp         LinkState = "connected"
	LinkStopped    LinkState = "none" // until an operator decides
)

// An Upstream is the Redis or Valkey that a lone server follows.
type Upstream struct {
	Address string
	Link    LinkState
	History string // its replication ID
	Offset  int64
	Problem string // why the link is not up
}

// ErrFollowsRedis refuses to make a group of a server that has an Upstream.
var ErrFollowsRedis = errors.New("this server follows Redis, which a group can't: " +
	"finish the migration with REPLICAOF NO ONE, and then add servers")

// isReplica reports whether the data is a read-only copy, of a Millrace or of a Redis.
func (e *Engine) isReplica() bool { return e.standing.Role == Replica || e.upstream != nil }

// SetUpstream makes the data read-only for clients and timers, or with nil ends
// that. The caller keeps upstream current.
func (e *Engine) SetUpstream(upstream *Upstream) {
	e.upstream = upstream
	e.SetStanding(e.standing)
	if upstream == nil {
		e.beginLeading()
	}
}

// Resync is SetKeyspace for data that owes nothing to the data before.
func (e *Engine) Resync(ks *keyspace.Keyspace) {
	e.SetKeyspace(ks)
	e.serveWaiters()
}

// checkUpstream refuses clients' writes to a copy of Redis's data.
func (e *Engine) checkUpstream(flags Flags) error {
	if e.upstream != nil && flags&Write != 0 {
		return errReplica
	}
	return nil
}
