package users

import (
	"crypto/subtle"
	"slices"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/replica"
)

// memberAccess is how other members get in, and how strangers are kept out of a server
// that has yet to join.
type memberAccess struct {
	key  string    // the cluster's; empty if it is not known
	user *acl.User // whom that signs in. No ACL command can see or change it
	lent string    // the hash of the password that Guard has set
}

// Key returns the secret with which the members of the cluster sign in to each other, or "".
func (r *Registry) Key() string { return r.members.key }

// SetKey replaces that secret.
func (r *Registry) SetKey(key string) { r.members.key = key }

func (m *memberAccess) accepts(name, key string) bool {
	return name == replica.MemberUser && m.key != "" && subtle.ConstantTimeCompare([]byte(key), []byte(m.key)) == 1
}

// IsMember reports whether a client has signed in with the key.
func (r *Registry) IsMember(in SignIn) bool { return in.User == r.members.user }

// Exists reports whether a user that was signed in has not been deleted since.
func (r *Registry) Exists(user *acl.User) bool {
	return user == r.members.user || r.byName[user.Name] == user
}

// Guard lends the default user the password that this server gives to its peers, while
// the server is joining and has none of its own. Otherwise anyone on this host could
// read that password from the settings.
func (r *Registry) Guard(joining bool) (review Review) {
	lent, user := &r.members.lent, r.fallback
	var hash string
	if password := r.config.Replication.MasterAuth; password != "" && joining {
		hash = acl.HashPassword(password)
	}
	hasLent := *lent != "" && slices.Equal(user.Hashes, []string{*lent})
	switch {
	case hash == "" && hasLent:
		r.adopt(user.WithPasswords())
	case hash != "" && (user.NoPass || hasLent && hash != *lent):
		r.adopt(user.WithPasswords(hash))
		review = ReviewSignIns
	case !hasLent:
		hash = "" // It has a password of its own.
	}
	*lent = hash
	return review
}
