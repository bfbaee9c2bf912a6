package command

import (
	"net"
	"strconv"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
)

const groupFlags = adminFlags | NoMulti

var groupCommands = []Command{
	{Name: "role", Arity: 1, Flags: NoScript | Loading | Stale | Fast, Categories: acl.Admin | acl.Dangerous, run: role,
		Summary: "Returns the server's part in replication. The leader is the master."},
	{Name: "failover", Arity: -1, Flags: Admin | NoScript | Stale, run: failover,
		Syntax: "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]", Summary: "Hands leadership to another voter, and waits for that."},
	{Name: "replicaof", Arity: 3, Flags: Admin | NoScript | NoAsyncLoading | Stale, run: replicaOf,
		Syntax: "<host port | NO ONE>", Summary: "Makes an empty server a read-only copy of another, or a copy a server of its own."},
	{Name: "slaveof", Arity: 3, Flags: Admin | NoScript | NoAsyncLoading | Stale, run: replicaOf,
		Syntax: "<host port | NO ONE>", Summary: "The old name of REPLICAOF."},
	{Name: "millrace.peer", Arity: 1, Flags: groupFlags | AllowBusy | SkipSlowlog, run: acceptPeer,
		Summary: "Turns the connection into one between the servers of a group."},
	{Name: ForwardCommand, Arity: 4, Flags: groupFlags | AllowBusy | SkipSlowlog, run: forward,
		Syntax: "addr laddr profile", Summary: "Makes the connection stand for a client of a follower."},
	{Name: "millrace.group", Arity: -2, Summary: "Inspects and changes the group, for the program millrace cluster.", Subcommands: []Command{
		{Name: "status", Arity: 2, Flags: adminFlags, run: groupStatus,
			Summary: "Describes the group as its leader sees it."},
		{Name: "view", Arity: 2, Flags: adminFlags | AllowBusy, run: groupStatus,
			Summary: "Describes the group as this server sees it."},
		{Name: "add", Arity: -3, Flags: groupFlags, run: groupAdd,
			Syntax: "address [REPLICA]", Summary: "Has an empty server join."},
		{Name: "remove", Arity: 3, Flags: groupFlags, run: changeMember(Host.RemoveMember),
			Syntax: "member", Summary: "Removes the member with this address or ID."},
		{Name: "promote", Arity: 3, Flags: groupFlags, run: changeMember(Host.PromoteMember),
			Syntax: "member", Summary: "Gives a replica a vote."},
		{Name: "detach", Arity: 2, Flags: groupFlags, run: groupDetach,
			Summary: "Makes a server that has no leader run alone, with the data that it has."},
		helpSubcommand,
	}},
}

// operate has the command wait for one of the Replicator's operations.
func (c *Call) operate(start func(done func(error))) error {
	if c.nested() {
		return errorf("'%s' is not allowed inside a transaction", c.Command.FullName)
	}
	return c.await(func(resume func(func(*Call) error)) {
		start(func(err error) {
			resume(func(c *Call) error {
				if err != nil {
					return errorf("%v", err)
				}
				c.Out.OK()
				return nil
			})
		})
	})
}

func changeMember(change func(Host, string, func(error))) func(*Call) error {
	return func(c *Call) error {
		return c.operate(func(done func(error)) { change(c.engine.host, string(c.Args[2]), done) })
	}
}

func groupAdd(c *Call) error {
	replica := len(c.Args) == 4 && is(c.Args[3], "replica")
	if len(c.Args) > 3 && !replica {
		return errSyntax
	}
	return c.operate(func(done func(error)) { c.engine.host.AddMember(string(c.Args[2]), replica, done) })
}

func groupDetach(c *Call) error {
	if standing := c.engine.standing; standing.Role == replica.Leader || standing.Leader != "" {
		return resp.Error("ERR this server's group has a leader: remove members instead, or use REPLICAOF NO ONE on a replica")
	}
	return c.operate(c.engine.host.Detach)
}

func roleName(m replica.Member) string {
	switch {
	case m.Leader:
		return "leader"
	case m.Voter:
		return "follower"
	case m.Replica:
		return "replica"
	}
	return "joining"
}

func groupStatus(c *Call) error {
	g := c.engine.host.View()
	decimal := func(n uint64) string { return strconv.FormatUint(n, 10) }
	c.Out.Map(7)
	c.Out.Field("group").BulkString(g.ClusterID)
	c.Out.Field("id").BulkString(decimal(g.ID))
	c.Out.Field("role").BulkString(g.Role.String())
	c.Out.Field("leader").BulkString(g.Leader)
	c.Out.Field("term").Int64(int64(g.Term))
	c.Out.Field("committed").Int64(int64(g.Committed))
	c.Out.Field("members").Array(len(g.Members))
	for _, m := range g.Members {
		c.Out.Map(5)
		c.Out.Field("id").BulkString(decimal(m.ID))
		c.Out.Field("address").BulkString(m.Address)
		c.Out.Field("role").BulkString(roleName(m))
		c.Out.Field("synced").Int64(int64(m.Match))
		c.Out.Field("reachable").Flag(m.Reachable)
	}
	return nil
}

func failover(c *Call) error {
	if len(c.Args) == 2 && is(c.Args[1], "abort") {
		return resp.Error("ERR No failover in progress.")
	}
	var target string
	var force, timed bool
	for i := 1; i < len(c.Args); i++ {
		switch left := len(c.Args) - i - 1; {
		case is(c.Args[i], "timeout") && left >= 1 && !timed:
			i++
			timeout, err := parseInt(c.Args[i])
			if timed = true; err != nil {
				return err
			} else if timeout <= 0 {
				return resp.Error("ERR FAILOVER timeout must be greater than 0")
			}
		case is(c.Args[i], "to") && left >= 2 && target == "":
			if _, err := parseInt(c.Args[i+2]); err != nil {
				return err
			}
			target = net.JoinHostPort(string(c.Args[i+1]), string(c.Args[i+2]))
			i += 2
		case is(c.Args[i], "force") && !force:
			force = true
		default:
			return errSyntax
		}
	}
	switch host := c.engine.host; {
	case c.engine.standing.Role != replica.Leader || c.engine.isReplica():
		return resp.Error("ERR FAILOVER is not valid when server is a replica.")
	case len(copies(host.View())) == 0:
		return resp.Error("ERR FAILOVER requires connected replicas.")
	case force && (!timed || target == ""):
		return resp.Error("ERR FAILOVER with force option requires both a timeout and target HOST and IP.")
	default:
		return c.operate(func(done func(error)) { host.Transfer(target, done) })
	}
}

func replicaOf(c *Call) error {
	if is(c.Args[1], "no") && is(c.Args[2], "one") {
		return replicaOfNoOne(c)
	}
	if port, ok := resp.ParseInt(c.Args[2]); !ok || port < 0 || port > 65535 {
		return resp.Error("ERR Invalid master port")
	}
	e := c.engine
	address, err := config.ParseAddress(net.JoinHostPort(string(c.Args[1]), string(c.Args[2])))
	if err != nil {
		return errorf("%v", err)
	}
	if link := e.linkToPrimary(e.host.View()); link != nil && e.isReplica() && link.Address == address && link.Link != replica.LinkStopped {
		c.Out.Simple("OK Already connected to specified master")
		return nil
	}
	if !c.nested() {
		return c.operate(func(done func(error)) { e.host.JoinAsReplica(address, e.notePrimary(address, done)) })
	}
	// Sentinel sends this in a transaction, whose CONFIG REWRITE must see the new primary.
	if err := e.host.Follow(address); err != nil {
		return errorf("%v", err)
	}
	e.config.Replication.ReplicaOf = address
	c.Out.OK()
	return nil
}

// replicaOfNoOne never detaches a voter: its group would go on beside it.
func replicaOfNoOne(c *Call) error {
	switch e := c.engine; {
	case e.standing.Role == replica.Follower:
		return resp.Error("ERR this server votes in a group: use FAILOVER to change the leader, or millrace cluster remove")
	case e.isReplica() || e.config.Replication.ReplicaOf != "" && len(e.host.View().Members) <= 1:
		if !c.nested() {
			return c.operate(func(done func(error)) { e.host.Detach(e.notePrimary("", done)) })
		}
		// Detaching ends in this turn's commit, before the reply leaves, and its failure stops the server.
		e.host.Detach(e.notePrimary("", func(error) {}))
		e.config.Replication.ReplicaOf = ""
	}
	c.Out.OK()
	return nil
}

// notePrimary keeps CONFIG GET replicaof true, if the operation succeeds.
func (e *Engine) notePrimary(address string, done func(error)) func(error) {
	return func(err error) {
		if err == nil {
			e.config.Replication.ReplicaOf, e.lastLeader = address, e.standing.Leader
		}
		done(err)
	}
}

// acceptPeer leaves the reply to whoever takes the connection over.
func acceptPeer(c *Call) error {
	if c.engine.upstream != nil {
		return errorf("%v", replica.ErrFollowsRedis)
	}
	c.session.quitting = true
	c.engine.host.AcceptPeer(c.session.conn)
	return nil
}
