package command

import (
	"slices"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/replica"
)

// Only a group's leader knows its users for certain. Any other server may be
// behind, or yet to join, so a sign-in there is unconfirmed: the session keeps
// its proof, which is tried again whenever the users change and by the leader
// before it runs anything.

// A proof is the hash of the password that a client gave, or one of these.
type proof string

const (
	confirmed     proof = ""
	byNothing     proof = "nopass"
	byCertificate proof = "certificate"
)

func (p proof) opens(user *acl.User) bool {
	return p == confirmed || user.Enabled && (user.NoPass || p == byCertificate || slices.Contains(user.Hashes, string(p)))
}

// admitAs signs the session in.
func (s *Session) admitAs(user *acl.User, by proof) {
	if e := s.engine; e.standing.Role == replica.Leader && e.standing.HasPeers {
		by = confirmed
	}
	s.user, s.authenticated, s.adoptedUser, s.proof = user, true, "", by
}

// ConfirmSignIn notes that the leader has accepted the session's Introduction.
func (s *Session) ConfirmSignIn() { s.proof = confirmed }

// reviewSignIns ends those that the users, as they are now, would have refused.
func (e *Engine) reviewSignIns() {
	for _, s := range e.sessions {
		switch {
		case s.proof.opens(s.user):
		case s.user != e.users.fallback || s.binding() != Free: // NOAUTH would not stop it
			s.dismiss()
		default:
			s.authenticated, s.proof = false, confirmed
		}
	}
}

// guardUntilJoined lends the default user the password that this server gives to its
// peers, while it has none and the group's is not known. Otherwise anyone on this
// host could read that password from the settings.
func (e *Engine) guardUntilJoined() {
	shared, user := &e.users.shared, e.users.fallback
	var hash string
	if password := e.config.Replication.MasterAuth; password != "" && !shared.adopted && e.standing.Role != replica.Leader {
		hash = acl.HashPassword(password)
	}
	hasLent := shared.lent != "" && slices.Equal(user.Hashes, []string{shared.lent})
	switch {
	case hash == "" && hasLent:
		e.adoptUser(user.WithPasswords())
	case hash != "" && (user.NoPass || hasLent && hash != shared.lent):
		e.adoptUser(user.WithPasswords(hash))
		e.reviewSignIns()
	case hasLent:
	default:
		hash = "" // it has a password of its own
	}
	shared.lent = hash
}
