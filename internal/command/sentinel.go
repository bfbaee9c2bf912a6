package command

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
)

// A session on the Sentinel port has the server's users and limits, but few of its
// commands, and channels of its own. It only reports: raft chooses the leader.

const sentinelFlags = NoScript | Loading | Stale | AllowBusy

var sentinelCommands = []Command{
	{Name: "sentinel", Arity: -2, Summary: "Says where the leader is. Only on the Sentinel port.", Subcommands: []Command{
		{Name: "get-master-addr-by-name", Arity: 3, Flags: sentinelFlags, run: sentinelAddress,
			Syntax: "name", Summary: "Returns the leader's host and port, or null while this server knows none."},
		{Name: "masters", Arity: 2, Flags: sentinelFlags, run: sentinelMasters,
			Summary: "Describes the leader, in a list of one."},
		{Name: "master", Arity: 3, Flags: sentinelFlags, run: ofThisGroup(writeMaster),
			Syntax: "name", Summary: "Describes the leader."},
		{Name: "replicas", Arity: 3, Flags: sentinelFlags, run: ofThisGroup(writeReplicas),
			Syntax: "name", Summary: "Describes the other members."},
		{Name: "slaves", Arity: 3, Flags: sentinelFlags, run: ofThisGroup(writeReplicas),
			Syntax: "name", Summary: "The old name of REPLICAS."},
		{Name: "sentinels", Arity: 3, Flags: sentinelFlags, run: ofThisGroup(func(c *Call) { c.Out.Array(0) }),
			Syntax: "name", Summary: "Returns an empty list: a server does not know the others' Sentinel ports."},
		helpSubcommand,
	}},
}

// forSentinel takes SENTINEL out of t, and returns the table that has it.
func (t *Table) forSentinel() *Table {
	few := &Table{byName: map[string]*Command{}}
	for _, name := range []string{
		"sentinel", "ping", "auth", "hello", "quit", "reset", "client", "info", "role",
		"subscribe", "psubscribe", "unsubscribe", "punsubscribe",
	} {
		few.byName[name] = t.byName[name]
	}
	delete(t.byName, "sentinel")
	t.top = slices.DeleteFunc(t.top, func(c *Command) bool { return c.Name == "sentinel" })
	return few
}

// BecomeSentinel is for a new session that came through the Sentinel port.
func (s *Session) BecomeSentinel() {
	s.sentinel, s.table, s.topics = true, s.engine.table.sentinel, &s.engine.sentinelTopics
}

// mode is what HELLO and INFO call the server.
func (s *Session) mode() string {
	if s.sentinel {
		return "sentinel"
	}
	return "standalone"
}

// noteLeader publishes +switch-master if the leader is another than before.
func (e *Engine) noteLeader(leader string) {
	previous := e.lastLeader
	if leader == "" || leader == previous {
		return
	}
	if e.lastLeader = leader; previous != "" {
		oldHost, oldPort := splitAddress(previous)
		host, port := splitAddress(leader)
		message := fmt.Appendf(nil, "%s %s %d %s %d", e.config.Replication.SentinelName, oldHost, oldPort, host, port)
		e.publishIn(&e.sentinelTopics, []byte("+switch-master"), message)
	}
}

// master returns the leader, or else the last one, which is then not up.
func (c *Call) master() (host string, port int, up bool) {
	e := c.engine
	if e.standing.Role != replica.Leader || e.standing.Leader != "" {
		host, port = splitAddress(e.lastLeader)
		return host, port, e.standing.Leader != ""
	}
	// A lone server that advertises no address is where the client found it.
	host, _, _ = net.SplitHostPort(c.session.conn.Info().LocalAddr)
	if e.config.PeersUseTLS() {
		return host, e.config.TLS.Port, true
	}
	return host, e.config.Port, true
}

func (c *Call) namesThisGroup() bool {
	return string(c.Args[2]) == c.engine.config.Replication.SentinelName
}

func ofThisGroup(write func(*Call)) func(*Call) error {
	return func(c *Call) error {
		if !c.namesThisGroup() {
			return resp.Error("ERR No such master with that name")
		}
		write(c)
		return nil
	}
}

// sentinelAddress names no leader that is gone, so that the client asks the next server.
func sentinelAddress(c *Call) error {
	if host, port, up := c.master(); up && c.namesThisGroup() {
		c.Out.Strings([]string{host, strconv.Itoa(port)})
	} else {
		c.Out.NullArray()
	}
	return nil
}

func sentinelMasters(c *Call) error {
	c.Out.Array(1)
	writeMaster(c)
	return nil
}

func writeMaster(c *Call) {
	g := c.engine.host.View()
	host, port, up := c.master()
	flags, voters := "master", 0
	if !up {
		flags = "s_down,o_down,master,disconnected"
	}
	for _, m := range g.Members {
		voters += countTrue(m.Voter)
	}
	writeInstance(c.Out, c.engine.config.Replication.SentinelName, host, port, flags,
		"role-reported", "master",
		"config-epoch", strconv.FormatUint(g.Term, 10),
		"num-slaves", strconv.Itoa(max(len(g.Members)-1, 0)),
		"num-other-sentinels", strconv.Itoa(max(voters-1, 0)),
		"quorum", strconv.Itoa(voters/2+1))
}

func writeReplicas(c *Call) {
	masterHost, masterPort, up := c.master()
	others := slices.DeleteFunc(c.engine.host.View().Members, func(m replica.Member) bool { return m.Leader })
	c.Out.Array(len(others))
	for _, m := range others {
		host, port := splitAddress(m.Address)
		flags, link := "slave", "ok"
		if !m.Reachable {
			flags = "s_down,slave,disconnected"
		}
		if !up {
			link = "err"
		}
		writeInstance(c.Out, m.Address, host, port, flags,
			"role-reported", "slave",
			"master-link-status", link,
			"master-host", masterHost,
			"master-port", strconv.Itoa(masterPort),
			"slave-priority", strconv.Itoa(slavePriority(m.Voter)))
	}
}

// writeInstance describes a server. more alternates names and values.
func writeInstance(out *resp.Writer, name, host string, port int, flags string, more ...string) {
	fields := append([]string{"name", name, "ip", host, "port", strconv.Itoa(port), "flags", flags}, more...)
	out.Map(len(fields) / 2)
	for _, field := range fields {
		out.BulkString(field)
	}
}
