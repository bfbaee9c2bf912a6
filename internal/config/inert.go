package config

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
)

// An inertSetting is a directive that tunes Redis's internals or its own
// persistence. Its value is checked and remembered, and has no effect.
type inertSetting struct {
	name    string // as in directive
	initial string
	form    form
	traits  traits
}

// A form returns a value of the right type, bound to nothing that lasts.
type form func() value

func yesNo() value    { return boolean(new(bool)) }
func count() value    { return between(0, math.MaxInt64)() }
func count32() value  { return between(0, math.MaxInt32)() }
func byteSize() value { return size(new(int64), 0, math.MaxInt64) }
func anyWord() value  { return text(new(string), "") }
func anyWords() value { return wordList(new([]string), "") }

func between(low, high int64) form {
	return func() value { return integer(new(int64), low, high) }
}

func oneOf(names string) form {
	return func() value {
		var choices []choice[int]
		for i, name := range strings.Fields(names) {
			choices = append(choices, choice[int]{name, i})
		}
		return enum(new(int), choices)
	}
}

func savePoints() value {
	v := anyWords()
	store := v.set
	v.set = func(words []string) error {
		notCount := func(word string) bool { return count().set([]string{word}) != nil }
		for point := range slices.Chunk(words, 2) {
			if len(point) != 2 || point[0] == "0" || slices.ContainsFunc(point, notCount) {
				return errors.New("Invalid save parameters")
			}
		}
		return store(words)
	}
	return v
}

// Ignored returns the names of the directives that were set and have no effect.
func (c *Config) Ignored() []string {
	guidesImport := func(name string) bool {
		return slices.Contains([]string{"dbfilename", "appenddirname", "appendfilename", "aof-load-truncated"}, name)
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.inert)), guidesImport)
}

func (c *Config) ignore(name, given string) {
	// Copies of a Config share the map, so it is never changed in place.
	next := make(map[string]string, len(c.inert)+1)
	maps.Copy(next, c.inert)
	next[name] = given
	c.inert = next
}

func (c *Config) inertDirectives() []directive {
	// Tools read appendonly to learn whether writes are logged.
	logged := !c.Ephemeral
	all := []directive{c.remember(inertSetting{"appendonly", boolean(&logged).get(), yesNo, live})}
	for _, s := range inertSettings {
		all = append(all, c.remember(s))
	}
	return all
}

func (c *Config) remember(s inertSetting) directive {
	name, _, _ := strings.Cut(s.name, " ")
	form := s.form()
	v := value{
		many: form.many,
		get: func() string {
			if given, ok := c.inert[name]; ok {
				return given
			}
			return s.initial
		},
		set: func(words []string) error {
			if err := form.set(words); err != nil {
				return err
			}
			c.ignore(name, form.get())
			return nil
		},
	}
	return directive{name: s.name, value: v, traits: s.traits}
}

var inertSettings = []inertSetting{
	{"active-defrag-cycle-max", "25", between(1, 99), live},
	{"active-defrag-cycle-min", "1", between(1, 99), live},
	{"active-defrag-ignore-bytes", "104857600", byteSize, live},
	{"active-defrag-max-scan-fields", "1000", between(1, math.MaxInt64), live},
	{"active-defrag-threshold-lower", "10", between(0, 1000), live},
	{"active-defrag-threshold-upper", "100", between(0, 1000), live},
	{"active-expire-effort", "1", between(1, 10), live},
	{"activedefrag", "no", yesNo, live},
	{"activerehashing", "yes", yesNo, live},
	{"always-show-logo", "no", yesNo, startOnly},
	{"aof-load-corrupt-tail-max-size", "0", count, live},
	{"aof-load-truncated", "yes", yesNo, live},
	{"aof-rewrite-cpulist aof_rewrite_cpulist", "", anyWord, startOnly},
	{"aof-rewrite-incremental-fsync", "yes", yesNo, live},
	{"aof-timestamp-enabled", "no", yesNo, live},
	{"aof-use-rdb-preamble", "yes", yesNo, live},
	{"appenddirname", "appendonlydir", anyWord, startOnly},
	{"appendfilename", "appendonly.aof", anyWord, startOnly},
	{"array-slice-size", "4096", between(256, 65536), live},
	{"array-sparse-kmax", "10", between(0, 256), live},
	{"array-sparse-kmin", "5", between(0, 256), live},
	{"auto-aof-rewrite-min-size", "67108864", byteSize, live},
	{"auto-aof-rewrite-percentage", "100", count32, live},
	{"bgsave-cpulist bgsave_cpulist", "", anyWord, startOnly},
	{"bio-cpulist bio_cpulist", "", anyWord, startOnly},
	{"cluster-allow-pubsubshard-when-down", "yes", yesNo, live},
	{"cluster-allow-reads-when-down", "no", yesNo, live},
	{"cluster-allow-replica-migration", "yes", yesNo, live},
	{"cluster-announce-bus-port", "0", between(0, math.MaxUint16), live},
	{"cluster-announce-hostname", "", anyWord, live},
	{"cluster-announce-human-nodename", "", anyWord, live},
	{"cluster-announce-ip", "", anyWord, live},
	{"cluster-announce-port", "0", between(0, math.MaxUint16), live},
	{"cluster-announce-tls-port", "0", between(0, math.MaxUint16), live},
	{"cluster-compatibility-sample-ratio", "0", between(0, 100), live},
	{"cluster-config-file", "nodes.conf", anyWord, startOnly},
	{"cluster-link-sendbuf-limit", "0", byteSize, live},
	{"cluster-migration-barrier", "1", count32, live},
	{"cluster-node-timeout", "15000", count, live},
	{"cluster-port", "0", between(0, math.MaxUint16), startOnly},
	{"cluster-preferred-endpoint-type", "ip", oneOf("ip hostname unknown-endpoint"), live},
	{"cluster-replica-no-failover cluster-slave-no-failover", "no", yesNo, live},
	{"cluster-replica-validity-factor cluster-slave-validity-factor", "10", count32, live},
	{"cluster-require-full-coverage", "yes", yesNo, live},
	{"cluster-slot-migration-handoff-max-lag-bytes", "1048576", byteSize, live},
	{"cluster-slot-migration-write-pause-timeout", "10000", count, live},
	{"cluster-slot-stats-enabled", "no", anyWords, live},
	{"crash-log-enabled", "yes", yesNo, live},
	{"crash-memcheck-enabled", "yes", yesNo, live},
	{"dbfilename", "dump.rdb", anyWord, protected},
	{"disable-thp", "yes", yesNo, startOnly},
	{"dynamic-hz", "yes", yesNo, live},
	{"enable-debug-command", "no", oneOf("no yes local"), startOnly},
	{"enable-module-command", "no", oneOf("no yes local"), startOnly},
	{"enable-protected-configs", "no", oneOf("no yes local"), startOnly},
	{"hash-max-listpack-entries hash-max-ziplist-entries", "512", count, live},
	{"hash-max-listpack-value hash-max-ziplist-value", "64", byteSize, live},
	{"hz", "10", count32, live},
	{"ignore-warnings", "", anyWords, live},
	{"io-threads", "1", between(1, 128), startOnly},
	{"jemalloc-bg-thread", "yes", yesNo, live},
	{"key-memory-histograms", "no", yesNo, live},
	{"lazyfree-lazy-eviction", "no", yesNo, live},
	{"lazyfree-lazy-expire", "no", yesNo, live},
	{"lazyfree-lazy-server-del", "no", yesNo, live},
	{"lazyfree-lazy-user-del", "no", yesNo, live},
	{"lazyfree-lazy-user-flush", "no", yesNo, live},
	{"lfu-decay-time", "1", count32, live},
	{"lfu-log-factor", "10", count32, live},
	{"list-compress-depth", "0", count32, live},
	{"list-max-listpack-size list-max-ziplist-size", "-2", between(math.MinInt32, math.MaxInt32), live},
	{"locale-collate", "", anyWord, live},
	{"lookahead", "16", between(1, math.MaxInt32), live},
	{"max-new-connections-per-cycle", "10", between(1, 1000), live},
	{"max-new-tls-connections-per-cycle", "1", between(1, 1000), live},
	{"maxmemory-eviction-tenacity", "10", between(0, 100), live},
	{"maxmemory-samples", "5", between(1, 64), live},
	{"min-replicas-max-lag min-slaves-max-lag", "10", count32, live},
	{"no-appendfsync-on-rewrite", "no", yesNo, live},
	{"oom-score-adj", "no", oneOf("no yes relative absolute"), live},
	{"oom-score-adj-values", "0 200 800", anyWords, live},
	{"proc-title-template", "{title} {listen-addr} {server-mode}", anyWord, live},
	{"propagation-error-behavior", "ignore", oneOf("ignore panic panic-on-replicas"), live},
	{"rdb-del-sync-files", "no", yesNo, live},
	{"rdb-save-incremental-fsync", "yes", yesNo, live},
	{"rdbchecksum", "yes", yesNo, startOnly},
	{"rdbcompression", "yes", yesNo, live},
	{"repl-backlog-size", "1048576", byteSize, live},
	{"repl-backlog-ttl", "3600", count, live},
	{"repl-disable-tcp-nodelay", "no", yesNo, live},
	{"repl-diskless-load", "disabled", oneOf("disabled on-empty-db swapdb flushdb flush-before-load"), live},
	{"repl-diskless-sync", "yes", yesNo, live},
	{"repl-diskless-sync-delay", "5", count32, live},
	{"repl-diskless-sync-max-replicas", "0", count32, live},
	{"repl-ping-replica-period repl-ping-slave-period", "10", between(1, math.MaxInt32), live},
	{"repl-timeout", "60", between(1, math.MaxInt32), live},
	{"replica-announce-ip slave-announce-ip", "", anyWord, live},
	{"replica-announce-port slave-announce-port", "0", between(0, math.MaxUint16), live},
	{"replica-announced", "yes", yesNo, live},
	{"replica-full-sync-buffer-limit", "0", byteSize, live},
	{"replica-ignore-disk-write-errors", "no", yesNo, live},
	{"replica-ignore-maxmemory slave-ignore-maxmemory", "yes", yesNo, live},
	{"replica-lazy-flush slave-lazy-flush", "no", yesNo, live},
	{"replica-priority slave-priority", "100", count32, live},
	{"replica-read-only slave-read-only", "yes", yesNo, live},
	{"replica-serve-stale-data slave-serve-stale-data", "yes", yesNo, live},
	{"sanitize-dump-payload", "no", oneOf("no yes clients"), live},
	{"save", "", savePoints, live | bare},
	{"server-cpulist server_cpulist", "", anyWord, startOnly},
	{"set-max-intset-entries", "512", count, live},
	{"set-max-listpack-entries", "128", count, live},
	{"set-max-listpack-value", "64", count, live},
	{"set-proc-title", "yes", yesNo, startOnly},
	{"shutdown-on-sigint", "default", anyWords, live},
	{"shutdown-on-sigterm", "default", anyWords, live},
	{"shutdown-timeout", "10", count32, live},
	{"stop-writes-on-bgsave-error", "yes", yesNo, live},
	{"stream-node-max-bytes", "4096", byteSize, live},
	{"stream-node-max-entries", "100", count, live},
	{"syslog-facility", "local0", anyWord, startOnly},
	{"syslog-ident", "redis", anyWord, startOnly},
	{"tcp-backlog", "511", count32, startOnly},
	{"tls-dh-params-file", "", anyWord, live},
	{"tls-prefer-server-ciphers", "no", yesNo, live},
	{"tls-session-cache-size", "20480", count32, live},
	{"tls-session-cache-timeout", "300", count32, live},
	{"vset-force-single-threaded-execution", "no", yesNo, live},
	{"zset-max-listpack-entries zset-max-ziplist-entries", "128", count, live},
	{"zset-max-listpack-value zset-max-ziplist-value", "64", byteSize, live},

	// Directives that Redis shows only to those who name them.
	{"aof-disable-auto-gc", "no", yesNo, unlisted},
	{"cluster-ping-interval", "0", count, unlisted},
	{"cluster-slot-migration-max-archived-tasks", "32", between(1, math.MaxInt32), unlisted},
	{"cluster-slot-migration-sync-buffer-drain-timeout", "60000", count, unlisted},
	{"key-load-delay", "0", between(math.MinInt32, math.MaxInt32), unlisted},
	{"lazyexpire-nested-arbitrary-keys", "yes", yesNo, unlisted},
	{"loading-process-events-interval-bytes", "524288", between(1024, math.MaxInt32), unlisted},
	{"prefetch-batch-max-size", "16", between(0, 128), unlisted},
	{"rdb-key-save-delay", "0", between(math.MinInt32, math.MaxInt32), unlisted},
	{"repl-rdb-channel", "yes", yesNo, unlisted},
	{"use-exit-on-panic", "no", yesNo, unlisted},
	{"watchdog-period", "0", count32, unlisted},

	// Directives that only Valkey has.
	{"active-defrag-cycle-us", "500", count32, unlisted},
	{"availability-zone", "", anyWord, unlisted},
	{"cluster-announce-client-ipv4", "", anyWord, unlisted},
	{"cluster-announce-client-ipv6", "", anyWord, unlisted},
	{"cluster-announce-client-port", "0", between(0, math.MaxUint16), unlisted},
	{"cluster-announce-client-tls-port", "0", between(0, math.MaxUint16), unlisted},
	{"cluster-blacklist-ttl", "60", count, unlisted},
	{"cluster-config-save-behavior", "sync", oneOf("sync best-effort"), unlisted},
	{"cluster-databases", "1", count32, unlisted},
	{"cluster-manual-failover-timeout", "5000", count, unlisted},
	{"cluster-message-gossip-perc", "10", between(0, 100), unlisted},
	{"cluster-slot-migration-log-max-len", "1000", count, unlisted},
	{"commandlog-large-reply-max-len", "128", count, unlisted},
	{"commandlog-large-request-max-len", "128", count, unlisted},
	{"commandlog-reply-larger-than", "1048576", between(-1, math.MaxInt64), unlisted},
	{"commandlog-request-larger-than", "1048576", between(-1, math.MaxInt64), unlisted},
	{"debug-context", "", anyWord, unlisted},
	{"dual-channel-replication-enabled", "no", yesNo, unlisted},
	{"enable-debug-assert", "no", yesNo, unlisted},
	{"events-per-io-thread", "2", count32, unlisted},
	{"extended-redis-compatibility", "no", yesNo, unlisted},
	{"hash-seed", "", anyWord, unlisted | secret},
	{"io-threads-always-active", "no", yesNo, unlisted},
	{"log-timestamp-format", "legacy", oneOf("legacy iso8601 milliseconds"), unlisted},
	{"min-io-threads-avoid-copy-reply", "7", count32, unlisted},
	{"min-string-size-avoid-copy-reply", "16384", byteSize, unlisted},
	{"min-string-size-avoid-copy-reply-threaded", "65536", byteSize, unlisted},
	{"mptcp", "no", yesNo, unlisted},
	{"rdb-version-check", "strict", oneOf("strict relaxed"), unlisted},
	{"rdma-bind", "", anyWords, unlisted},
	{"rdma-completion-vector", "-1", between(-1, math.MaxInt32), unlisted},
	{"rdma-rx-size", "1048576", byteSize, unlisted},
	{"repl-mptcp", "no", yesNo, unlisted},
	{"slot-migration-max-failover-repl-bytes", "0", anyWord, unlisted},
	{"tls-auto-reload-interval", "0", count32, unlisted},

	// Directives that only newer versions of Redis have.
	{"bitmap-default-roaring", "no", yesNo, hidden},
	{"hash-max-template-entries", "0", count, hidden},
	{"hash-min-template-entries", "0", count, hidden},

	// Directives that only older versions of Redis have.
	{"gopher-enabled", "no", yesNo, hidden},
	{"io-threads-do-reads", "no", yesNo, hidden},
	{"list-max-ziplist-entries", "512", count, hidden},
	{"list-max-ziplist-value", "64", byteSize, hidden},
	{"lua-replicate-commands", "yes", yesNo, hidden},
}
