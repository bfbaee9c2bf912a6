package command

import (
	"time"

	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// A Conn is the connection behind a Session.
type Conn interface {
	// Wake says that the session gained output or stopped waiting, other than
	// by its own Execute.
	Wake()
	// Kill has the connection closed soon, without sending what it holds.
	Kill()
	// Info describes the connection as it is now.
	Info() ConnInfo
}

// ConnInfo describes a Conn.
type ConnInfo struct {
	Addr, LocalAddr string
	FD              int
	Local           bool // over loopback or a Unix socket
	Unix            bool
	CertUser        string // whom its TLS certificate signs in, if anyone

	InputBytes, OutputBytes int   // buffered now
	PieceBytes              int   // of a Source's piece, which OutputBytes leaves out
	BytesIn, BytesOut       int64 // in all
}

// A Source produces a long stretch of a reply piece by piece. It is used by one
// goroutine at a time, but not the engine's, so it must own what it reads.
type Source interface {
	// Next writes a piece of bounded size. An error closes the connection,
	// once what Next wrote is sent.
	Next(out *resp.Writer) (more bool, err error)
	Close()
}

// A Section is a Source that belongs at an offset in Session.Out.
type Section struct {
	Offset int
	Source Source
}

type replyMode uint8

const (
	replyOn replyMode = iota
	replyOff
	replySkipNext // becomes replySkip when the command that set it ends
	replySkip
)

// A Session is the state of one client that commands can see.
type Session struct {
	// Out gathers the replies, and Sections what is to be sent in between.
	// The connection removes what it has sent, but never during a command.
	Out      resp.Writer
	Sections []Section

	engine *Engine
	conn   Conn
	call   Call
	table  *Table
	topics *[topicKinds]topics

	forwarded   *forwardedConn // if it stands for a follower's client
	adoptedUser string         // whom the leader has signed in, and this server has yet to hear of
	sentinel    bool
	readOnly    bool
	replays     bool // it belongs to a Replayer

	id                           int64
	name                         string
	libName, libVersion          string
	db                           int
	user                         *acl.User
	authenticated                bool
	proof                        proof // of a sign-in that is unconfirmed
	noTouch, noEvict             bool
	subscribed                   bool // to a channel or pattern
	monitoring                   bool
	takesMarkedRDB, wantsRDBOnly bool // as told by REPLCONF
	replies                      replyMode
	quitting                     bool
	usedData, dependent          bool // ever; since its output was last held

	connectedAt, activeAt time.Duration
	lastCommand           *Command
	commands              int64

	following   following
	pushes      pushes
	overLimit   overLimit // of the normal class
	tracking    tracking
	transaction transaction
	wait        wait
}

const errProtectedMode = resp.Error("DENIED Millrace has no password, so it accepts clients only from its own host. " +
	"Set one with --requirepass, or with CONFIG SET requirepass from that host. " +
	"If something else keeps strangers out, start it with --protected-mode no.")

// Connect starts a session, or returns the error to send before hanging up.
func (e *Engine) Connect(conn Conn) (*Session, error) {
	var refusal error
	switch {
	case len(e.sessions) >= e.config.MaxClients:
		refusal = ErrTooManyClients
	case e.config.ProtectedMode && !e.needsPassword() && !conn.Info().Local:
		refusal = errProtectedMode
	}
	if refusal != nil {
		e.stats.refusedConnections++
		return nil, refusal
	}
	e.stats.connections++
	e.lastID++
	s := &Session{engine: e, conn: conn, table: e.table, topics: &e.topics, id: e.lastID, connectedAt: e.elapsed, activeAt: e.elapsed}
	s.wait.timer.fire = s.timeOut
	s.reset()
	e.sessions[s.id] = s
	if name := conn.Info().CertUser; name != "" {
		s.signInByCertificate(name)
	}
	return s, nil
}

// reset returns the session to the state of a new one.
func (s *Session) reset() {
	s.endTransaction()
	s.stopMonitoring()
	s.unsubscribeAll()
	s.stopTracking()
	s.noEvict, s.readOnly, s.adoptedUser = false, false, ""
	s.name, s.db, s.Out.RESP3, s.replies, s.noTouch = "", 0, false, replyOn, false
	if s.user, s.authenticated, s.proof = s.engine.users.fallback, false, confirmed; !s.engine.needsPassword() {
		s.admitAs(s.user, byNothing)
	}
}

// Close ends the session. The connection closes the Sections that are left.
func (s *Session) Close() {
	s.stopWaiting()
	s.reset()
	s.engine.keepTraffic(s)
	delete(s.engine.sessions, s.id)
}

// Fail answers input that was no request.
func (s *Session) Fail(err error) { s.engine.writeError(&s.Out, resp.Error(err.Error())) }

// kill closes another session's connection. It is handed nothing from here on.
func (s *Session) kill() {
	if s.tellFollower() {
		return
	}
	s.Close()
	s.quitting = true
	s.conn.Kill()
}

// dismiss closes a session's connection. If it asked for that, it gets its reply.
func (s *Session) dismiss() {
	if s == s.engine.current {
		s.quitting = true
	} else {
		s.kill()
	}
}

// ID returns the number that CLIENT ID gives.
func (s *Session) ID() int64 { return s.id }

// Authenticated reports whether the client may run commands.
func (s *Session) Authenticated() bool { return s.authenticated || !s.engine.needsPassword() }

// Busy reports whether the session is in the middle of a script or transaction.
func (s *Session) Busy() bool { return s.engine.atomic == s }

// MaxLookahead is the most keys that LookAhead takes.
const MaxLookahead = keyspace.MaxLookahead

// WantsLookahead reports whether the session has too many keys for the
// processor's cache, so that LookAhead pays.
func (s *Session) WantsLookahead() bool {
	const cachedKeys = 2048
	return s.engine.keyspace.DB(s.db).Len() > cachedKeys
}

// LookAhead says which keys the next commands will probably use.
func (s *Session) LookAhead(keys [][]byte) { s.engine.keyspace.DB(s.db).LookAhead(keys) }

// Quitting reports whether the connection is to close once its replies are sent.
func (s *Session) Quitting() bool { return s.quitting }

// NoteTraffic says that bytes came or went, so that the client is not idle.
func (s *Session) NoteTraffic() { s.activeAt = s.engine.elapsed }

// TimedOut reports whether the client has been silent for longer than allowed.
// That includes one that has stopped reading a Section, whose view pins disk space.
func (s *Session) TimedOut() bool {
	limit := time.Duration(s.engine.config.Timeout) * time.Second
	return limit > 0 && !s.monitoring && !s.subscribed && !s.Waiting() && s.engine.elapsed-s.activeAt > limit &&
		(len(s.Sections) == 0 || s.conn.Info().PieceBytes > 0)
}

// takeBack removes the output written since mark.
func (s *Session) takeBack(mark int) {
	s.Out.Truncate(mark)
	for n := len(s.Sections); n > 0 && s.Sections[n-1].Offset >= mark; n-- {
		s.Sections[n-1].Source.Close()
		s.Sections = s.Sections[:n-1]
	}
}
