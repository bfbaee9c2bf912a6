package engine

import (
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
)

// ErrOutOfTouch refuses data to a client whose password may have been revoked.
const ErrOutOfTouch = resp.Error("MASTERDOWN this server has lost touch with its leader, so it cannot confirm the client's credentials")

// refreshLimit bounds the wait of a command that can make do with this member's copy.
const refreshLimit = time.Second

// SetInTouchUntil says up to which Elapsed a member that does not lead may trust its copy of the users.
func (e *Engine) SetInTouchUntil(until time.Duration) { e.role.inTouchUntil = until }

// InTouch reports whether this member can confirm a client's credentials.
func (e *Engine) InTouch() bool {
	return e.role.Role == replica.Leader || e.routing.catalog != nil || e.time.elapsed < e.role.inTouchUntil
}

// MayReadCopy reports whether the client may see this member's own copy of the data.
// Without a password there are no credentials to confirm, so anyone may.
func (s *Session) MayReadCopy() bool {
	e := s.engine
	return e.InTouch() || s.SignIn.User == e.Users.Default() && !e.Users.NeedsPassword()
}

// CatchUp makes the command wait, for at most limit, until this member leads or has all that
// its cluster had committed when the command came. The command must return an error from
// it, and then runs again. The call must not be nested.
func (c *Call) CatchUp(limit time.Duration) (current bool, waiting error) {
	e, s := c.Engine, c.Session
	switch {
	case e.role.Role == replica.Leader && !e.role.HandingOver:
		return true, nil
	case c.Origin == AfterCatchUp:
		return s.caughtUp && e.role.Role != replica.Leader, nil
	}
	s.startWaiting(waitingForHost, c.Command, c.Args)
	awaited := s.waitRef()
	e.host.CatchUp(limit, func(current bool) {
		if !awaited.over() {
			s.caughtUp = current
			s.dispatch(s.wait.saved.args, AfterCatchUp)
		}
	})
	return false, errWaiting
}

// Refresh is CatchUp for a command that reads the settings or the users, and that goes on
// with this member's copy if no leader answers.
func (c *Call) Refresh() (waiting error) {
	if e := c.Engine; e.role.Role == replica.Leader || e.role.Leader == "" || e.routing.catalog != nil || c.Nested() {
		return nil
	}
	_, waiting = c.CatchUp(refreshLimit)
	return waiting
}
