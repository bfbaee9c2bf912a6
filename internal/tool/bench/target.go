package bench

import (
	"context"

	"github.com/millrace/millrace/internal/tool/remote"
)

// A Target is a server and the way in which a load uses it. Its Timeout also limits the wait for progress.
type Target struct {
	remote.Server
	Wrapping Wrapping
	ReadOnly bool // send READONLY, so that a follower answers reads itself
	WaitAOF  int  // replicas that must have synced each batch of writes
}

// dial connects, and sends the greeting if there is one.
func (t Target) dial(ctx context.Context, greeting []string) (*remote.Conn, error) {
	c, err := t.Dial(ctx)
	if err != nil {
		return nil, err
	}
	if t.ReadOnly {
		_, err = c.Do("READONLY")
	}
	if err == nil && len(greeting) > 0 {
		_, err = c.Do(greeting...)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}
