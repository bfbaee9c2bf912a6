package engine

import (
	"time"

	"github.com/millrace/millrace/internal/config"
)

// overLimit is how a client stands to one class of client-output-buffer-limit.
type overLimit struct {
	soft  bool
	since time.Duration
}

// enforce closes the client if its unsent output, which has just grown from
// before to now, is past the limit.
func (s *Session) enforce(limit config.OutputLimit, over *overLimit, before, now int) {
	e := s.engine
	if !over.soft || before < limit.Soft {
		over.since = e.time.elapsed
	}
	over.soft = limit.Soft > 0 && now >= limit.Soft
	if limit.Hard > 0 && now >= limit.Hard || over.soft && s.secondsSince(over.since) > int64(limit.SoftSeconds) {
		over.soft = false
		e.Log.Warn("closing a client that has passed client-output-buffer-limit", "client", s.conn.Info().Addr, "unsent", now)
		s.dropForOutput()
	}
}

// dropForOutput does not use kill: the caller may be ranging over the lists that it would change.
func (s *Session) dropForOutput() {
	s.engine.Stats.OutputLimitDrops++
	s.quitting = true
	s.conn.Kill()
}

// limitReplies applies the normal class, once added bytes of a reply are written.
func (s *Session) limitReplies(added int) {
	if !s.Subscribed() && !s.monitoring {
		unsent := s.unsentBytes()
		s.enforce(s.engine.Config.ClientOutputBufferLimit.Normal, &s.pushes.overNormal, unsent-added, unsent)
	}
}

// reviewOutput looks again at a client that was over a soft limit, since it may
// get no further output.
func (s *Session) reviewOutput() {
	if s.pushes.overLimit.soft {
		s.limitBacklog(0)
	}
	if s.pushes.overNormal.soft {
		s.limitReplies(0)
	}
}
