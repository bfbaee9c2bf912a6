package command

import (
	"time"

	"github.com/millrace/millrace/internal/system/clock"
)

// A rateMeter turns a running count into a recent rate.
type rateMeter struct {
	sampledAt time.Duration
	count     int64
	perSecond int64
}

// sample is called on every turn of the server. A long gap between turns means
// that the server was idle.
func (m *rateMeter) sample(now time.Duration, count int64) {
	const window = 500 * time.Millisecond
	since := now - m.sampledAt
	if since < window {
		return
	}
	m.perSecond = int64(float64(count-m.count) / since.Seconds())
	if since > 4*window {
		m.perSecond = 0
	}
	m.sampledAt, m.count = now, count
}

// clientTotals sums over the sessions that are open.
type clientTotals struct {
	blocked, withTimeout, watching int
	subscribed                     int
	bufferedBytes                  int
	maxInput, maxOutput            int
	bytesIn, bytesOut              int64
}

func (e *Engine) sumClients() clientTotals {
	var t clientTotals
	for _, s := range e.sessions {
		conn := s.conn.Info()
		t.blocked += countTrue(s.looksBlocked())
		t.withTimeout += countTrue(s.Blocked() && s.wait.blocked.deadline < clock.Never)
		t.subscribed += countTrue(s.subscribed)
		t.watching += countTrue(len(s.transaction.watched) > 0)
		t.bufferedBytes += s.bufferedBytes(conn)
		t.maxInput, t.maxOutput = max(t.maxInput, conn.InputBytes), max(t.maxOutput, conn.OutputBytes)
		t.bytesIn, t.bytesOut = t.bytesIn+conn.BytesIn, t.bytesOut+conn.BytesOut
	}
	return t
}

// keepTraffic adds a closing session's traffic to the engine's.
func (e *Engine) keepTraffic(s *Session) {
	if e.sessions[s.id] == s { // a killed session is closed twice
		conn := s.conn.Info()
		e.stats.bytesIn += conn.BytesIn
		e.stats.bytesOut += conn.BytesOut
	}
}

func (e *Engine) resetStats() {
	open := e.sumClients()
	e.stats = engineStats{errorCodes: map[string]int64{}, bytesIn: -open.bytesIn, bytesOut: -open.bytesOut}
	e.keyspace.Stats.Reset()
	for _, command := range e.table.all {
		command.stats = commandStats{}
	}
}
