package servers

import (
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/replica/topology"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/wire"
)

// ReserveRange returns the first of 15 free ports in a row, from between those of ReservePorts
// and those that the system hands out. The test holds the 16th, which keeps all other tests away.
func ReserveRange(t testing.TB) int {
	t.Helper()
	const lowest, end, size = 30000, 32768, 16
	listen := func(port int) (*net.TCPListener, error) {
		return net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	}
	for first := lowest; first+size <= end; first += size {
		lock, err := listen(first + size - 1)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = lock.Close() })
		for port := first; port < first+size-1 && err == nil; port++ {
			var probe *net.TCPListener
			if probe, err = listen(port); err == nil {
				err = probe.Close()
			}
		}
		if err == nil {
			return first
		}
	}
	t.Fatal("no range of ports is free")
	return 0
}

// Node starts Millrace in a child process that advertises a port from ReserveRange.
func Node(t testing.TB, port int, flags ...string) *Process {
	t.Helper()
	return startNode(t, millraceProcess, port, flags)
}

func startNode(t testing.TB, newProcess processMaker, port int, flags []string) *Process {
	t.Helper()
	p := newProcess(t, append([]string{"--advertise", loopback(port)}, flags...))
	p.prepare(t)
	p.Port = port
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the log of %s:\n%s", p.Addr(), p.Log())
		}
	})
	p.Start()
	return p
}

// StartSharded returns the nodes of a sharded cluster, once it has settled.
func StartSharded(t testing.TB, size, shards int, flags ...string) []*Process {
	t.Helper()
	return startSharded(t, millraceProcess, size, shards, flags)
}

func startSharded(t testing.TB, newProcess processMaker, size, shards int, flags []string) (nodes []*Process) {
	t.Helper()
	ports, peers := make([]int, size), make([]string, size)
	for i := range size {
		ports[i] = ReserveRange(t)
		peers[i] = loopback(ports[i])
	}
	for _, port := range ports {
		nodes = append(nodes, startNode(t, newProcess, port, append([]string{"--shards", strconv.Itoa(shards), "--peers", strings.Join(peers, ",")}, flags...)))
	}
	for _, p := range nodes {
		AwaitSettled(t, p)
	}
	return nodes
}

// AwaitSettled returns a node's map once all shards have leaders, spread evenly, and nothing is under way.
func AwaitSettled(t testing.TB, p *Process) (m topology.Map) {
	t.Helper()
	must.Succeed(t, wire.Poll(func() (bool, error) {
		conn, err := wire.Dial(p.Addr())
		if err != nil {
			return false, err
		}
		defer conn.Close()
		reply, err := conn.Do("MILLRACE.SHARDS", "MAP")
		if err != nil || reply.Null {
			return false, nil // A connection may end while the cluster forms.
		}
		m = topology.Map{}
		err = json.Unmarshal([]byte(reply.Text), &m)
		return isSettled(&m), err
	}))
	return m
}

func isSettled(m *topology.Map) bool {
	leads := make([]int, len(m.Nodes))
	for _, s := range m.Shards {
		leader := slices.IndexFunc(m.Nodes, func(n topology.Node) bool { return s.LedBy(n.ID) })
		if leader < 0 || slices.ContainsFunc(s.Members, func(member topology.Member) bool { return !member.Online }) {
			return false
		}
		leads[leader]++
	}
	return len(m.Shards) > 0 && m.HasControl && m.Task == "" && slices.Max(leads)-slices.Min(leads) < 2
}
