package forward

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/redis/acl"
)

// Check opens a tunnel as a client's first request would, and closes it unused.
// It calls done from another goroutine.
func (f *Forwarder) Check(ctx context.Context, done func(error)) {
	if !f.sockets.Take() {
		done(errNoDescriptor)
		return
	}
	dialer, leader := f.loop.Dialer(), f.leader()
	f.loop.Go(func() {
		defer f.sockets.Release()
		socket, err := introduceOnce(ctx, dialer, leader, []string{Command, "readyz:0", "readyz:0", profile{user: acl.DefaultUser}.String()})
		switch {
		case err == nil:
			_ = socket.Close() // No request was sent.
		case errors.Is(err, errUserGone): // The default user is disabled, which is the last thing that the leader checks.
			err = nil
		default:
			err = fmt.Errorf("cannot forward to the leader: %w", err)
		}
		done(err)
	})
}
