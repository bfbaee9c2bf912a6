package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/topology"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// In a sharded cluster, the control shard keeps what all shards share, and each of the others
// has a copy. A command that changes any of it passes to the node's control shard, and from
// there to that shard's leader. Its reply waits until this node has the change.

// controlWait is how long such a command waits for the control shard to have a leader.
const controlWait = 3 * time.Second

// SetCatalog gives the engine a copy of the control shard's catalog.
func (e *Engine) SetCatalog(catalog *keyspace.Keyspace) { e.routing.catalog = catalog }

// Catalog returns the keyspace whose catalog has the scripts and functions. The engine may change it only while Delegates is false.
func (e *Engine) Catalog() *keyspace.Keyspace { return cmp.Or(e.routing.catalog, e.keyspace) }

// Delegates reports whether a change to what the whole cluster shares has to be made elsewhere.
func (e *Engine) Delegates() bool {
	return e.Sharded() && (e.Shard() != topology.Control || e.role.Role != replica.Leader)
}

func (e *Engine) delegates(command *Command) bool {
	return command.Has(ClusterWide) && e.Delegates() || command.Has(NodeWide) && e.Sharded() && e.Shard() != topology.Control
}

// Delegate has the command run one step nearer to the control shard's leader, with a member's
// rights, and returns what the command is to return. If there is no answer, orElse gives the reply.
func (c *Call) Delegate(orElse func(c *Call, cause error) error) error {
	e := c.Engine
	if c.Nested() {
		return resp.Errorf("in a sharded cluster, '%s' is not allowed inside a transaction", c.Command.FullName)
	}
	if e.routing.catalog == nil && e.role.Leader == "" {
		if waiting := c.AwaitNews(controlWait); waiting != nil {
			return waiting
		}
	}
	var reply resp.Reply
	return c.Await(func(done func(error)) {
		e.host.Delegate(resp.Strings(c.Args), func(answer resp.Reply, err error) {
			reply = answer
			done(err)
		})
	}, func(c *Call, err error) error {
		if err != nil {
			return orElse(c, err)
		}
		switch reply.Kind {
		case '+':
			c.Out.Simple(reply.Text)
		case ':':
			n, _ := resp.ParseInt([]byte(reply.Text))
			c.Out.Int64(n)
		default:
			c.Out.BulkString(reply.Text)
		}
		return nil
	})
}

// Undelivered is the usual orElse of Delegate.
func Undelivered(_ *Call, cause error) error {
	if _, refused := errors.AsType[resp.Error](cause); errors.Is(cause, replica.ErrNotSent) {
		return ErrNoLeader
	} else if refused {
		return cause
	}
	return resp.Errorf("the leader did not answer, so the command may or may not have run: %v", cause)
}
