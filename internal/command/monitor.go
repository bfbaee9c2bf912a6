package command

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
)

// errMonitorKeyspace calls a monitor a replica, as Redis does.
const errMonitorKeyspace = resp.Error("ERR Replica can't interact with the keyspace")

func monitor(c *Call) error {
	if c.nested() {
		return resp.Error("ERR MONITOR isn't allowed for DENY BLOCKING client")
	}
	if s := c.session; !s.monitoring { // Redis does not answer a second MONITOR
		s.monitoring = true
		c.engine.monitors = append(c.engine.monitors, s)
		c.Out.OK()
	}
	return nil
}

func (s *Session) stopMonitoring() {
	if e := s.engine; s.monitoring {
		s.monitoring = false
		// A new slice, since showToMonitors may be ranging over the old one.
		e.monitors = slices.DeleteFunc(slices.Clone(e.monitors), func(other *Session) bool { return other == s })
	}
}

// beforeMonitored shows a script before the commands that it runs. Such commands
// are the ones that have SkipMonitor.
func (e *Engine) beforeMonitored(c *Call) {
	if c.Command.has(SkipMonitor) {
		e.showToMonitors(c, false)
	}
}

// afterMonitored shows any other command, once however often it is run again.
func (e *Engine) afterMonitored(c *Call, err error) {
	again := c.origin == afterFetch || c.origin == afterWakeUp
	if !again && !c.Command.has(SkipMonitor|Admin) {
		e.showToMonitors(c, err == nil && !c.nested())
	}
}

// showToMonitors includes the caller, if it is a monitor, only when its reply is
// complete.
func (e *Engine) showToMonitors(c *Call, replied bool) {
	origin := "lua"
	if c.origin != inScript {
		origin = c.session.monitorName()
	}
	now := e.unixTime()
	line := fmt.Appendf(nil, "+%d.%06d [%d %s]", now/time.Second, (now % time.Second).Microseconds(), c.session.db, origin)
	for i := range c.Args {
		line = appendQuoted(append(line, ' '), e.redactor.shown(c, i))
	}
	line = append(line, "\r\n"...)

	for _, m := range e.monitors {
		if m == e.atomic || m == c.session && !replied {
			continue
		}
		m.push(line)
	}
}

func (s *Session) monitorName() string {
	conn := s.conn.Info()
	if conn.Unix {
		return "unix:" + s.engine.config.UnixSocket
	}
	return conn.Addr
}

// appendQuoted writes any bytes as printable text, in the way that redis-cli reads.
func appendQuoted(dst, arg []byte) []byte {
	const special, escapes = "\\\"\n\r\t\a\b", `\"nrtab`
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for _, b := range arg {
		switch i := strings.IndexByte(special, b); {
		case i >= 0:
			dst = append(dst, '\\', escapes[i])
		case b < ' ' || b > '~':
			dst = append(dst, '\\', 'x', hex[b>>4], hex[b&0xf])
		default:
			dst = append(dst, b)
		}
	}
	return append(dst, '"')
}
