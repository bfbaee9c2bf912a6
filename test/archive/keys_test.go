package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/internal/tool/keyrestore"
	"github.com/millrace/millrace/internal/tool/remote"
	"github.com/millrace/millrace/test/internal/contents"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

var keySeeds = flag.Int("key-seeds", 2, "how many random states to restore keys from")

// folderWith returns the data folder of a server that was killed after the command lines.
func folderWith(t *testing.T, lines ...string) string {
	t.Helper()
	server := servers.Millrace(t)
	if replies := wire.Connect(t, server.Addr()).Ask(t, lines...); strings.Contains("\n"+replies, "\n-") {
		t.Fatal(replies)
	}
	server.Kill()
	return filepath.Join(server.Dir, durable.FolderName)
}

// repeat returns a command line that runs a script's statement for i from 1 to n.
func repeat(n int, statement string) string {
	return fmt.Sprintf("EVAL `for i = 1, %d do %s end` 0", n, statement)
}

// A keyJob restores every key in tiny pieces, and keeps the notes.
type keyJob struct {
	keyrestore.Job
	notes string
}

func newKeyJob(folder, address string) *keyJob {
	j := new(keyJob)
	j.Job = keyrestore.Job{
		Folder: folder, Patterns: []string{"*"}, Server: remote.Server{Address: address}, PieceBytes: 500,
		Note: func(note string) { j.notes += note + "\n" }, Progress: func(string, int64, int64) {},
	}
	return j
}

// beforePiece has the job call do before the nth piece that is not its key's last.
func (j *keyJob) beforePiece(n int, do func()) {
	j.Progress = func(stage string, _, _ int64) {
		if strings.HasSuffix(stage, "MiB") {
			n--
			if n == 0 {
				do()
			}
		}
	}
}

func (j *keyJob) mustRun(t *testing.T) keyrestore.Summary {
	t.Helper()
	summary, err := j.Run(t.Context())
	if err != nil {
		t.Fatalf("%v\n%s", err, j.notes)
	}
	return summary
}

func (j *keyJob) mustFail(t *testing.T, parts ...string) {
	t.Helper()
	_, err := j.Run(t.Context())
	expect(t, fmt.Sprintf("%sfailed: %v", j.notes, err), parts...)
	if err == nil {
		t.Fatal("the restore has succeeded")
	}
}

func fingerprintFolder(t *testing.T, dir string) string {
	var all strings.Builder
	must.Succeed(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			fmt.Fprintf(&all, "%s %x\n", path, sha256.Sum256(must.Get(os.ReadFile(path))))
		}
		return err
	}))
	return all.String()
}

func TestRandomKeysComeBackWhole(t *testing.T) {
	t.Parallel()
	const steps = 2500
	databases, cramped := []int{0, 5}, []string{"--block-size", "256", "--cache-size", "1024", "--value-cache-size", "1", "--checkpoint-size", "64kb"}
	for seed := range *keySeeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 19))
			source, target := servers.Millrace(t, cramped...), servers.Millrace(t, cramped...)
			from := wire.Connect(t, source.Addr())
			for _, db := range databases {
				from.Must(t, "SELECT", strconv.Itoa(db))
				writeAtRandom(t, from, random, steps)
			}
			source.Kill()
			before := fingerprintFolder(t, source.Dir)
			job := newKeyJob(filepath.Join(source.Dir, durable.FolderName), target.Addr())
			job.PieceBytes = 200 << (3 * (seed % 4))
			restored := job.mustRun(t).Restored
			contents.RequireSame(t, "the folder", fingerprintFolder(t, source.Dir), before)
			contents.RequireSame(t, "the notes", job.notes, "")

			source.Start()
			target.Kill()
			target.Start()
			from, to := wire.Connect(t, source.Addr()), wire.Connect(t, target.Addr())
			for _, db := range databases {
				var got, want map[string]string
				_ = wire.Poll(func() (bool, error) { // Ordered groups may still be looking ahead.
					got, want = contents.Describe(t, to, db), contents.Describe(t, from, db)
					return maps.Equal(got, want), nil
				})
				for key := range want {
					contents.RequireSame(t, key, got[key], want[key])
				}
				if len(want) < 50 || !maps.Equal(got, want) {
					t.Fatalf("there are %d keys, want %d", len(got), len(want))
				}
				restored -= len(want)
				contents.RequireSame(t, "the deliveries", fmt.Sprint(workOff(t, to)), fmt.Sprint(workOff(t, from)))
			}
			if restored != 0 {
				t.Errorf("the summary is out by %d keys", restored)
			}
		})
	}
}

func TestKeysFromABackupReplaceNoneUnlessTold(t *testing.T) {
	t.Parallel()
	server, backup := servers.Millrace(t, "--requirepass", "secret"), t.TempDir()
	conn := wire.Connect(t, server.Addr())
	run := func(status int, args ...string) string {
		return servers.Run(t, status, append(args, "--port", strconv.Itoa(server.Port), "--password", "secret")...)
	}
	conn.Ask(t, "AUTH secret", "XADD orders 1-0 item book", "SET orders:count 1", "SET a,b old", "SET other old", repeat(3000, "redis.call('SET', 'job:' .. i, i)"))
	run(0, "backup", backup)
	before := fingerprintFolder(t, backup)
	conn.Ask(t, "FLUSHALL", "LPUSH orders:count new")

	expect(t, run(1, "restore", backup, "--keys", "orders*", "--keys", "a,b", "--keys", "typo"),
		`"orders:count" exists`, `no key matches "typo"`, "restored 2 keys", "1 existed already", "--replace")
	contents.RequireSame(t, "the data", conn.Ask(t, "XLEN orders", "LPOS orders:count new", "GET a,b", "DBSIZE"), "1\n0\n\"old\"\n3")
	expect(t, run(0, "restore", backup, "--keys", "orders:*", "--keys", "job:*", "--replace"), "restored 3001 keys")
	contents.RequireSame(t, "the data", conn.Ask(t, "GET orders:count", "GET job:3000", "DBSIZE"), "\"1\"\n\"3000\"\n3003")
	expect(t, run(1, "restore", backup, "--keys", "none*"), "no key matches")
	expect(t, run(1, "restore", server.Dir, "--keys", "*"), "in use")
	expect(t, run(1, "restore", t.TempDir(), "--keys", "*"), "not a Millrace data folder")
	contents.RequireSame(t, "the backup", fingerprintFolder(t, backup), before)
}

// Each case acts while a part of the stream is staged.
func TestALargeKeyAppearsWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	folder := folderWith(t, repeat(200, "redis.call('XADD', 'orders', i .. '-0', 'n', i)"),
		repeat(200, "redis.call('XSCHEDULE', 'orders', 'AT', 4102444800000, 'n', i)"))
	server := servers.Millrace(t)
	var conn *wire.Conn
	begin := func(midway func()) *keyJob {
		conn = wire.Connect(t, server.Addr())
		conn.Must(t, "FLUSHALL")
		job := newKeyJob(folder, server.Addr())
		job.beforePiece(10, midway)
		return job
	}
	staged := func() string { return conn.Must(t, "KEYS", "millrace-restoring:*").Elements[0].Text }
	requireWhole := func() {
		t.Helper()
		contents.RequireSame(t, "the data", conn.Ask(t, "KEYS *", "XLEN orders", "XSCHEDULED orders COUNT 0", "TTL orders"), "[\"orders\"]\n200\n[200, []]\n-1")
	}

	begin(func() {
		contents.RequireSame(t, "what clients see", conn.Ask(t, "KEYS *orders*", "XSURVEY 0"), "[]\n[\"0\", []]")
		if ttl := wire.Int(conn.Must(t, "TTL", staged()).Text); ttl <= 0 {
			t.Errorf("the staged key has a TTL of %d", ttl)
		}
	}).mustRun(t)
	requireWhole()

	begin(func() { conn.Must(t, "SET", "orders", "new") }).mustFail(t, `"orders" exists`)
	contents.RequireSame(t, "the data", conn.Ask(t, "KEYS *", "GET orders"), "[\"orders\"]\n\"new\"")

	begin(func() { conn.Must(t, "DEL", staged()) }).mustFail(t, "the earlier pieces are gone")
	contents.RequireSame(t, "the keys", conn.Ask(t, "KEYS *"), "[]")

	rival := newKeyJob(t.TempDir(), server.Addr())
	must.Succeed(t, os.CopyFS(rival.Folder, os.DirFS(folder)))
	begin(func() { rival.mustRun(t) }).mustFail(t, "another restore of the key has begun")
	requireWhole()

	begin(func() { conn.Must(t, "CONFIG", "SET", "maxmemory", "1") }).mustFail(t, `"orders" was not restored: OOM`)
	contents.RequireSame(t, "the keys", conn.Ask(t, "CONFIG SET maxmemory 0", "KEYS *"), "+OK\n[]")

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	if _, err := begin(interrupt).Run(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("after an interrupt: %v", err)
	}
	contents.RequireSame(t, "the keys", conn.Ask(t, "KEYS *"), "[]")

	begin(server.Kill).mustFail(t, "lost "+server.Addr())
	server.Start()
	conn = wire.Connect(t, server.Addr())
	contents.RequireSame(t, "the keys", conn.Ask(t, "DBSIZE", "EXISTS orders"), "1\n0")
	rival.mustRun(t)
	requireWhole()
}

func TestWhatHasFallenDueIsKept(t *testing.T) {
	t.Parallel()
	// One transaction sets every deadline, and the server is paused before it can act on any.
	source := servers.Millrace(t)
	from := wire.Connect(t, source.Addr())
	from.Ask(t, "MULTI", "SET gone v PX 10", "SET session v PX 100", "SET lasting v PXAT 4102444800000",
		"HSET h gone v late v stays v", "HPEXPIRE h 10 FIELDS 1 gone", "HPEXPIRE h 100 FIELDS 1 late",
		"XADD aged 1-0 n 1", "XCFGSET aged MAXAGE 1h KEEPREF",
		"XADD unread 1-0 n 1", "XGROUP CREATE unread g 0", "XCFGSET unread MAXAGE 1h",
		repeat(100, "redis.call('XADD', 'jobs', i .. '-0', 'n', i) redis.call('XSCHEDULE', 'jobs', 'IN', 1, 'n', i)"),
		"XGROUP CREATE jobs g 0", "XREADGROUP GROUP g c STREAMS jobs >", "XGROUP CONFIG jobs g ACKWAIT 1 MAXDELIVER 1", "XADD jobs:g:dead 1-0 n old",
		"PEXPIRETIME session", "CLIENT PAUSE 60000 WRITE")
	replies := from.Must(t, "EXEC").Elements
	deadline := time.UnixMilli(wire.Int(replies[len(replies)-2].Text))
	source.Kill()
	time.Sleep(time.Until(deadline.Add(time.Millisecond)))

	target := servers.Millrace(t)
	conn, job := wire.Connect(t, target.Addr()), newKeyJob(filepath.Join(source.Dir, durable.FolderName), target.Addr())
	job.Moment = deadline.Add(-50 * time.Millisecond)
	progress := 0
	job.Progress = func(string, int64, int64) {
		progress++
		for _, key := range conn.Must(t, "KEYS", "millrace-restoring:*").Elements {
			if length := must.Get(conn.Do("XLEN", key.Text)); length.Err() == nil && wire.Int(length.Text) > 100 {
				t.Error("a scheduled entry was added to a stream that is not whole")
			}
		}
	}
	if summary := job.mustRun(t); summary.Restored != 7 || summary.Changed != 3 || progress < 20 {
		t.Errorf("after %d steps, the summary is %+v", progress, summary)
	}
	expect(t, job.notes, `"session" was to expire at `, `"h" now has no deadline`, `XCFGSET "aged" MAXAGE 3600000 MAXLEN 0 MAXBYTES 0 KEEPREF`)
	must.Succeed(t, wire.Poll(func() (bool, error) { return conn.Ask(t, "XLEN jobs", "XLEN jobs:g:dead") == "200\n101", nil }))
	contents.RequireSame(t, "the data", conn.Ask(t, "EXISTS gone", "PTTL session", "PEXPIRETIME lasting", "HPTTL h FIELDS 3 gone late stays", "XLEN aged", "XLEN unread"),
		"0\n-1\n4102444800000\n[-2, -1, -1]\n1\n1")
	expect(t, conn.Ask(t, "XCFGGET unread"), `"maxage", 3600000`)

	conn.Must(t, "FLUSHALL")
	job.SkipExpired, job.Patterns = true, []string{"session", "jobs"}
	if summary := job.mustRun(t); summary.Restored != 1 || summary.Expired != 1 {
		t.Errorf("the summary is %+v", summary)
	}
	expect(t, job.notes, `"jobs" has dead letters in "jobs:g:dead", which no pattern matches`)
}

func TestLargeKeysFitTheSmallestBudget(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it moves 100 MB")
	}
	fill := repeat(10000, "local v = string.rep(i, 250) redis.call('RPUSH', 'list', v) redis.call('XADD', 'stream', '*', 'v', v) "+
		"redis.call('XADD', 'ordered', '*', 'key', i % 2)")
	folder := folderWith(t, fill, fill, fill, fill, fill, "XGROUP CREATE stream g 0", "XGROUP CREATE ordered g 0", "XGROUP CONFIG ordered g ORDERBY key",
		repeat(50, "redis.call('XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', 1000, 'STREAMS', 'stream', '>')"),
		repeat(20, "redis.call('XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 'ordered', '>')"), "SETRANGE text 13000000 x")
	server := servers.Millrace(t, "--memory-budget", "128mb")
	job := newKeyJob(folder, server.Addr())
	job.PieceBytes = 0
	job.mustFail(t, `"text" was not restored: ERR the string is longer than 'proto-max-bulk-len'`)
	conn := wire.Connect(t, server.Addr())
	contents.RequireSame(t, "the data", conn.Ask(t, "DBSIZE", "LLEN list", "XLEN stream"), "3\n50000\n50000")
	expect(t, conn.Ask(t, "XINFO GROUPS stream", "XINFO GROUPS ordered"), `"pending", 50000`, `"pending", 2,`, `"lag", 49998`)
}

func TestKeysGoThroughAFollower(t *testing.T) {
	t.Parallel()
	folder := folderWith(t, "SELECT 3", repeat(200, "redis.call('RPUSH', 'list', i)"))
	cluster := servers.StartCluster(t, "secret")
	leader, follower := cluster.Leader(), cluster.Followers()[0]
	admin := cluster.Connect(leader)
	must.Succeed(t, wire.Poll(func() (bool, error) {
		return strings.Contains(admin.Ask(t, "INFO persistence"), "millrace_data_format:2"), nil
	}))
	job := newKeyJob(folder, follower.Addr())
	job.Server.Password = "secret"
	job.mustRun(t)
	leader.Kill()
	contents.RequireSame(t, "the list", cluster.Connect(cluster.Leader()).Ask(t, "SELECT 3", "LLEN list", "LINDEX list -1"), "+OK\n200\n\"200\"")
}

func TestKeysGoIntoAndOutOfShards(t *testing.T) {
	t.Parallel()
	folder := folderWith(t, repeat(300, "redis.call('SET', 'k' .. i, i) redis.call('RPUSH', 'list' .. i % 4, i)"),
		"XADD orders 1-0 item book", "XGROUP CREATE orders pack 0", "XGROUP CONFIG orders pack ACKWAIT 1h MAXDELIVER 3",
		"XREADGROUP GROUP pack c STREAMS orders >", "XNACK orders pack FATAL IDS 1 1-0", "XREAD BLOCK 0 STREAMS orders:pack:dead 0", "SELECT 1", "SET elsewhere v")
	nodes := servers.StartSharded(t, 2, 3)
	newKeyJob(folder, nodes[1].Addr()).mustFail(t, `"orders:pack:dead" is now "{orders}:pack:dead"`, "the keys of database 1 were not restored")
	contents.RequireSame(t, "the data", nodes[0].Routed("GET k1", "GET k300", "LLEN list0", "LLEN list3", "XREDRIVE {orders}:pack:dead"), "\"1\"\n\"300\"\n75\n75\n1")

	backup, lone := t.TempDir(), servers.Millrace(t)
	servers.Run(t, 0, "backup", backup, "--port", strconv.Itoa(nodes[0].Port))
	job := newKeyJob(filepath.Join(backup, durable.FolderName), lone.Addr())
	job.mustRun(t)
	contents.RequireSame(t, "the data", wire.Connect(t, lone.Addr()).Ask(t, "DBSIZE", "XREADGROUP GROUP pack c STREAMS orders >"),
		"306\n"+`[["orders", [["1-0", ["item", "book"]]]]]`)
	must.Succeed(t, os.RemoveAll(filepath.Join(job.Folder, "shards", "1")))
	job.mustFail(t, "no shard here has the slots")
}

func TestRestoringKeysNeedsTheirRights(t *testing.T) {
	t.Parallel()
	folder := folderWith(t, repeat(100, "redis.call('RPUSH', 'app:list', i)"), "SET secret v",
		"XGROUP CREATE app:jobs g 0 MKSTREAM", "XGROUP CONFIG app:jobs g DEADLETTER secret:dead")
	server := servers.Millrace(t, "--user", "app", "on", ">secret", "~app:*", "+millrace.restore")
	job := newKeyJob(folder, server.Addr())
	job.Server.User, job.Server.Password = "app", "secret"
	job.mustFail(t, `"secret" was not restored: NOPERM`, `"app:jobs" was not restored: NOPERM`)
	contents.RequireSame(t, "the keys", wire.Connect(t, server.Addr()).Ask(t, "KEYS *"), `["app:list"]`)
}
