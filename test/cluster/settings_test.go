package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// rotationLoad is clients that count, and know whether a command of theirs has failed.
type rotationLoad struct {
	t        *testing.T
	password atomic.Pointer[string]
	// signingIn is held for reading from when a client takes the password until it has used it.
	signingIn sync.RWMutex
	counted   atomic.Int64
	stopped   atomic.Bool
}

// run opens a new connection after each perConnection commands.
func (l *rotationLoad) run(address string, perConnection int) {
	for !l.stopped.Load() && !l.t.Failed() {
		conn, err := wire.Dial(address)
		if err != nil {
			l.t.Error(err)
			return
		}
		l.signingIn.RLock()
		l.do(conn, "AUTH", *l.password.Load())
		l.do(conn, "EXISTS", "n")
		l.signingIn.RUnlock()
		for i := 0; i < perConnection && !l.stopped.Load() && !l.t.Failed(); i++ {
			l.do(conn, "INCR", "n")
			l.counted.Add(1)
		}
		_ = conn.Close()
	}
}

func (l *rotationLoad) do(conn *wire.Conn, args ...string) {
	if reply, err := conn.Do(args...); err != nil || reply.Err() != nil {
		l.t.Errorf("%s at %s: %q, %v", args[0], conn.RemoteAddr(), reply.Text, err)
	}
}

func (l *rotationLoad) awaitMore() {
	enough := l.counted.Load() + 50
	must.Succeed(l.t, wire.Poll(func() (bool, error) { return l.counted.Load() >= enough || l.t.Failed(), nil }))
}

// These are the manual's steps, taken at each member in turn.
func TestAPasswordIsRotatedUnderLoad(t *testing.T) {
	cluster := servers.StartCluster(t, password)
	awaitOnEach(t, cluster, "millrace_data_format:2", "INFO persistence") // Each has its copy of the data.
	load := &rotationLoad{t: t}
	load.password.Store(new(password))
	var running sync.WaitGroup
	stop := func() {
		load.stopped.Store(true)
		running.Wait()
	}
	defer stop()
	for _, member := range cluster.Members {
		running.Go(func() { load.run(member.Addr(), 3) })
		running.Go(func() { load.run(member.Addr(), 1<<30) })
	}
	var admin talker
	for i, member := range cluster.Members {
		old, next := *load.password.Load(), "rotated"+strconv.Itoa(i)
		load.awaitMore()
		admin = dial(t, member.Addr()).say("AUTH "+old, "+OK").say("ACL SETUSER default >"+next, "+OK")
		load.signingIn.Lock()
		load.password.Store(&next)
		load.signingIn.Unlock()
		load.awaitMore()
		admin.say("CONFIG SET requirepass "+next, "+OK")
		for _, each := range cluster.Members {
			dial(t, each.Addr()).say("AUTH "+next, "+OK").say("CONFIG GET requirepass", `["requirepass", "`+next+`"]`).refuses("AUTH "+old, "WRONGPASS")
		}
	}
	load.awaitMore()
	stop()
	admin.say("GET n", fmt.Sprintf(`"%d"`, load.counted.Load()))
}

// startFromFiles starts a cluster whose members each have a configuration file.
func startFromFiles(t *testing.T, text string, flags ...string) (members []*servers.Process, files []string) {
	ports := servers.ReservePorts(t, 3)
	var peers []string
	for _, port := range ports {
		peers = append(peers, "127.0.0.1:"+strconv.Itoa(port))
	}
	for i, port := range ports {
		dir := t.TempDir()
		file := filepath.Join(dir, "millrace.conf")
		must.Succeed(t, os.WriteFile(file, []byte(text), 0o600))
		own := []string{file, "--dir", dir, "--port", strconv.Itoa(port), "--advertise", peers[i], "--peers", strings.Join(peers, ",")}
		member := servers.Millrace(t, append(own, flags...)...)
		member.Port = port
		members, files = append(members, member), append(files, file)
	}
	for _, member := range members {
		signIn(t, member.Addr()).await("INFO persistence", contains("millrace_data_format:2"))
	}
	return members, files
}

func TestARewrittenFileIsNoEdit(t *testing.T) {
	members, files := startFromFiles(t, "requirepass "+password+"\nmasterauth "+password+"\n", "--timeout", "100")
	admin := signIn(t, members[1].Addr()).say("CONFIG SET requirepass second timeout 200", "+OK")
	for i, member := range members {
		dial(t, member.Addr()).say("AUTH second", "+OK").say("CONFIG REWRITE", "+OK")
		if text := string(must.Get(os.ReadFile(files[i]))); !strings.HasPrefix(text, "requirepass second\nmasterauth second\n") {
			t.Errorf("the file reads:\n%s", text)
		}
	}
	admin.say("CONFIG SET requirepass third", "+OK")
	restart := func(member *servers.Process) {
		member.Stop()
		member.Start()
	}
	for _, member := range members {
		restart(member)
		c := dial(t, member.Addr())
		c.await("AUTH third", "+OK")
		c.await("SET k v", "+OK")
		c.say("CONFIG GET timeout", `["timeout", "200"]`).refuses("AUTH second", "WRONGPASS")
		if strings.Contains(member.Log(), "were edited") {
			t.Errorf("the log reads:\n%s", member.Log())
		}
	}

	// Going back to what the file first said is an edit.
	must.Succeed(t, os.WriteFile(files[0], []byte("requirepass "+password+"\n"), 0o600))
	restart(members[0])
	dial(t, members[2].Addr()).await("AUTH "+password, "+OK")
}

func TestASavedACLFileIsNoEdit(t *testing.T) {
	aclFile := filepath.Join(t.TempDir(), "users.acl")
	must.Succeed(t, os.WriteFile(aclFile, []byte("user default on >"+password+" ~* &* +@all\n"), 0o600))
	primary := servers.Millrace(t, "--aclfile", aclFile)
	servers.Millrace(t, "--masterauth", password, "--replicaof", "127.0.0.1", strconv.Itoa(primary.Port))
	admin := signIn(t, primary.Addr())
	admin.await("INFO replication", contains("connected_slaves:1"))
	admin.say("ACL SETUSER worker on >old", "+OK").say("ACL SAVE", "+OK").say("ACL SETUSER worker <old >new", "+OK")
	primary.Stop()
	primary.Start()
	dial(t, primary.Addr()).say("AUTH worker new", "+OK").refuses("AUTH worker old", "WRONGPASS")
}
