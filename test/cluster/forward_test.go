package cluster

import (
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// A pair is the leader and a follower of a cluster that several tests share.
type pair struct{ leader, follower *servers.Process }

func (p pair) connect(t *testing.T) (direct, forwarded talker) {
	return signIn(t, p.leader.Addr()), signIn(t, p.follower.Addr())
}

func TestFollowerForwards(t *testing.T) {
	t.Parallel()
	cluster := servers.StartCluster(t, password)
	for name, test := range map[string]func(pair, *testing.T){
		"the session's settings": pair.settings, "local commands in order": pair.localCommands, "rights": pair.rights,
		"transactions": pair.transactions, "blocking reads": pair.blocking, "pushes": pair.pushes,
		"long pipelines and replies": pair.bulk, "CLIENT KILL": pair.kill, "READONLY": pair.readOnly, "roles": pair.roles,
		"an RDB file": pair.rdbFile, "a peer with a reserved ID": pair.reservedID,
	} {
		t.Run(name, func(t *testing.T) { test(pair{cluster.Leader(), cluster.Followers()[0]}, t) })
	}
}

func (p pair) settings(t *testing.T) {
	direct, c := p.connect(t)
	c.send("SELECT 3", "CLIENT SETNAME early", "HELLO 3", "CLIENT REPLY SKIP", "HSET h f v", "HGETALL h").
		expect("+OK", "+OK", "?", `{"f": "v"}`)
	c.say("CLIENT INFO", contains("addr="+c.LocalAddr().String()+" .* name=early .* db=3 .* resp=3"))
	direct.say("SELECT 3", "+OK").say("HGET h f", `"v"`)

	// What changes at the leader also holds for local commands.
	c.send("HELLO 2", "CONFIG GET databases").expect("?")
	if reply, _ := c.next("?"); reply.Kind != '*' {
		t.Errorf("a local reply after HELLO 2 is %s", wire.Format(reply))
	}
	c.say("RESET", "+RESET").refuses("INFO", "NOAUTH")
	c.refuses("GET h", "NOAUTH")
}

func (p pair) localCommands(t *testing.T) {
	_, c := p.connect(t)
	port := fmt.Sprintf(`["port", "%d"]`, p.follower.Port)
	c.send("INCR order", "CONFIG GET port", "INCR order", "SAVE", "INCR order", "QUIT", "INCR order").
		expect("1", port, "2", "+OK", "3", "+OK", "closed")

	_, c = p.connect(t)
	c.send("INCR order", "*x").expect("4", "-ERR Protocol error: invalid multibulk length", "closed")
}

func (p pair) rights(t *testing.T) {
	direct, _ := p.connect(t)
	direct.say("ACL SETUSER worker on >pw ~jobs:* +@all -@admin", "+OK")
	c := dial(t, p.follower.Addr())
	c.refuses("SET jobs:1 v", "NOAUTH")
	c.await("AUTH worker pw", "+OK")
	c.say("SET jobs:1 v", "+OK").refuses("SET other v", "NOPERM")
	c.refuses("CONFIG GET port", "NOPERM")

	const asDefault = `MILLRACE.FORWARD a:1 b:2 '"default" "" "" "" true false false false false 0 0'`
	c.refuses(asDefault, "NOPERM")
	dial(t, p.leader.Addr()).say("AUTH worker pw", "+OK").refuses(asDefault, "NOPERM")
	direct.refuses(strings.Replace(asDefault, "0 0", "99 0", 1), "ERR invalid client profile")

	direct.say("ACL DELUSER worker", "1")
	c.expect("closed")
}

func (p pair) transactions(t *testing.T) {
	direct, c := p.connect(t)
	c.send("MULTI", "INCR tx", "PING", "INCR tx", "EXEC").expect("+OK", "+QUEUED", "+QUEUED", "+QUEUED", "[1, +PONG, 2]")
	c.say("WATCH tx", "+OK")
	direct.say("INCR tx", "3")
	c.send("MULTI", "INCR tx", "EXEC").expect("+OK", "+QUEUED", "nil-array")
	c.say("MULTI", "+OK").refuses("CONFIG SET timeout 1", "ERR 'config|set' concerns one server")
	c.refuses("EXEC", "EXECABORT")
}

func (p pair) blocking(t *testing.T) {
	direct, c := p.connect(t)
	awaitBlocked := func(n int) { direct.await("INFO clients", contains("blocked_clients:"+strconv.Itoa(n))) }
	c.send("BLPOP queue 0", "ROLE")
	awaitBlocked(1)
	direct.say("RPUSH queue a", "1")
	c.expect(`["queue", "a"]`, `["slave", ?, ?, ?, ?]`)

	id := c.Must(t, "CLIENT", "ID").Text
	c.send("BLPOP queue 0")
	awaitBlocked(1)
	signIn(t, p.follower.Addr()).say("CLIENT UNBLOCK "+id, "1")
	c.expect("nil-array")

	// A client that has hung up gets its earlier replies, and takes nothing.
	c.send("INCR last", "BLPOP queue 0")
	if err := c.Conn.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	c.expect("1", "closed")
	direct.say("RPUSH queue b", "1").say("LLEN queue", "1")
}

func (p pair) pushes(t *testing.T) {
	direct, c := p.connect(t)
	c.say("HELLO 3", "?").say("CLIENT TRACKING ON", "+OK").say("GET cached", "nil")
	direct.say("SET cached v", "+OK")
	c.expect(`push["invalidate", ["cached"]]`).say("SUBSCRIBE news", `push["subscribe", "news", 1]`)

	// Local replies must fall between messages, also those that look like the leader's marks.
	message, counts := strings.Repeat("\r\n@1\r\n", 100_000), map[byte]int{}
	const rounds = 10
	for range rounds {
		direct.Must(t, "PUBLISH", "news", message)
		c.send("LASTSAVE")
	}
	for range 2 * rounds {
		reply, _ := c.next("?")
		counts[reply.Kind]++
		if reply.Kind == '>' && reply.Elements[2].Text != message {
			t.Fatal("a message was changed")
		}
	}
	if counts['>'] != rounds || counts[':'] != rounds {
		t.Errorf("replies by type: %v", counts)
	}
}

func (p pair) bulk(t *testing.T) {
	_, c := p.connect(t)
	const entries = 20_000
	value := strings.Repeat("v", 400)
	// Nothing is read until all is written, and the range is sent in pieces.
	c.send(append(slices.Repeat([]string{"XADD long * f " + value}, entries), "XRANGE long - +", "LASTSAVE", "XLEN long")...)
	for range entries {
		c.expect("?string")
	}
	if reply, _ := c.next("?"); len(reply.Elements) != entries || reply.Elements[entries-1].Elements[1].Elements[1].Text != value {
		t.Fatalf("the range has %d entries", len(reply.Elements))
	}
	c.expect("?int", strconv.Itoa(entries))
}

// The file's raw bytes must not pass through the relay, which would obey this value.
func (p pair) rdbFile(t *testing.T) {
	_, c := p.connect(t)
	const value = "\n@x\r\n"
	c.Must(t, "SET", "exported", value)
	c.say("READONLY", "+OK").await("EXISTS exported", "1")
	c.say("REPLCONF capa eof rdb-only 1", "+OK").send("SYNC", "QUIT")
	if err := c.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	file, err := io.ReadAll(c.Conn.Conn)
	if err != nil || !strings.Contains(string(file), value) || !strings.HasSuffix(string(file), "+OK\r\n") {
		t.Errorf("got %d bytes without the value or the end, and the error %v", len(file), err)
	}
}

func (p pair) reservedID(t *testing.T) {
	dialer := peer.Dialer{Network: &net.Dialer{}, Password: password}
	for _, id := range []uint64{0, math.MaxUint64} {
		_, err := dialer.Ask(t.Context(), p.leader.Addr(), peer.Hello{Purpose: peer.ToJoin, ID: id, Address: p.follower.Addr()})
		if err == nil || !strings.Contains(err.Error(), "no server's ID") {
			t.Errorf("joining as %d: %v", id, err)
		}
	}
}

func (p pair) kill(t *testing.T) {
	direct, c := p.connect(t)
	c.say("EXISTS nothing", "0")
	direct.say("CLIENT KILL "+c.LocalAddr().String(), "+OK")
	c.expect("closed")
}

func (p pair) readOnly(t *testing.T) {
	direct, c := p.connect(t)
	c.say("READONLY", "+OK").say("SET near abc", "+OK").await("STRLEN near", "3")
	if stats := direct.Must(t, "INFO", "commandstats").Text; strings.Contains(stats, "cmdstat_strlen") {
		t.Error("the leader ran the read")
	}
	// Only the leader may store a count.
	c.say("PFADD seen a b", "1").await("PFCOUNT seen", "2")
	c.say("GETBIT seen 120", "1")
	direct.say("PFCOUNT seen", "2")
	c.await("GETBIT seen 120", "0")
	c.send("XREAD BLOCK 0 STREAMS nearby 0")
	signIn(t, p.follower.Addr()).await("INFO clients", contains("blocked_clients:1"))
	direct.say("XADD nearby 1-1 f v", `"1-1"`)
	c.expect(`[["nearby", [["1-1", ["f", "v"]]]]]`)
	c.say("READWRITE", "+OK").say("PFCOUNT seen", "2")
	direct.say("INFO commandstats", contains("cmdstat_pfcount:calls=2,"))
}

func (p pair) roles(t *testing.T) {
	direct, c := p.connect(t)
	c.say("SET copied v", "+OK").say("WAIT 2 0", "2").say("WAITAOF 1 2 0", "[1, 2]").say("WAIT 3 20", "2")
	c.say("ROLE", fmt.Sprintf(`["slave", "127.0.0.1", %d, "connected", 1..]`, p.leader.Port))
	c.say("INFO replication", contains(fmt.Sprintf(`role:slave.*master_port:%d\s+master_link_status:up`, p.leader.Port)))
	direct.say("ROLE", `["master", 1.., [["127.0.0.1", ?, ?], ["127.0.0.1", ?, ?]]]`)
	direct.say("INFO replication", contains(`role:master\s+connected_slaves:2`))
	for want, conn := range map[string]talker{"master": direct, "replica": c} {
		if role := wire.Field(conn.Must(t, "HELLO"), "role").Text; role != want {
			t.Errorf("HELLO says %s, want %s", role, want)
		}
	}
	c.refuses("REPLICAOF NO ONE", "ERR this server votes")
	c.refuses("MILLRACE.GROUP DETACH", "ERR this server's cluster has a leader")
}
