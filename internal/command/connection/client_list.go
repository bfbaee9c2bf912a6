package connection

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/acl"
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

// A clientFilter picks sessions. Its zero value picks all of them.
type clientFilter struct {
	id              int64
	kind            clientType
	user            *acl.User
	addr, localAddr *string
	minAge          int64 // seconds
	except          *engine.Session
}

func (f *clientFilter) picks(s *engine.Session) bool {
	return s != f.except &&
		(f.id == 0 || f.id == s.ID) &&
		(f.kind == anyClient || f.kind == typeOf(s)) &&
		(f.user == nil || f.user == s.SignIn.User) &&
		(f.addr == nil || *f.addr == s.Conn().Info().Addr) &&
		(f.localAddr == nil || *f.localAddr == s.Conn().Info().LocalAddr) &&
		s.AgeSeconds() >= f.minAge
}

// pickSessions returns the sessions that pass the filter, oldest first.
func pickSessions(e *engine.Engine, f clientFilter) []*engine.Session {
	picked := slices.DeleteFunc(slices.Collect(maps.Values(e.Sessions())), func(s *engine.Session) bool { return !f.picks(s) })
	slices.SortFunc(picked, func(a, b *engine.Session) int { return cmp.Compare(a.ID, b.ID) })
	return picked
}

func clientInfo(c *engine.Call) error {
	c.Out.Verbatim(c.Session.Describe() + "\n")
	return nil
}

func clientList(c *engine.Call) error {
	e := c.Engine
	var sessions []*engine.Session
	switch {
	case len(c.Args) == 2:
		sessions = pickSessions(e, clientFilter{})
	case len(c.Args) == 4 && resp.Is(c.Args[2], "type"):
		kind, err := parseClientType(c.Args[3])
		if err != nil {
			return err
		}
		sessions = pickSessions(e, clientFilter{kind: kind})
	case len(c.Args) > 3 && resp.Is(c.Args[2], "id"):
		for _, arg := range c.Args[3:] {
			id, err := resp.IntArgOr(arg, resp.Error("ERR Invalid client ID"))
			if err != nil {
				return err
			}
			if s := e.Sessions()[id]; s != nil {
				sessions = append(sessions, s)
			}
		}
	default:
		return resp.ErrSyntax
	}
	var lines strings.Builder
	for _, s := range sessions {
		lines.WriteString(s.Describe() + "\n")
		if lines.Len() > e.Config.MaxReplySize {
			return engine.ErrReplyTooBig
		}
	}
	c.Out.Verbatim(lines.String())
	return nil
}

func clientKill(c *engine.Call) error {
	if len(c.Args) == 3 {
		if killSessions(c, clientFilter{addr: new(string(c.Args[2]))}) == 0 {
			return resp.Error("ERR No such client")
		}
		c.Out.OK()
		return nil
	}
	filter := clientFilter{except: c.Session}
	for option := range slices.Chunk(c.Args[2:], 2) {
		if len(option) < 2 {
			return resp.ErrSyntax
		}
		if err := filter.parseOption(c, option[0], option[1]); err != nil {
			return err
		}
	}
	c.Out.Int(killSessions(c, filter))
	return nil
}

func (f *clientFilter) parseOption(c *engine.Call, name, value []byte) (err error) {
	switch {
	case resp.Is(name, "id"):
		f.id, err = resp.IntArgAtLeast(value, 1, resp.Error("ERR client-id should be greater than 0"))
	case resp.Is(name, "type"):
		f.kind, err = parseClientType(value)
	case resp.Is(name, "addr"):
		f.addr = new(string(value))
	case resp.Is(name, "laddr"):
		f.localAddr = new(string(value))
	case resp.Is(name, "user"):
		f.user = c.Engine.Users.Named(string(value))
		if f.user == nil {
			return resp.Errorf("No such user '%s'", resp.Quoted(value))
		}
	case resp.Is(name, "maxage"):
		f.minAge, err = resp.IntArgOr(value, resp.Error("ERR maxage is not an integer or out of range"))
		if err == nil && f.minAge <= 0 {
			return resp.Error("ERR maxage should be greater than 0")
		}
	case resp.Is(name, "skipme") && resp.Is(value, "yes"):
		f.except = c.Session
	case resp.Is(name, "skipme") && resp.Is(value, "no"):
		f.except = nil
	default:
		return resp.ErrSyntax
	}
	return err
}

// killSessions returns how many it closed. The caller's own still gets its reply.
func killSessions(c *engine.Call, filter clientFilter) int {
	picked := pickSessions(c.Engine, filter)
	for _, s := range picked {
		s.Dismiss()
	}
	return len(picked)
}
