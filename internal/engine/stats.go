package engine

import (
	"strings"
	"time"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/system/clock"
	"github.com/millrace/millrace/internal/system/latency"
)

// maxErrorCodes bounds Stats.ErrorCodes, since scripts can invent codes.
const maxErrorCodes = 128

// Stats are an engine's running totals, which CONFIG RESETSTAT zeroes.
type Stats struct {
	Commands, ErrorReplies          int64
	ErrorCodes                      map[string]int64
	Connections, RefusedConnections int64
	Denials                         [acl.Reasons]int64
	OutputLimitDrops                int64
	MemoryRefusals                  int64
	CommandRate                     RateMeter
	Latency                         latency.Histogram
	PeakHeap                        int64 // of the readings that INFO has taken

	bytesIn, bytesOut int64 // of the sessions that have closed
	commandsAtExpiry  int64 // Commands, when keys last expired
}

// CommandStats are the running totals of one command.
type CommandStats struct {
	Calls, Rejected, Failed int64
	Elapsed                 time.Duration
}

func (s *Stats) countError(text string) {
	s.ErrorReplies++
	if s.ErrorCodes == nil {
		s.ErrorCodes = map[string]int64{}
	}
	code, _, _ := strings.Cut(text, " ")
	if _, known := s.ErrorCodes[code]; known || len(s.ErrorCodes) < maxErrorCodes {
		s.ErrorCodes[code]++
	}
}

// A RateMeter turns a running count into a recent rate.
type RateMeter struct {
	PerSecond int64
	sampledAt time.Duration
	count     int64
}

// sample is called on every turn of the server. A long gap between turns means
// that the server was idle.
func (m *RateMeter) sample(now time.Duration, count int64) {
	const window = 500 * time.Millisecond
	since := now - m.sampledAt
	if since < window {
		return
	}
	m.PerSecond = int64(float64(count-m.count) / since.Seconds())
	if since > 4*window {
		m.PerSecond = 0
	}
	m.sampledAt, m.count = now, count
}

// ClientTotals sums over the sessions that are open. The traffic includes that of closed ones.
type ClientTotals struct {
	Blocked, WithTimeout, Watching, Subscribed int
	WatchedKeys, BlockingKeys                  int
	BufferedBytes, MaxInput, MaxOutput         int
	BytesIn, BytesOut                          int64
}

// SumClients takes time in proportion to the sessions.
func (e *Engine) SumClients() ClientTotals {
	t := ClientTotals{WatchedKeys: len(e.watchers), BlockingKeys: e.waits.queues.inUse, BytesIn: e.Stats.bytesIn, BytesOut: e.Stats.bytesOut}
	for _, s := range e.sessions {
		conn := s.conn.Info()
		t.Blocked += resp.CountTrue(s.looksBlocked())
		t.WithTimeout += resp.CountTrue(s.Blocked() && s.wait.blocked.deadline < clock.Never)
		t.Subscribed += resp.CountTrue(s.Subscribed())
		t.Watching += resp.CountTrue(len(s.transaction.watched) > 0)
		t.BufferedBytes += s.bufferedBytes(conn)
		t.MaxInput, t.MaxOutput = max(t.MaxInput, conn.InputBytes), max(t.MaxOutput, conn.OutputBytes)
		t.BytesIn, t.BytesOut = t.BytesIn+conn.BytesIn, t.BytesOut+conn.BytesOut
	}
	return t
}

// ResetStats zeroes the engine's totals, its keyspace's and its commands'.
func (e *Engine) ResetStats() {
	all := e.SumClients()
	e.Stats = Stats{bytesIn: e.Stats.bytesIn - all.BytesIn, bytesOut: e.Stats.bytesOut - all.BytesOut}
	e.keyspace.Stats.Reset()
	for _, command := range e.Table.All {
		command.Stats = CommandStats{}
	}
}
