package command

import (
	"crypto/sha256"
	"crypto/subtle"

	"github.com/millrace/millrace/internal/resp"
)

func (e *Engine) needsPassword() bool { return e.config.RequirePass != "" }

func auth(c *Call) error {
	user, password := []byte("default"), c.Args[len(c.Args)-1]
	switch {
	case len(c.Args) > 3:
		return errSyntax
	case len(c.Args) == 3:
		user = c.Args[1]
	case !c.engine.needsPassword():
		return resp.Error("ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	}
	if err := c.session.signIn(user, password); err != nil {
		return err
	}
	c.Out.OK()
	return nil
}

func (s *Session) signIn(user, password []byte) error {
	got, want := sha256.Sum256(password), sha256.Sum256([]byte(s.engine.config.RequirePass))
	if string(user) != "default" || (s.engine.needsPassword() && subtle.ConstantTimeCompare(got[:], want[:]) != 1) {
		return resp.Error("WRONGPASS invalid username-password pair or user is disabled.")
	}
	s.authenticated = true
	return nil
}
