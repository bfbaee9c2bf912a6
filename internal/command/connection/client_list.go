package connection

import (
	"cmp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
)

// A clientType is a class of connection, as CLIENT LIST and KILL name them.
type clientType uint8

const (
	anyClient clientType = iota
	normalClient
	pubSubClient
	replicationClient
)

func parseClientType(arg []byte) (clientType, error) {
	switch strings.ToLower(string(arg)) {
	case "normal":
		return normalClient, nil
	case "pubsub":
		return pubSubClient, nil
	case "master", "replica", "slave":
		return replicationClient, nil
	}
	return 0, resp.Errorf("Unknown client type '%s'", resp.Quoted(arg))
}

func typeOf(s *engine.Session) clientType {
	if s.Subscribed() {
		return pubSubClient
	}
	return normalClient
}

func clientInfo(c *engine.Call) error {
	c.Out.Verbatim(c.Session.Describe() + "\n")
	return nil
}

func (f *commands) clientList(c *engine.Call) (err error) {
	q := clientQuery{Action: listClients}
	switch {
	case len(c.Args) == 2:
	case len(c.Args) == 4 && resp.Is(c.Args[2], "type"):
		q.Type, err = parseClientType(c.Args[3])
		if err != nil {
			return err
		}
	case len(c.Args) > 3 && resp.Is(c.Args[2], "id"):
		for _, arg := range c.Args[3:] {
			id, err := resp.IntArgOr(arg, resp.Error("ERR Invalid client ID"))
			if err != nil {
				return err
			}
			q.IDs = append(q.IDs, id)
		}
	default:
		return resp.ErrSyntax
	}
	// An ID that is given twice is listed twice, but described only once.
	order := q.IDs
	q.IDs = slices.Compact(slices.Sorted(slices.Values(order)))
	return f.query(c, q, func(c *engine.Call, matches []match) error {
		if order != nil {
			matches = inOrder(matches, order)
		}
		var lines strings.Builder
		for _, m := range matches {
			lines.WriteString(m.Line + "\n")
			if lines.Len() > c.Config.MaxReplySize {
				return engine.ErrReplyTooBig
			}
		}
		c.Out.Verbatim(lines.String())
		return nil
	})
}

func inOrder(sorted []match, ids []int64) (ordered []match) {
	for _, id := range ids {
		if i, found := slices.BinarySearchFunc(sorted, id, func(m match, id int64) int { return cmp.Compare(m.ID, id) }); found {
			ordered = append(ordered, sorted[i])
		}
	}
	return ordered
}

func (f *commands) clientKill(c *engine.Call) error {
	if len(c.Args) == 3 {
		return f.query(c, clientQuery{Action: killClients, Addr: new(string(c.Args[2]))}, func(c *engine.Call, killed []match) error {
			if len(killed) == 0 {
				return resp.Error("ERR No such client")
			}
			c.Out.OK()
			return nil
		})
	}
	q := clientQuery{Action: killClients, Except: c.Session.ID}
	for option := range slices.Chunk(c.Args[2:], 2) {
		if len(option) < 2 {
			return resp.ErrSyntax
		}
		if err := q.parseFilter(c, option[0], option[1]); err != nil {
			return err
		}
	}
	return f.query(c, q, writeCount)
}

func writeCount(c *engine.Call, matches []match) error {
	c.Out.Int(len(matches))
	return nil
}

func (q *clientQuery) parseFilter(c *engine.Call, name, value []byte) (err error) {
	switch {
	case resp.Is(name, "id"):
		q.IDs = make([]int64, 1)
		q.IDs[0], err = resp.IntArgAtLeast(value, 1, resp.Error("ERR client-id should be greater than 0"))
	case resp.Is(name, "type"):
		q.Type, err = parseClientType(value)
	case resp.Is(name, "addr"):
		q.Addr = new(string(value))
	case resp.Is(name, "laddr"):
		q.LocalAddr = new(string(value))
	case resp.Is(name, "user"):
		q.User = append([]byte{}, value...)
		if c.Engine.Users.Named(string(value)) == nil {
			return resp.Errorf("No such user '%s'", resp.Quoted(value))
		}
	case resp.Is(name, "maxage"):
		q.MinAge, err = resp.IntArgOr(value, resp.Error("ERR maxage is not an integer or out of range"))
		if err == nil && q.MinAge <= 0 {
			return resp.Error("ERR maxage should be greater than 0")
		}
	case resp.Is(name, "skipme") && resp.Is(value, "yes"):
		q.Except = c.Session.ID
	case resp.Is(name, "skipme") && resp.Is(value, "no"):
		q.Except = 0
	default:
		return resp.ErrSyntax
	}
	return err
}

const errUnblocked = resp.Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")

func (f *commands) clientUnblock(c *engine.Call) error {
	action := unblockByTimeout
	switch {
	case len(c.Args) > 4:
		return engine.ErrSubcommandSyntax(c)
	case len(c.Args) == 3 || resp.Is(c.Args[3], "timeout"):
	case resp.Is(c.Args[3], "error"):
		action = unblockByError
	default:
		return resp.Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, err := resp.IntArg(c.Args[2])
	if err != nil {
		return err
	}
	return f.query(c, clientQuery{Action: action, IDs: []int64{id}}, writeCount)
}
