package command

import (
	"time"

	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/state/stream"
	"github.com/millrace/millrace/internal/system/latency"
)

// Vitals are an engine's figures at one moment. They share no memory with it.
type Vitals struct {
	HostInfo
	Group   replica.View
	Uptime  time.Duration
	DiskLow bool

	Clients, BlockedClients, MaxClients int
	Connections, RefusedConnections     int64
	BytesIn, BytesOut                   int64

	DataBytes, DataLimit int64 // in memory
	Cache                stream.CacheStats
	CacheLimit           int

	Commands       []CommandVitals // those that have been called
	CommandLatency latency.Histogram
}

// CommandVitals are the totals of one command.
type CommandVitals struct {
	Name          string
	Calls, Errors int64
	Elapsed       time.Duration
}

// Vitals takes time in proportion to the clients, whatever the data.
func (e *Engine) Vitals() Vitals {
	clients := e.sumClients()
	v := Vitals{
		HostInfo: e.host.Info(), Group: e.host.View(), Uptime: e.host.Now().Sub(e.startedAt), DiskLow: e.host.DiskLow(),
		Clients: len(e.sessions), BlockedClients: clients.blocked, MaxClients: e.config.MaxClients,
		Connections: e.stats.connections, RefusedConnections: e.stats.refusedConnections,
		BytesIn: e.stats.bytesIn + clients.bytesIn, BytesOut: e.stats.bytesOut + clients.bytesOut,
		DataBytes: e.keyspace.Memory(), DataLimit: e.config.DataLimit(),
		Cache: e.keyspace.Cache().Stats(), CacheLimit: e.config.CacheSize,
		CommandLatency: e.stats.latency,
	}
	for _, command := range e.table.all {
		if s := command.stats; s.calls+s.rejected > 0 {
			v.Commands = append(v.Commands, CommandVitals{command.FullName, s.calls, s.rejected + s.failed, s.elapsed})
		}
	}
	return v
}

// A Condition is what health checks and the console's guard ask of an engine.
type Condition struct {
	replica.Status
	Busy          bool // with a script that has run for too long
	Stopping      bool
	NeedsPassword bool
	Databases     []int // those that hold keys
}

// Condition is cheap enough to call for any stranger.
func (e *Engine) Condition() Condition {
	c := Condition{Status: e.standing, Busy: e.Busy(), Stopping: e.host.Stopping(), NeedsPassword: e.needsPassword()}
	for _, db := range e.keyspace.DBs() {
		if db.Len() > 0 {
			c.Databases = append(c.Databases, db.Index())
		}
	}
	return c
}

// Passwordless reports whether any password signs a user in.
func (e *Engine) Passwordless(name string) bool {
	user := e.users.byName[name]
	return user != nil && user.NoPass
}
