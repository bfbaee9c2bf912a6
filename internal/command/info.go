package command

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/system/process"
	"github.com/millrace/millrace/internal/system/version"
)

// HostInfo is what INFO reports that only the Host knows.
type HostInfo struct {
	Process    process.Info
	RunID      string // differs at each start
	Supervisor string // empty if there is none

	CommittedIndex, CheckpointIndex uint64
	Commits, Checkpoints            int64 // since the start
	LogBytes, StoreBytes            int64 // the log's are those since the last checkpoint
	DiskFreeBytes                   int64 // negative if unknown
	Saving, CheckpointsStalled      bool
}

// A report is the text of one INFO reply in the making. It has those of Redis's
// fields that mean something here, and a few of its own, which start with millrace_.
type report struct {
	strings.Builder
	*Engine
	mode string

	// These are dear, and not every section needs them.
	hostInfo func() HostInfo
	clients  func() clientTotals
}

var infoSections = []struct {
	title     string
	write     func(*report)
	onRequest bool // not among the default sections
}{
	{title: "Server", write: (*report).writeServer},
	{title: "Clients", write: (*report).writeClients},
	{title: "Memory", write: (*report).writeMemory},
	{title: "Persistence", write: (*report).writePersistence},
	{title: "Stats", write: (*report).writeStats},
	{title: "Replication", write: (*report).writeReplication},
	{title: "CPU", write: (*report).writeCPU},
	{title: "Modules", write: func(*report) {}},
	{title: "Commandstats", write: (*report).writeCommandStats, onRequest: true},
	{title: "Errorstats", write: (*report).writeErrorStats},
	{title: "Cluster", write: func(r *report) { r.number("cluster_enabled", 0) }},
	{title: "Keyspace", write: (*report).writeKeyspace},
}

func info(c *Call) error {
	asked := func(name string) bool {
		return slices.ContainsFunc(c.Args[1:], func(arg []byte) bool { return is(arg, name) })
	}
	all, defaults := asked("all") || asked("everything"), len(c.Args) == 1 || asked("default")
	r := &report{Engine: c.engine, mode: c.session.mode(), hostInfo: sync.OnceValue(c.engine.host.Info), clients: sync.OnceValue(c.engine.sumClients)}
	for _, section := range infoSections {
		if all || defaults && !section.onRequest || asked(strings.ToLower(section.title)) {
			if r.Len() > 0 {
				r.WriteString("\r\n")
			}
			r.WriteString("# " + section.title + "\r\n")
			section.write(r)
		}
	}
	c.Out.Verbatim(r.String())
	return nil
}

func (r *report) text(name, value string) {
	for _, part := range [...]string{name, ":", value, "\r\n"} {
		r.WriteString(part)
	}
}

func (r *report) number(name string, n int64) { r.text(name, strconv.FormatInt(n, 10)) }
func (r *report) count(name string, n int)    { r.number(name, int64(n)) }
func (r *report) flag(name string, set bool)  { r.count(name, countTrue(set)) }

// size writes a number of bytes, and then again for people.
func (r *report) size(name string, bytes int64) {
	r.number(name, bytes)
	human, scaled := fmt.Sprintf("%dB", bytes), float64(bytes)
	for _, unit := range "KMGTP" {
		if scaled /= 1024; scaled >= 1 {
			human = fmt.Sprintf("%.2f%c", scaled, unit)
		}
	}
	r.text(name+"_human", human)
}

func (r *report) writeServer() {
	p, now := r.hostInfo().Process, r.unixTime()
	uptime := int64(r.host.Now().Sub(r.startedAt) / time.Second)
	r.text("redis_version", version.Redis)
	r.text("millrace_version", version.Millrace)
	r.text("redis_mode", r.mode)
	r.text("os", p.OS)
	r.count("arch_bits", strconv.IntSize)
	r.count("process_id", p.ID)
	r.text("process_supervised", cmp.Or(r.hostInfo().Supervisor, "no"))
	r.text("run_id", r.runID())
	r.count("tcp_port", r.config.Port)
	r.number("server_time_usec", now.Microseconds())
	r.number("uptime_in_seconds", uptime)
	r.number("uptime_in_days", uptime/(24*60*60))
	r.text("executable", p.Executable)
	r.text("config_file", r.config.File)
	r.count("millrace_goroutines", p.Goroutines)
}

func (r *report) writeClients() {
	r.count("connected_clients", len(r.sessions))
	r.count("cluster_connections", 0)
	r.count("maxclients", r.config.MaxClients)
	r.count("client_recent_max_input_buffer", r.clients().maxInput)
	r.count("client_recent_max_output_buffer", r.clients().maxOutput)
	r.count("blocked_clients", r.clients().blocked)
	r.count("tracking_clients", len(r.tracker.sessions))
	r.count("pubsub_clients", r.clients().subscribed)
	r.count("watching_clients", r.clients().watching)
	r.count("clients_in_timeout_table", r.clients().withTimeout)
	r.count("total_watched_keys", len(r.watchers))
	r.count("total_blocking_keys", r.waiters.inUse)
}

func (r *report) writeMemory() {
	p, cache := r.hostInfo().Process, r.keyspace.Cache().Stats()
	r.stats.peakHeap = max(r.stats.peakHeap, p.Heap)
	r.size("used_memory", p.Heap)
	r.size("used_memory_rss", p.Resident)
	r.size("used_memory_peak", r.stats.peakHeap)
	r.number("used_memory_dataset", r.keyspace.Memory())
	r.size("total_system_memory", p.SystemMemory)
	r.size("maxmemory", r.config.DataLimit())
	r.text("maxmemory_policy", "noeviction")
	r.text("mem_fragmentation_ratio", fmt.Sprintf("%.2f", float64(p.Resident)/float64(max(p.Heap, 1))))
	r.count("mem_clients_normal", r.clients().bufferedBytes)
	r.text("mem_allocator", "go")
	r.number("millrace_rss_peak", p.PeakResident)
	r.count("millrace_cached_block_bytes", cache.CachedBytes)
	r.count("millrace_unsaved_block_bytes", cache.UnsavedBytes)
}

func okUnless(failed bool) string {
	if failed {
		return "err"
	}
	return "ok"
}

// writePersistence presents saves as Redis's snapshots, and the log as its AOF.
func (r *report) writePersistence() {
	h, saves := r.hostInfo(), r.host.SaveStatus()
	r.flag("loading", false) // clients are taken only after recovery
	r.flag("async_loading", false)
	r.flag("rdb_bgsave_in_progress", saves.Running)
	r.number("rdb_last_save_time", saves.Last.Unix())
	r.text("rdb_last_bgsave_status", okUnless(saves.Failed))
	r.number("rdb_saves", saves.Count)
	r.flag("aof_enabled", !r.config.Ephemeral)
	r.flag("aof_rewrite_in_progress", h.Saving)
	r.flag("aof_rewrite_scheduled", false)
	r.text("aof_last_bgrewrite_status", okUnless(h.CheckpointsStalled))
	r.text("aof_last_write_status", "ok") // a failed write ends the process
	r.number("aof_current_size", h.LogBytes)
	r.count("millrace_data_format", int(r.keyspace.Format()))
	r.number("millrace_commits", h.Commits)
	r.number("millrace_committed_index", int64(h.CommittedIndex))
	r.number("millrace_checkpoint_index", int64(h.CheckpointIndex))
	r.number("millrace_store_bytes", h.StoreBytes)
	r.number("millrace_disk_free_bytes", h.DiskFreeBytes)
	r.flag("millrace_disk_low", r.host.DiskLow())
	r.count("millrace_block_reads", r.keyspace.Cache().Stats().BlockReads)
}

func (r *report) writeStats() {
	s, keys := &r.stats, r.keyspace.Stats
	r.number("total_connections_received", s.connections)
	r.number("total_commands_processed", s.commands)
	r.number("instantaneous_ops_per_sec", s.commandRate.perSecond)
	r.number("total_net_input_bytes", s.bytesIn+r.clients().bytesIn)
	r.number("total_net_output_bytes", s.bytesOut+r.clients().bytesOut)
	r.number("rejected_connections", s.refusedConnections)
	r.number("expired_subkeys", keys.ExpiredFields)
	r.number("expired_keys", keys.ExpiredKeys)
	r.count("evicted_keys", 0)
	r.number("keyspace_hits", keys.Hits)
	r.number("keyspace_misses", keys.Misses)
	r.count("pubsub_channels", len(r.topics[channelTopic].all))
	r.count("pubsub_patterns", len(r.topics[patternTopic].all))
	r.count("pubsubshard_channels", len(r.topics[shardTopic].all))
	r.count("tracking_total_keys", len(r.tracker.readers))
	r.count("tracking_total_items", r.tracker.items)
	r.count("tracking_total_prefixes", len(r.topics[prefixTopic].all))
	r.number("total_error_replies", s.errorReplies)
	r.number("client_output_buffer_limit_disconnections", s.outputLimitDrops)
	r.writeDenials()
}

func (r *report) writeCPU() {
	r.text("used_cpu_sys", fmt.Sprintf("%.6f", r.hostInfo().Process.SystemTime.Seconds()))
	r.text("used_cpu_user", fmt.Sprintf("%.6f", r.hostInfo().Process.UserTime.Seconds()))
}

func (r *report) writeCommandStats() {
	for _, command := range r.table.all {
		if s := command.stats; s.calls+s.rejected > 0 {
			perCall := float64(s.elapsed) / float64(time.Microsecond) / float64(max(s.calls, 1))
			r.text("cmdstat_"+command.FullName, fmt.Sprintf("calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
				s.calls, s.elapsed.Microseconds(), perCall, s.rejected, s.failed))
		}
	}
}

func (r *report) writeErrorStats() {
	// Scripts choose their own codes, which must not pass for INFO's punctuation.
	safe := strings.NewReplacer("#", "_", ":", "_", "\r", "_", "\n", "_")
	for _, code := range slices.Sorted(maps.Keys(r.stats.errorCodes)) {
		r.text("errorstat_"+safe.Replace(code), fmt.Sprintf("count=%d", r.stats.errorCodes[code]))
	}
}

func (r *report) writeKeyspace() {
	for _, db := range r.keyspace.DBs() {
		if db.Len() > 0 {
			expiring, meanTTL := db.Expiring()
			r.text(fmt.Sprintf("db%d", db.Index()), fmt.Sprintf("keys=%d,expires=%d,avg_ttl=%d", db.Len(), expiring, meanTTL))
		}
	}
}
