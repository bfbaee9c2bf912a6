package users

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/replica"
)

// configurationEntry, in the catalog of a cluster, is a hash of the users that its
// last leader was configured with. Until it exists, each server keeps its own,
// so that a new cluster is never without a password.
const configurationEntry = "configuration"

// clusterUsers is how far a server's users follow its cluster's.
type clusterUsers struct {
	configuration []byte // the hash of this server's, at its start
	// current says that the users are those of the catalog, after that many changes.
	current bool
	changes int64

	imposed bool // as the leader, it has applied its configuration
	warned  bool
	adopted bool   // it has had its cluster's users, or has given it its own
	lent    string // the hash of the password that guardUntilJoined has set
}

// A Review says what a change to the users means for the open sessions.
type Review uint8

// The reviews, each of which includes those before it.
const (
	ReviewNothing Review = iota
	ReviewRights         // users may be gone, or have lost channels
	ReviewSignIns        // sign-ins that are unconfirmed must be tried again
)

// noteConfiguration keeps the hash of the configuration that the server began with.
func (r *Registry) noteConfiguration(named []*acl.User) {
	if r.cluster.configuration != nil {
		return
	}
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q", r.config.RequirePass) // A hash takes everything.
	for _, user := range named {
		_, _ = fmt.Fprintf(hash, "%q%q", user.Name, user.Rules())
	}
	r.cluster.configuration, r.cluster.imposed = hash.Sum(nil), r.leads()
}

// Follow keeps the users of a cluster's members the same. Call it after each commit.
func (r *Registry) Follow() (review Review, err error) {
	c, status := &r.cluster, r.home.Status()
	if status.Role != replica.Leader {
		c.imposed = false
		review, err = r.adoptCatalog()
		return max(review, r.guardUntilJoined(false)), err
	}
	review = r.guardUntilJoined(true)
	if !c.imposed {
		if review, err = r.adoptCatalog(); err != nil {
			return review, err
		}
		c.imposed = true
		// What commands have changed outlives a change of leader, unless that is configured otherwise.
		if !bytes.Equal(r.home.Keyspace().CatalogEntry(configurationEntry), c.configuration) {
			review, err = max(review, ReviewRights), r.configure()
		}
	}
	c.adopted = status.HasPeers
	if c.adopted && err == nil {
		r.setCatalog(configurationEntry, c.configuration)
	}
	return review, err
}

func (r *Registry) adoptCatalog() (Review, error) {
	c, data := &r.cluster, r.home.Keyspace()
	if c.current && c.changes == data.Stats.CatalogChanges || r.home.Status().Unreadable {
		return ReviewNothing, nil
	}
	c.current, c.changes = true, data.Stats.CatalogChanges
	leaders := data.CatalogEntry(configurationEntry)
	if leaders == nil {
		return ReviewNothing, nil
	}
	differs := !bytes.Equal(leaders, c.configuration)
	if differs && !c.warned {
		r.log.Warn("this server's requirepass, user or aclfile differs from its group's; whichever server leads, its configuration wins")
	}
	c.warned, c.adopted, c.lent = differs, true, ""
	return ReviewSignIns, r.load()
}

// Reload has Follow read the catalog again, because the keyspace has been replaced.
func (r *Registry) Reload() { r.cluster.current = false }

// ChangeRequirePass follows CONFIG SET. A follower keeps to its cluster's password.
func (r *Registry) ChangeRequirePass() {
	if !r.leads() && r.home.Keyspace().CatalogEntry(configurationEntry) != nil {
		r.log.Warn("requirepass was set on a server that does not lead, so the password has not changed: set it on the leader")
		return
	}
	r.applyRequirePass(r.fallback)
}

// guardUntilJoined lends the default user the password that this server gives to its
// peers, while it has none and the cluster's is not known. Otherwise anyone on this
// host could read that password from the settings.
func (r *Registry) guardUntilJoined(leads bool) (review Review) {
	c, user := &r.cluster, r.fallback
	var hash string
	if password := r.config.Replication.MasterAuth; password != "" && !c.adopted && !leads {
		hash = acl.HashPassword(password)
	}
	hasLent := c.lent != "" && slices.Equal(user.Hashes, []string{c.lent})
	switch {
	case hash == "" && hasLent:
		r.adopt(user.WithPasswords())
	case hash != "" && (user.NoPass || hasLent && hash != c.lent):
		r.adopt(user.WithPasswords(hash))
		review = ReviewSignIns
	case !hasLent:
		hash = "" // It has a password of its own.
	}
	c.lent = hash
	return review
}
