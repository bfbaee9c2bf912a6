package command

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// coldValues returns two keys of each kind, all too large for the index. The lists have
// several chunks, and the hash "due" has a field that expires after a second.
func coldValues() *memoryStore {
	r := newRig(newMemoryStore(), 0)
	r.engine.Keyspace().Upgrade()
	c, long := r.connect(), strings.Repeat("x", 300)
	for _, n := range []string{"1", "2"} {
		c.do("SET t"+n+" "+long, "HSET h"+n+" a 1 b "+long, "SADD s"+n+" a "+n+" "+long, "ZADD z"+n+" 1 a 2 "+long)
		for i := range 12 {
			c.do(fmt.Sprintf("RPUSH l%s %d %02000d", n, i%5, i))
		}
	}
	c.do("HSET due a 1 b "+long, "HPEXPIRE due 1000 FIELDS 1 a", "RPUSH order 1 2", "EXPIRE t2 100")
	return r.checkpoint()
}

func TestACommandThatCannotReadAValueChangesNothing(t *testing.T) {
	store := coldValues()
	trials := []readTrial{{line: "BLMOVE later l1 LEFT LEFT 0", wake: "RPUSH later a"}}
	for _, line := range []string{
		"GET t1", "MGET t1 t2", "APPEND t1 a", "SET t1 a GET", "SET t1 a IFNE b", "GETDEL t1", "GETEX t1 EX 5", "BITOP XOR t1 t1 t2", "LCS t1 t2 LEN",
		"EXPIRE h1 5", "PERSIST t2", "RENAME h1 t1", "MOVE s1 1", "COPY l1 t1 REPLACE", "COPY z1 z2 REPLACE", "DUMP l1", "DUMP z1",
		"OBJECT ENCODING s1", "SORT order BY h*->a GET t* STORE l1", "SORT l1 ALPHA STORE l2",
		"HSET h1 a 2 c 3", "HGETALL h1", "HGETDEL h1 FIELDS 2 a b", "HSCAN h1 0", "HPERSIST due FIELDS 1 a",
		"SMOVE s1 s2 1", "SUNIONSTORE s1 s1 s2", "ZUNIONSTORE z2 3 z1 z2 s1", "ZRANGESTORE z2 z1 0 -1", "ZMPOP 2 z1 z2 MIN COUNT 2",
		"LPUSH l1 a b", "RPOP l1", "LPOP l1 11", "LMPOP 2 l1 l2 RIGHT COUNT 11", "LMOVE l1 l2 LEFT RIGHT", "LMOVE l1 l1 RIGHT LEFT",
		"LMOVE l1 new LEFT LEFT", "LTRIM l1 3 18", "LREM l1 0 1", "LREM l1 -2 0", "LSET l1 11 a", "LINSERT l1 AFTER 4 a", "LRANGE l1 0 -1",
		"LMOVEM l1 l2 LEFT RIGHT COUNT 11 BULK", "LMOVEM l1 l1 RIGHT LEFT EXACTLY 8 OBO", "LMOVEM l1 new LEFT LEFT COUNT 8 OBO",
		"ZMOVE z1 z2 MAX", "GEOSEARCHSTORE z2 z1 FROMMEMBER a BYRADIUS 1 km",
	} {
		trials = append(trials, readTrial{line: line})
	}
	for _, trial := range trials {
		t.Run(trial.line, func(t *testing.T) {
			t.Parallel()
			contexts := []string{"alone", "transaction", "script"}
			if trial.wake != "" {
				contexts = []string{"woken"}
			}
			for _, context := range contexts {
				if trial.check(t, store, context, noCache) == 0 {
					t.Errorf("%s: it reads nothing", context)
				}
			}
		})
	}
}

func failAlways(int, checkpoint.BlockKey) bool { return true }

// Otherwise damage would leave a key that can be neither used nor removed.
func TestNamesNeedNoValue(t *testing.T) {
	r := newRig(coldValues(), noCache)
	r.fails = failAlways
	c := r.connect()
	for _, step := range [][2]string{
		{"TYPE h1", "hash"}, {"TTL t2", "100"}, {"EXISTS l1 s1", "2"}, {"KEYS z1", "z1"}, {"SCAN 0 COUNT 99 MATCH s1 TYPE set", "0 s1"},
		{"GET h1", "WRONGTYPE Operation against a key holding the wrong kind of value"},
		{"MSET t1 a l2 b", "OK"}, {"SET t2 c KEEPTTL", "OK"}, {"TTL t2", "100"}, {"MGET t1 l2 t2", "a b c"},
		{"DEL h1 l1", "2"}, {"FLUSHALL", "OK"}, {"DBSIZE", "0"},
	} {
		if got := c.do(step[0]); got != step[1] {
			t.Errorf("%s gave %q, want %q", step[0], got, step[1])
		}
	}
	const lists = 2 // Dropping one tries to read its length, to note it if it is large.
	if k := r.engine.Keyspace(); len(r.reads) != lists || k.Memory() != 0 || k.Pinned() != 0 || k.ColdKeys() != 0 {
		t.Errorf("after %d reads, %d bytes, %d pinned bytes and %d cold keys are left", len(r.reads), k.Memory(), k.Pinned(), k.ColdKeys())
	}
}

func TestOthersAreServedWhileAValueIsFetched(t *testing.T) {
	r := newRig(coldValues(), noCache)
	first, second, other := r.connect().send("HGET", "h1", "a"), r.connect().send("HLEN", "h1"), r.connect()
	if !first.Waiting() || !second.Waiting() || other.send("TYPE", "h1").receive() != "hash" {
		t.Fatal("the readers did not wait, or the other client did")
	}
	r.finishJobs()
	if got := fmt.Sprint(first.receive(), " ", second.receive(), " ", len(r.reads), r.engine.Keyspace().Stats.Hits); got != "1 2 1 3" {
		t.Errorf("the replies, the reads and the hits are %s", got)
	}
}

// prefetch tells of the requests that follow the one which waits.
func (c *rigClient) prefetch(lines ...string) {
	var requests [][][]byte
	for _, line := range lines {
		requests = append(requests, bytes.Fields([]byte(line)))
	}
	c.PrefetchPipeline(slices.Values(requests))
}

func TestTheValuesOfAPipelineAreFetchedTogether(t *testing.T) {
	r := newRig(coldValues(), noCache)
	c := r.connect().send("STRLEN", "t1")
	c.prefetch("GET t1", "HLEN h1", "HGET h1 a", "TYPE h2", "SET z1 a", "GET t2", "GET missing", "SELECT 1", "HLEN h2")
	const jobs = 2 * 2 // Each has its work and its end.
	if len(r.jobs) != jobs {
		t.Errorf("there are %d halves of jobs", len(r.jobs))
	}
	r.finishJobs()
	if got := fmt.Sprint(c.receive(), " ", len(r.reads), r.engine.Keyspace().Stats.Hits); got != "300 3 1" {
		t.Errorf("the reply, the reads and the hits are %s", got)
	}
	if c.send("HLEN", "h1").Waiting() || c.send("GET", "t2").Waiting() {
		t.Error("a value of the pipeline is still cold")
	}
}

func TestAPipelineThatOverwritesAValueIgnoresItsFetch(t *testing.T) {
	r := newRig(coldValues(), noCache)
	c := r.connect().send("HLEN", "h1")
	c.prefetch("SET t1 new", "GET t1")
	for _, job := range r.jobs[:3] { // The old value has been read, and has yet to reach the loop.
		job()
	}
	r.jobs = r.jobs[3:]
	replies := c.receive() + " " + c.do("SET t1 new")
	if got := replies + " " + c.do("GET t1"); got != "2 OK new" {
		t.Errorf("the replies are %q", got)
	}
}

func TestAFetchThatIsOvertakenIsDropped(t *testing.T) {
	for write, want := range map[string]string{"HSET h1 a 2": "2", "DEL h1": "nil", "RENAME due h1": "1"} {
		r := newRig(coldValues(), noCache)
		reader, writer := r.connect().send("HGET", "h1", "a"), r.connect()
		r.jobs[0]()
		r.jobs = r.jobs[1:]
		// A script that declares no key does not wait for the fetch.
		writer.send(strings.Fields("EVAL return(redis.call(unpack(ARGV))) 0 " + write)...)
		r.finishJobs()
		if got := reader.receive(); got != want {
			t.Errorf("after %s the reader got %q", write, got)
		}
	}
}

func TestTheFieldsOfAColdHashExpire(t *testing.T) {
	r := newRig(coldValues(), noCache)
	r.fails = failAlways
	r.pass(2 * time.Second)
	r.fails = nil
	r.pass(time.Minute)
	if got := r.engine.Keyspace().Stats.ExpiredFields; got != 1 {
		t.Errorf("%d fields expired", got)
	}
}

func TestAColdListIsNotReadIntoOneReply(t *testing.T) {
	r := newRig(coldValues(), noCache)
	r.engine.Config.MaxReplySize = 10_000
	c := r.connect()
	for _, line := range []string{"LPOP l1 20", "SORT l1 ALPHA LIMIT 0 1"} {
		if got := c.do(line); !strings.Contains(got, "max-reply-size") {
			t.Errorf("%s gave %.40q", line, got)
		}
	}
	if got := c.do("LPOP l1 1", "LLEN l1"); got != "23" {
		t.Errorf("%s elements are left", got)
	}
}
