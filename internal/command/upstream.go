package command

import (
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// isReplica reports whether the data is a read-only copy, of a Millrace or of a Redis.
func (e *Engine) isReplica() bool { return e.standing.Role == replica.Replica || e.upstream != nil }

// SetUpstream makes the data read-only for clients and timers, or with nil ends
// that. The caller keeps upstream current.
func (e *Engine) SetUpstream(upstream *replica.Upstream) {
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
