package differential

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// clusterLines go to the shard that has the lower half of the slots. That has b and c, and the other has a.
const clusterLines = `
SET b 1
SET a 1
GET a
XREAD BLOCK 0 STREAMS a 0
MSET {b}1 x {b}2 y
MGET b c
MGET a b
MGET a {a}1
DEL b c
RENAME b c
COPY b {b}copy DB 1
COPY b {b}copy DB 0
WATCH a
WATCH b c
MULTI; GET b; GET c; EXEC
MULTI; GET b; GET a; EXEC
MULTI; MGET b c; EXEC
MULTI; INCR b; PING; GET {b}1; EXEC
MULTI; SELECT 1; EXEC
WATCH c; MULTI; GET b; EXEC
EVAL "return 1" 1 a
EVAL "return 1" 2 b c
EVAL "return redis.call('GET','c')" 1 b
EVAL "return redis.call('GET','a')" 1 b
EVAL "return redis.pcall('GET','a')" 0
EVAL "return redis.call('MGET','b','c')" 0
EVAL "return redis.call('SELECT',1)" 0
EVAL "#!lua\nreturn redis.call('GET','c')" 1 b
EVAL "#!lua\nredis.call('GET','b') return redis.call('GET','c')" 0
EVAL "#!lua flags=allow-cross-slot-keys\nreturn redis.call('GET','c')" 1 b
EVAL "#!lua flags=no-cluster\nreturn 1" 0
FUNCTION LOAD REPLACE "#!lua name=l\nredis.register_function('f',function() return redis.call('GET','c') end)"
FCALL f 1 a; FCALL f 1 b; FCALL f 1 c
SELECT 0; SELECT 1; MOVE b 1; SWAPDB 0 1
REPLICAOF NO ONE
RPUSH {b}list 2 1
SORT {b}list BY w*; SORT {b}list BY {b}*; SORT {b}list BY nosort; SORT_RO {b}list BY {c}*
SORT {b}list GET w*; SORT {b}list GET {b}*; SORT {b}list GET #; SORT {b}list STORE c
READONLY; GET a; READWRITE; ASKING; GET a
CLUSTER; CLUSTER NOSUCH; CLUSTER KEYSLOT
CLUSTER KEYSLOT orders; CLUSTER KEYSLOT {}x; CLUSTER KEYSLOT x{b}{c}; CLUSTER KEYSLOT ""
SET c 1; CLUSTER COUNTKEYSINSLOT 7365; CLUSTER COUNTKEYSINSLOT 16000; CLUSTER COUNTKEYSINSLOT 16384; CLUSTER COUNTKEYSINSLOT x
CLUSTER GETKEYSINSLOT 7365 5; CLUSTER GETKEYSINSLOT 7365 0; CLUSTER GETKEYSINSLOT 7365 -1; CLUSTER GETKEYSINSLOT -1 1; CLUSTER GETKEYSINSLOT x 1
CLUSTER MYID; CLUSTER MYSHARDID; CLUSTER SLOTS; CLUSTER SHARDS; CLUSTER NODES; CLUSTER INFO; CLUSTER REPLICAS nobody
INFO cluster; CONFIG GET cluster-enabled; CONFIG GET databases
SPUBLISH b m; SPUBLISH a m; PUBLISH a m
SSUBSCRIBE a; SSUBSCRIBE b c; SUNSUBSCRIBE a
MULTI; SUNSUBSCRIBE a; GET b; EXEC
SSUBSCRIBE b; SSUBSCRIBE c; SUNSUBSCRIBE b; SUNSUBSCRIBE
PUBSUB SHARDCHANNELS; PUBSUB SHARDNUMSUB a b
COMMAND GETKEYS SPUBLISH a m; COMMAND GETKEYS XREADGROUP GROUP g c STREAMS a b > >
FLUSHALL`

func TestAClusterAnswersAsRedisClusterDoes(t *testing.T) {
	var theirs [2]int
	for i, slots := range [][]string{{"0", "8191"}, {"8192", "16383"}} {
		bus := strconv.Itoa(servers.ReserveRange(t))
		p := servers.Redis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		theirs[i] = p.Port
		wire.Connect(t, p.Addr()).Must(t, "CLUSTER", "ADDSLOTSRANGE", slots[0], slots[1])
		if i > 0 {
			connectTo(t, theirs[0]).Must(t, "CLUSTER", "MEET", "127.0.0.1", strconv.Itoa(p.Port), bus)
		}
	}
	port := servers.StartSharded(t, 1, 2)[0].Port
	redis, millrace := connectTo(t, theirs[0]), connectTo(t, port)
	must.Succeed(t, wire.Poll(func() (bool, error) {
		return strings.Contains(redis.Must(t, "CLUSTER", "INFO").Text, "cluster_state:ok"), nil
	}))
	for _, protocol := range []string{"2", "3"} {
		for _, conn := range []*wire.Conn{redis, millrace} {
			if mode := wire.Field(conn.Must(t, "HELLO", protocol), "mode").Text; mode != "cluster" {
				t.Errorf("HELLO says %q", mode)
			}
		}
		for line := range strings.FieldsFuncSeq(clusterLines, func(r rune) bool { return r == '\n' || r == ';' }) {
			if got, want := askCluster(millrace, line, [2]int{port, port + 1}), askCluster(redis, line, theirs); got != want {
				t.Errorf("%s, in RESP%s:\nMillrace: %s\nRedis:    %s", line, protocol, got, want)
			}
		}
	}
	for _, name := range millrace.Must(t, "COMMAND", "LIST").Elements {
		if got, want := describeCommand(t, millrace, name.Text), describeCommand(t, redis, name.Text); got != want && !isOurOwn(name.Text) {
			t.Errorf("COMMAND INFO %s:\nMillrace: %s\nRedis:    %s", name.Text, got, want)
		}
	}
}

func connectTo(t *testing.T, port int) *wire.Conn {
	return wire.Connect(t, "127.0.0.1:"+strconv.Itoa(port))
}

// clusterVariables match what differs between any two clusters: IDs, bus ports, times and epochs, and counts of gossip.
var clusterVariables = regexp.MustCompile(`[0-9a-f]{40}|@\d+| \d+ \d+ \d+ connected|_epoch:\d+|(cluster_stats|cluster_slot_migration|total_cluster)\w+:\d+\\r\\n`)

// askCluster returns a reply with its shards in order, and without what is particular to the cluster.
func askCluster(conn *wire.Conn, line string, ports [2]int) string {
	args := must.Get(wire.Split(line))
	reply := must.Get(conn.Do(args...))
	switch strings.Join(args, " ") {
	case "CLUSTER SHARDS":
		slices.SortFunc(reply.Elements, func(a, b resp.Reply) int { return strings.Compare(wire.Format(a), wire.Format(b)) })
	case "CLUSTER NODES":
		lines := slices.Collect(strings.Lines(strings.TrimPrefix(reply.Text, "txt:")))
		if !strings.Contains(lines[0], "myself") {
			slices.Reverse(lines)
		}
		reply.Text = strings.Join(lines, "")
	}
	text := clusterVariables.ReplaceAllString(wire.Format(reply), "")
	return strings.NewReplacer(strconv.Itoa(ports[0]), "<lower>", strconv.Itoa(ports[1]), "<upper>").Replace(text)
}
