package command

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/replica"
)

// configurationEntry, in the catalog of a group, is a hash of the users that its
// last leader was configured with. Until it exists, each server keeps its own,
// so that a new group is never without a password.
const configurationEntry = "configuration"

// sharedUsers is how far a server's users follow its group's.
type sharedUsers struct {
	configuration []byte // this server's, at its start
	// current says that the users are those of the catalog, after that many changes.
	current bool
	changes int64
	imposed bool // as the leader, it has applied its configuration
	warned  bool
	adopted bool   // it has had its group's users, or has given it its own
	lent    string // the hash of the password that guardUntilJoined has set
}

// noteConfiguration keeps the hash of the configuration that the server began with.
func (e *Engine) noteConfiguration(named []*acl.User) {
	shared := &e.users.shared
	if shared.configuration != nil {
		return
	}
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q", e.config.RequirePass) // a hash takes everything
	for _, user := range named {
		_, _ = fmt.Fprintf(hash, "%q%q", user.Name, user.Rules())
	}
	shared.configuration, shared.imposed = hash.Sum(nil), e.standing.Role == replica.Leader
}

// FollowUsers keeps the users of a group's servers the same. Call it after each commit.
func (e *Engine) FollowUsers() error {
	shared := &e.users.shared
	if e.standing.Role != replica.Leader {
		shared.imposed = false
		defer e.guardUntilJoined()
		return e.adoptSharedUsers()
	}
	e.guardUntilJoined()
	if !shared.imposed {
		if err := e.adoptSharedUsers(); err != nil {
			return err
		}
		// What commands have changed outlives a change of leader, unless that is configured otherwise.
		if shared.imposed = true; !bytes.Equal(e.keyspace.CatalogEntry(configurationEntry), shared.configuration) {
			if err := e.ConfigureUsers(); err != nil {
				return err
			}
		}
	}
	if shared.adopted = e.standing.HasPeers; shared.adopted {
		e.setCatalog(configurationEntry, shared.configuration)
	}
	return nil
}

func (e *Engine) adoptSharedUsers() error {
	shared := &e.users.shared
	if shared.current && shared.changes == e.keyspace.Stats.CatalogChanges || e.standing.Unreadable {
		return nil
	}
	shared.current, shared.changes = true, e.keyspace.Stats.CatalogChanges
	leaders := e.keyspace.CatalogEntry(configurationEntry)
	if leaders == nil {
		return nil
	}
	differs := !bytes.Equal(leaders, shared.configuration)
	if differs && !shared.warned {
		e.log.Warn("this server's requirepass, user or aclfile differs from its group's; whichever server leads, its configuration wins")
	}
	shared.warned, shared.adopted, shared.lent = differs, true, ""
	defer e.reviewSignIns()
	return e.LoadUsers()
}

// changeRequirePass follows CONFIG SET. A follower keeps to its group's password.
func (e *Engine) changeRequirePass() {
	if e.standing.Role != replica.Leader && e.keyspace.CatalogEntry(configurationEntry) != nil {
		e.log.Warn("requirepass was set on a server that does not lead, so the password has not changed: set it on the leader")
		return
	}
	e.applyRequirePass(e.users.fallback)
}

// changesUsers reports whether a command is one that only the leader can run for that reason.
func changesUsers(command *Command) bool {
	return command.parent != nil && command.parent.Name == "acl" &&
		(command.Name == "setuser" || command.Name == "deluser" || command.Name == "load")
}
