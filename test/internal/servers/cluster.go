package servers

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/millrace/millrace/test/internal/wire"
)

// A Cluster is three Millrace processes that replicate, each with a Sentinel port.
type Cluster struct {
	Members   []*Process
	Sentinels []string // the address of each member's Sentinel port
	Password  string   // with which Connect signs in

	t testing.TB
}

// StartCluster returns once the cluster has a leader. password may be empty.
func StartCluster(t testing.TB, password string, flags ...string) *Cluster {
	t.Helper()
	return startCluster(t, millraceProcess, password, flags)
}

func startCluster(t testing.TB, newProcess processMaker, password string, flags []string) *Cluster {
	t.Helper()
	const size = 3
	c, ports := &Cluster{t: t, Password: password}, ReservePorts(t, 2*size)
	var peers []string
	for i := range size {
		peers, c.Sentinels = append(peers, loopback(ports[i])), append(c.Sentinels, loopback(ports[size+i]))
	}
	for i := range size {
		p := newProcess(t, slices.Concat([]string{
			"--advertise", peers[i], "--peers", strings.Join(peers, ","), "--sentinel-port", strconv.Itoa(ports[size+i]),
			"--requirepass", password, "--masterauth", password,
		}, flags))
		p.prepare(t)
		p.Port = ports[i]
		p.Start()
		c.Members = append(c.Members, p)
	}
	t.Cleanup(func() {
		for _, p := range c.Members {
			if t.Failed() {
				t.Logf("the log of %s:\n%s", p.Addr(), p.Log())
			}
		}
	})
	c.Leader()
	return c
}

// Connect returns a connection to a member, signed in.
func (c *Cluster) Connect(p *Process) *wire.Conn {
	c.t.Helper()
	conn := wire.Connect(c.t, p.Addr())
	if c.Password != "" {
		conn.Must(c.t, "AUTH", c.Password)
	}
	return conn
}

// Leader waits until all the members that run agree on a leader, and returns it.
func (c *Cluster) Leader() (leader *Process) {
	c.t.Helper()
	err := wire.Poll(func() (bool, error) {
		leader = nil
		named := map[string]bool{}
		for _, p := range c.Members {
			if !p.Running() {
				continue
			}
			conn := c.Connect(p)
			view := conn.Must(c.t, "MILLRACE.GROUP", "VIEW")
			named[wire.Field(view, "leader").Text] = true
			if wire.Field(view, "role").Text == "leader" {
				leader = p
			}
			_ = conn.Close()
		}
		return leader != nil && len(named) == 1, nil
	})
	if err != nil {
		c.t.Fatalf("the cluster has no leader: %v", err)
	}
	return leader
}

// Followers waits as Leader does, and returns the other members that run.
func (c *Cluster) Followers() []*Process {
	c.t.Helper()
	leader := c.Leader()
	return slices.DeleteFunc(slices.Clone(c.Members), func(p *Process) bool { return p == leader || !p.Running() })
}

// portsTried keeps the parallel tests of one process from choosing the same port.
var portsTried atomic.Int64

// ReservePorts returns free ports from below the range that the system hands out, so
// that no outgoing connection takes one while its server is down.
func ReservePorts(t testing.TB, n int) (ports []int) {
	t.Helper()
	const lowest, span, attempts, perProcess = 10000, 20000, 1000, 61
	for range attempts {
		port := lowest + (os.Getpid()*perProcess+int(portsTried.Add(1)))%span
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
		if err != nil {
			continue
		}
		_ = listener.Close()
		ports = append(ports, port)
		if len(ports) == n {
			return ports
		}
	}
	t.Fatal("too few ports are free")
	return nil
}
