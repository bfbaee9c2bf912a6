package command

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/replica"
)

// copies returns the other members that can be reached.
func copies(g replica.View) []replica.Member {
	return slices.DeleteFunc(slices.Clone(g.Members), func(m replica.Member) bool { return m.ID == g.ID || !m.Reachable })
}

// offset stands in for Redis's replication offset, which is 0 until there is a replica.
func offset(g replica.View) int64 {
	if g.ClusterID == "" {
		return 0
	}
	return int64(g.Applied)
}

// splitAddress returns "?" and 0 for no address.
func splitAddress(address string) (host string, port int) {
	host, digits, err := net.SplitHostPort(address)
	if port, _ = strconv.Atoi(digits); err != nil {
		return "?", 0
	}
	return host, port
}

// linkToPrimary describes what this server follows, last did, or is looking for.
// It is nil for a server that follows none.
func (e *Engine) linkToPrimary(g replica.View) *replica.Upstream {
	if g.Role == replica.Leader {
		return e.upstream
	}
	link := &replica.Upstream{Address: cmp.Or(e.lastLeader, e.config.Replication.ReplicaOf), Link: replica.LinkUp, History: g.ClusterID, Offset: offset(g)}
	if g.Syncing {
		link.Link = replica.LinkSyncing
	} else if g.Leader == "" || g.Unreadable {
		link.Link = replica.LinkConnecting
	}
	return link
}

func role(c *Call) error {
	g := c.engine.host.View()
	switch link := c.engine.linkToPrimary(g); {
	case c.session.sentinel:
		c.Out.Array(2)
		c.Out.Field("sentinel").Strings([]string{c.engine.config.Replication.SentinelName})
	case link == nil:
		copies := copies(g)
		c.Out.Array(3)
		c.Out.Field("master").Int64(offset(g))
		c.Out.Array(len(copies))
		for _, m := range copies {
			host, port := splitAddress(m.Address)
			c.Out.Strings([]string{host, strconv.Itoa(port), strconv.FormatUint(m.Match, 10)})
		}
	default:
		host, port := splitAddress(link.Address)
		c.Out.Array(5)
		c.Out.Field("slave").Field(host).Int(port)
		c.Out.Field(string(link.Link)).Int64(link.Offset)
	}
	return nil
}

// helloRole is that of the server which the client is connected to.
func (s *Session) helloRole() string {
	if s.engine.standing.Role == replica.Leader && !s.engine.isReplica() && s.forwarded == nil {
		return "master"
	}
	return "replica"
}

// writeReplication agrees with role.
func (r *report) writeReplication() {
	g, failoverState := r.host.View(), "no-failover"
	if g.HandingOver {
		failoverState = "failover-in-progress"
	}
	history, offset := g.ClusterID, offset(g)
	if link := r.linkToPrimary(g); link == nil {
		r.writeAsMaster(g)
	} else {
		r.writeAsSlave(link)
		history, offset = link.History, link.Offset
	}
	r.text("master_failover_state", failoverState)
	r.text("master_replid", cmp.Or(history, r.runID()))
	r.number("master_repl_offset", offset)
	if g.ClusterID != "" || g.Role != replica.Leader {
		r.text("millrace_role", g.Role.String())
		r.number("millrace_term", int64(g.Term))
		r.count("millrace_members", len(g.Members))
	}
}

func (r *report) writeAsMaster(g replica.View) {
	copies := copies(g)
	r.text("role", "master")
	r.count("connected_slaves", len(copies))
	for i, m := range copies {
		host, port := splitAddress(m.Address)
		state := "online"
		if m.Match == 0 {
			state = "send_bulk"
		}
		r.text(fmt.Sprintf("slave%d", i), fmt.Sprintf("ip=%s,port=%d,state=%s,offset=%d,lag=0", host, port, state, m.Match))
	}
}

func (r *report) writeAsSlave(link *replica.Upstream) {
	host, port := splitAddress(link.Address)
	status := "down"
	if link.Link == replica.LinkUp {
		status = "up"
	}
	r.text("role", "slave")
	r.text("master_host", host)
	r.count("master_port", port)
	r.text("master_link_status", status)
	r.flag("master_sync_in_progress", link.Link == replica.LinkSyncing)
	r.number("slave_repl_offset", link.Offset)
	r.count("slave_priority", slavePriority(!r.isReplica()))
	r.flag("slave_read_only", r.isReplica())
	if link.Problem != "" {
		r.text("millrace_link_problem", strings.Join(strings.Fields(link.Problem), " "))
	}
	r.count("connected_slaves", 0)
}

// slavePriority is Redis's default, or the 0 of a replica that is never promoted.
func slavePriority(voter bool) int { return 100 * countTrue(voter) }
