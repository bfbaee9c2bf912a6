package migration

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// A peerList is the ports of three servers that name each other, in the order of their addresses.
type peerList []int

func newPeerList(t *testing.T) peerList {
	t.Parallel()
	return servers.ReservePorts(t, 3)
}

func (ports peerList) start(t *testing.T, i int, dir string, flags ...string) *servers.Process {
	var addresses []string
	for _, port := range ports {
		addresses = append(addresses, "127.0.0.1:"+strconv.Itoa(port))
	}
	flags = append(flags, "--dir", dir, "--port", strconv.Itoa(ports[i]), "--advertise", addresses[i], "--peers", strings.Join(addresses, ","))
	server := servers.Millrace(t, flags...)
	server.Port = ports[i]
	return server
}

// importOf returns a folder into which the key k has been imported.
func importOf(t *testing.T, value string) string {
	dir := t.TempDir()
	servers.Run(t, 0, "import", folderWith(t, "dump.rdb", snapshotOf(value)), "--dir", dir)
	return dir
}

// restorer backs up a server that has the key k, and returns a function that copies the backup.
func restorer(t *testing.T) func() string {
	source, backup := servers.Millrace(t), t.TempDir()
	ask(t, source, "SET k same", "XADD jobs * n 1")
	servers.Run(t, 0, "backup", "--port", strconv.Itoa(source.Port), backup)
	return func() string {
		dir := t.TempDir()
		must.Succeed(t, os.CopyFS(dir, os.DirFS(backup)))
		return dir
	}
}

func expectOneGroup(t *testing.T, members ...*servers.Process) {
	t.Helper()
	for _, member := range members {
		await(t, member, "INFO replication", "millrace_members:3")
	}
	for i, member := range members {
		await(t, member, "GET k", `"same"`)
		expect(t, ask(t, member, "INCR n"), strconv.Itoa(i+1))
	}
}

func TestServersWithTheSameDataFormOneGroup(t *testing.T) {
	for _, kind := range []string{"backup", "import", "one empty"} {
		t.Run(kind, func(t *testing.T) {
			peers, restore := newPeerList(t), restorer(t)
			dirs := []string{restore(), restore(), restore()}
			switch kind {
			case "import":
				dirs = []string{importOf(t, "same"), importOf(t, "same"), importOf(t, "same")}
			case "one empty":
				dirs[0] = t.TempDir()
			}
			// Neither sees the other at its first start, as when they start at the same moment.
			last := peers.start(t, 2, dirs[2])
			expect(t, ask(t, last, "ROLE"), `"slave"`)
			last.Kill()
			middle := peers.start(t, 1, dirs[1])
			last.Start()
			expectOneGroup(t, peers.start(t, 0, dirs[0]), middle, last)
		})
	}
}

func TestAMemberCanBeRestoredFromTheBackupThatItsGroupBeganWith(t *testing.T) {
	peers, restore := newPeerList(t), restorer(t)
	first, second, third := peers.start(t, 0, restore()), peers.start(t, 1, t.TempDir()), peers.start(t, 2, t.TempDir())
	expectOneGroup(t, first, second, third)
	must.Succeed(t, wire.Poll(func() (bool, error) {
		return !strings.Contains(ask(t, first, "MILLRACE.GROUP STATUS"), "joining"), nil
	}))
	third.Kill()
	await(t, peers.start(t, 2, restore()), "GET n", `"3"`)
}

func TestServersWithDifferentDataFormNoGroup(t *testing.T) {
	peers := newPeerList(t)
	var started []*servers.Process
	dirs := []string{importOf(t, "0"), importOf(t, "1"), importOf(t, "2")}
	for i, dir := range dirs {
		started = append(started, peers.start(t, i, dir))
		expect(t, ask(t, started[i], "ROLE"), `"slave"`)
	}
	for _, server := range started {
		awaitLog(t, server, "holds other data")
		expect(t, ask(t, server, "ROLE"), `"slave"`)
	}
	// The operator chooses whose data counts. The others have kept theirs.
	expect(t, ask(t, started[0], "MILLRACE.GROUP DETACH", "GET k"), "+OK\n"+`"0"`)
	started[1].Stop()
	expect(t, ask(t, servers.Millrace(t, "--dir", dirs[1]), "GET k"), `"1"`)
}

func TestRestoredServersAskForTheirPasswordThroughout(t *testing.T) {
	peers, restore := newPeerList(t), restorer(t)
	var started []*servers.Process
	for i := range peers {
		started = append(started, peers.start(t, i, restore(), "--requirepass", "secret", "--masterauth", "secret"))
		expect(t, ask(t, started[i], "READONLY", "GET k"), "-NOAUTH Authentication required.\n-NOAUTH")
	}
	for _, server := range started {
		must.Succeed(t, wire.Poll(func() (bool, error) { return strings.Contains(ask(t, server, "AUTH secret", "GET k"), "same"), nil }))
		expect(t, ask(t, server, "GET k"), "-NOAUTH")
	}
}
