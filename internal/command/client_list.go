package command

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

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
	return 0, errorf("Unknown client type '%s'", quoted(arg))
}

func (s *Session) clientType() clientType {
	if s.subscribed {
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
	except          *Session
}

func (f *clientFilter) picks(s *Session) bool {
	return s != f.except &&
		(f.id == 0 || f.id == s.id) &&
		(f.kind == anyClient || f.kind == s.clientType()) &&
		(f.user == nil || f.user == s.user) &&
		(f.addr == nil || *f.addr == s.conn.Info().Addr) &&
		(f.localAddr == nil || *f.localAddr == s.conn.Info().LocalAddr) &&
		s.secondsSince(s.connectedAt) >= f.minAge
}

func (s *Session) secondsSince(t time.Duration) int64 {
	return int64((s.engine.elapsed - t) / time.Second)
}

// pickSessions returns the sessions that pass the filter, oldest first.
func (e *Engine) pickSessions(f clientFilter) []*Session {
	picked := slices.DeleteFunc(slices.Collect(maps.Values(e.sessions)), func(s *Session) bool { return !f.picks(s) })
	slices.SortFunc(picked, func(a, b *Session) int { return cmp.Compare(a.id, b.id) })
	return picked
}

func clientInfo(c *Call) error {
	c.Out.Verbatim(c.session.describe() + "\n")
	return nil
}

func clientList(c *Call) error {
	e := c.engine
	var sessions []*Session
	switch {
	case len(c.Args) == 2:
		sessions = e.pickSessions(clientFilter{})
	case len(c.Args) == 4 && is(c.Args[2], "type"):
		kind, err := parseClientType(c.Args[3])
		if err != nil {
			return err
		}
		sessions = e.pickSessions(clientFilter{kind: kind})
	case len(c.Args) > 3 && is(c.Args[2], "id"):
		for _, arg := range c.Args[3:] {
			id, err := parseIntOr(arg, resp.Error("ERR Invalid client ID"))
			if err != nil {
				return err
			}
			if s := e.sessions[id]; s != nil {
				sessions = append(sessions, s)
			}
		}
	default:
		return errSyntax
	}
	var lines strings.Builder
	for _, s := range sessions {
		if lines.WriteString(s.describe() + "\n"); lines.Len() > e.config.MaxReplySize {
			return errReplyTooBig
		}
	}
	c.Out.Verbatim(lines.String())
	return nil
}

// describe returns the session's line in CLIENT LIST, without its line break.
func (s *Session) describe() string {
	conn, t := s.conn.Info(), &s.transaction
	queued, command, events := -1, "NULL", "r"
	if t.open {
		queued = len(t.queue)
	}
	if s.lastCommand != nil {
		command = s.lastCommand.FullName
	}
	if conn.OutputBytes > 0 {
		events = "rw"
	}
	savedBytes := len(s.wait.saved.bytes)
	return fmt.Sprintf("id=%d addr=%s laddr=%s fd=%d name=%s age=%d idle=%d flags=%s db=%d ",
		s.id, conn.Addr, conn.LocalAddr, conn.FD, s.name,
		s.secondsSince(s.connectedAt), s.secondsSince(s.activeAt), s.flagLetters(conn), s.db) +
		fmt.Sprintf("sub=%d psub=%d ssub=%d multi=%d watch=%d ",
			len(s.following[channelTopic]), len(s.following[patternTopic]), len(s.following[shardTopic]), queued, len(t.watched)) +
		fmt.Sprintf("qbuf=%d qbuf-free=0 argv-mem=%d multi-mem=%d obl=%d oll=%d omem=%[4]d tot-mem=%[6]d events=%s ",
			conn.InputBytes, savedBytes, t.bytes, conn.OutputBytes, len(s.Sections), s.bufferedBytes(conn), events) +
		fmt.Sprintf("cmd=%s user=%s redir=%d resp=%d lib-name=%s lib-ver=%s ",
			command, s.user.Name, s.tracking.redirection(), s.protocol(), s.libName, s.libVersion) +
		fmt.Sprintf("io-thread=0 tot-net-in=%d tot-net-out=%d tot-cmds=%d", conn.BytesIn, conn.BytesOut, s.commands)
}

func (s *Session) bufferedBytes(conn ConnInfo) int {
	return conn.InputBytes + conn.OutputBytes + len(s.wait.saved.bytes) + s.transaction.bytes
}

// looksBlocked also holds for a paused client, as in Redis, but not for one that
// merely waits for the disk.
func (s *Session) looksBlocked() bool {
	return s.Blocked() || s.wait.reason == waitingPostponed && s.engine.pause.mode != notPaused
}

func (s *Session) flagLetters(conn ConnInfo) string {
	var letters []byte
	for _, flag := range []struct {
		letter byte
		set    bool
	}{
		{'O', s.monitoring},
		{'P', s.subscribed},
		{'x', s.transaction.open},
		{'b', s.looksBlocked()},
		{'t', s.tracking.on},
		{'R', s.tracking.redirectBroken},
		{'B', s.tracking.broadcast},
		{'d', s.transaction.broken},
		{'c', s.quitting},
		{'U', conn.Unix},
		{'e', s.noEvict},
		{'T', s.noTouch},
	} {
		if flag.set {
			letters = append(letters, flag.letter)
		}
	}
	return cmp.Or(string(letters), "N")
}

func clientKill(c *Call) error {
	if len(c.Args) == 3 {
		if c.killSessions(clientFilter{addr: new(string(c.Args[2]))}) == 0 {
			return resp.Error("ERR No such client")
		}
		c.Out.OK()
		return nil
	}
	filter := clientFilter{except: c.session}
	for option := range slices.Chunk(c.Args[2:], 2) {
		if len(option) < 2 {
			return errSyntax
		}
		if err := filter.parseOption(c, option[0], option[1]); err != nil {
			return err
		}
	}
	c.Out.Int(c.killSessions(filter))
	return nil
}

func (f *clientFilter) parseOption(c *Call, name, value []byte) (err error) {
	switch {
	case is(name, "id"):
		f.id, err = parseIntAtLeast(value, 1, resp.Error("ERR client-id should be greater than 0"))
	case is(name, "type"):
		f.kind, err = parseClientType(value)
	case is(name, "addr"):
		f.addr = new(string(value))
	case is(name, "laddr"):
		f.localAddr = new(string(value))
	case is(name, "user"):
		if f.user = c.engine.users.byName[string(value)]; f.user == nil {
			return errorf("No such user '%s'", quoted(value))
		}
	case is(name, "maxage"):
		f.minAge, err = parseIntOr(value, resp.Error("ERR maxage is not an integer or out of range"))
		if err == nil && f.minAge <= 0 {
			return resp.Error("ERR maxage should be greater than 0")
		}
	case is(name, "skipme") && is(value, "yes"):
		f.except = c.session
	case is(name, "skipme") && is(value, "no"):
		f.except = nil
	default:
		return errSyntax
	}
	return err
}

// killSessions returns how many it closed. The caller's own still gets its reply.
func (c *Call) killSessions(filter clientFilter) int {
	picked := c.engine.pickSessions(filter)
	for _, s := range picked {
		s.dismiss()
	}
	return len(picked)
}
