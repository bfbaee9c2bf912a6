package engine

import (
	"slices"

	"github.com/millrace/millrace/internal/engine/trace"
)

// Monitor shows the session every command from now on. It reports whether that is new.
func (s *Session) Monitor() bool {
	if s.monitoring {
		return false
	}
	s.monitoring, s.engine.monitors = true, append(s.engine.monitors, s)
	return true
}

func (s *Session) stopMonitoring() {
	if e := s.engine; s.monitoring {
		s.monitoring = false
		// This makes a new slice, since showToMonitors may be ranging over the old one.
		e.monitors = slices.DeleteFunc(slices.Clone(e.monitors), func(other *Session) bool { return other == s })
	}
}

// showToMonitors includes the caller, if it is a monitor, only when its reply is complete.
func (e *Engine) showToMonitors(c *Call, replied bool) {
	client := "lua"
	if c.Origin != InScript {
		conn := c.Session.conn.Info()
		client = conn.Addr
		if conn.Unix {
			client = "unix:" + e.Config.UnixSocket
		}
	}
	line := trace.MonitorLine(e.UnixTime(), c.Session.DB, client, c.Command.FullName, c.Args)
	for _, m := range e.monitors {
		if !m.Busy() && (m != c.Session || replied) {
			m.Push(line)
		}
	}
}
