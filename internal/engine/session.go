package engine

import (
	"time"

	"github.com/millrace/millrace/internal/engine/pubsub"
	"github.com/millrace/millrace/internal/engine/tracking"
	"github.com/millrace/millrace/internal/engine/users"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// A ReplyMode is a setting of CLIENT REPLY.
type ReplyMode uint8

// The modes.
const (
	ReplyOn ReplyMode = iota
	ReplyOff
	ReplySkipNext // becomes ReplySkip when the command that set it ends
	ReplySkip
)

// Settings are what a client has chosen for its connection. They can move to another server.
type Settings struct {
	Name, LibName, LibVersion  string
	DB                         int
	ReadOnly, NoTouch, NoEvict bool
	Replies                    ReplyMode
}

// A Session is the state of one connection that commands can see.
type Session struct {
	// Out gathers the replies, and Sections what is to be sent in between.
	// The connection removes what it has sent, but never during a command.
	Out      resp.Writer
	Sections []Section

	ID int64
	Settings
	SignIn        users.SignIn
	Subscriptions pubsub.Subscriptions
	Tracking      tracking.Client
	// Sync is what REPLCONF has said that the client expects of SYNC.
	Sync struct{ TakesMark, RDBOnly bool }

	engine *Engine
	table  *Table
	conn   Conn
	proxy  Proxy // the same as conn, if that stands for a follower's client

	activity
	sentinel, replays    bool
	monitoring, quitting bool
	onProbation          bool
	closed               bool
	unwelcome            bool  // protected mode refuses it, unless it turns out to be a member
	caughtUp             bool  // the outcome of its last Call.CatchUp
	sharedReadMs         int64 // the leader's time while a RunSharedRead is unfinished, and otherwise 0

	call        Call
	pushes      pushes
	transaction transaction
	wait        wait
	charged     charges
	shortfall   shortfall
}

// activity is what a session has done.
type activity struct {
	connectedAt, activeAt time.Duration
	lastCommand           *Command
	commands              int64
	usedData              bool       // under the server's present role
	dependence            Dependence // of its output since that was last held
}

const errProtectedMode = resp.Error("DENIED Millrace has no password, so it accepts clients only from its own host. " +
	"Set one with --requirepass, or with CONFIG SET requirepass from that host. " +
	"If something else keeps strangers out, start it with --protected-mode no.")

// Connect starts a session, or returns the error to send before hanging up.
func (e *Engine) Connect(conn Conn) (*Session, error) {
	var refusal error
	info := conn.Info()
	unwelcome := e.Config.ProtectedMode && !e.Users.NeedsPassword() && !info.Local
	switch {
	case e.Full() && (!e.role.HasPeers || info.Sentinel):
		refusal = ErrTooManyClients
	case unwelcome && (e.Users.Key() == "" || info.Sentinel):
		refusal = errProtectedMode
	}
	if refusal != nil {
		e.Stats.RefusedConnections++
		return nil, refusal
	}
	e.Stats.Connections++
	s := &Session{ID: e.newClientID(), engine: e, conn: conn, table: e.Table, sentinel: info.Sentinel, unwelcome: unwelcome}
	s.connectedAt, s.activeAt = e.time.elapsed, e.time.elapsed
	s.call = Call{Out: &s.Out, Config: e.Config, Engine: e, Session: s}
	s.Subscriptions, s.Tracking = e.Broker.NewSubscriptions(s), tracking.Client{ID: s.ID}
	if s.sentinel {
		s.table, s.Subscriptions = e.Table.sentinel, e.SentinelBroker.NewSubscriptions(s)
	}
	s.wait.timer.fire = s.timeOut
	s.Reset()
	if e.Full() || unwelcome {
		s.beginProbation()
	}
	e.sessions[s.ID] = s
	if info.CertUser != "" && !e.Users.AdmitByCertificate(&s.SignIn, info.CertUser) {
		s.LogDenial(users.Denial{Reason: acl.DeniedCertificate, User: info.CertUser}, FromClient)
	}
	return s, nil
}

// Reset returns the session to the state of a new one.
func (s *Session) Reset() {
	s.endTransaction()
	s.stopMonitoring()
	s.Subscriptions.Clear()
	s.engine.Tracker.Stop(&s.Tracking)
	s.Settings = Settings{LibName: s.LibName, LibVersion: s.LibVersion}
	s.SignIn, s.Out.RESP3 = s.engine.Users.Anonymous(), false
}

// Close ends the session. The connection closes the Sections that are left.
func (s *Session) Close() {
	s.stopWaiting()
	s.endProbation()
	s.Reset()
	s.closed = true
	s.chargeFor(0, 0)
	if e := s.engine; e.sessions[s.ID] == s { // A killed session is closed twice.
		delete(e.sessions, s.ID)
	}
}

// Conn returns the session's connection.
func (s *Session) Conn() Conn { return s.conn }

// SetProxy makes the session stand for a follower's client.
func (s *Session) SetProxy(proxy Proxy) { s.conn, s.proxy = proxy, proxy }

// Proxy returns nil unless the session stands for a follower's client.
func (s *Session) Proxy() Proxy { return s.proxy }

// IsSentinel reports whether the client came through the Sentinel port.
func (s *Session) IsSentinel() bool { return s.sentinel }

// Fail answers input that was no request.
func (s *Session) Fail(err error) { s.engine.WriteError(&s.Out, resp.Error(err.Error())) }

// Quit has the connection closed once its replies are sent.
func (s *Session) Quit() { s.quitting = true }

// Quitting reports whether the connection is to close once its replies are sent.
func (s *Session) Quitting() bool { return s.quitting }

// Dismiss closes a session's connection. If it asked for that, it gets its reply.
func (s *Session) Dismiss() {
	if s == s.engine.current {
		s.quitting = true
	} else {
		s.kill()
	}
}

// kill closes another session's connection. It is handed nothing from here on.
func (s *Session) kill() {
	// A follower would take a mere hang-up on an idle connection for the leader's death, which its client need not notice.
	if s.proxy != nil && !s.Waiting() && len(s.Sections) == 0 && s.unsentBytes() == 0 {
		s.proxy.Dismiss()
		return
	}
	s.Close()
	s.quitting = true
	s.conn.Kill()
}

// A Binding says how far a connection depends on its session at the leader.
type Binding uint8

// The bindings, from the weakest.
const (
	// NotForwarded has no session there.
	NotForwarded Binding = iota
	// Free has one that its Settings and user describe in full, so another leader can make it anew.
	Free
	// Bound has watches, subscriptions or tracking there, which end with that session.
	Bound
	// Modal is also in a mode, such as MULTI, that gives every command another meaning.
	Modal
)

// Binding returns how far the client depends on this very session.
func (s *Session) Binding() Binding {
	switch {
	case s.transaction.open || s.SpeaksOnlyPubSub() || s.Replies >= ReplySkipNext:
		return Modal
	case s.Subscribed() || s.monitoring || s.Tracking.On || len(s.transaction.watched) > 0:
		return Bound
	}
	return Free
}

// Keys returns the database that the session has selected.
func (s *Session) Keys() *keyspace.DB { return s.engine.keyspace.DB(s.DB) }

// NoteRead says that bytes came, so that the client is not idle.
func (s *Session) NoteRead(bytes int) { s.noteTraffic(&s.engine.Stats.Input, bytes) }

// NoteWritten says that bytes went.
func (s *Session) NoteWritten(bytes int) { s.noteTraffic(&s.engine.Stats.Output, bytes) }

func (s *Session) noteTraffic(t *Traffic, bytes int) {
	s.activeAt = s.engine.time.elapsed
	t.Transfers++
	t.Bytes += int64(bytes)
}

// NoteInputLimit says that the client is closed for sending too much.
func (s *Session) NoteInputLimit() { s.engine.Stats.InputLimitDrops++ }

// TimedOut reports whether the client has been silent for longer than allowed.
// That includes one that has stopped reading a Section, whose view pins disk space.
func (s *Session) TimedOut() bool {
	limit := time.Duration(s.engine.Config.Timeout) * time.Second
	return limit > 0 && !s.monitoring && !s.Subscribed() && !s.Waiting() && s.engine.time.elapsed-s.activeAt > limit &&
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
