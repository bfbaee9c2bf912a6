package command

import (
	"bytes"
	"fmt"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
)

// A follower forwards a client's requests, unchanged, over a connection of their
// own. It opens that with ForwardCommand, which makes the leader's session stand
// for the client. The leader then puts marks between its replies: lines that
// begin with Mark, which no RESP type does, and that the follower takes out.
const (
	ForwardCommand = "millrace.forward"

	Mark = '@'
	// MarkAnswered plus the session's Binding follows each request, replied to or not.
	MarkAnswered = '0'
	// MarkProfile and the new profile come before that, if it has changed.
	MarkProfile = '='
	// MarkPushed follows output that answers no request.
	MarkPushed = '>'
	// MarkSentBack says that no unanswered request has run, or ever will.
	MarkSentBack = '<'
	// MarkKilled says that the client's connection is to be closed.
	MarkKilled = 'x'
)

// ErrUserGone refuses ForwardCommand for good, also over a password that is gone.
// Any other refusal may pass.
const ErrUserGone = resp.Error("NOUSER the client's user no longer exists, or is disabled")

// A profile is the part of a session that can move to another server.
type profile struct {
	user, name, libName, libVersion                  string
	authenticated, resp3, readOnly, noTouch, noEvict bool
	db                                               int
	replies                                          replyMode
}

const (
	profileFormat = "%q %q %q %q %t %t %t %t %t %d %d"
	proofPrefix   = " proof=" // no name in a profile holds a space
)

func (p profile) String() string {
	return fmt.Sprintf(profileFormat, p.user, p.name, p.libName, p.libVersion,
		p.authenticated, p.resp3, p.readOnly, p.noTouch, p.noEvict, p.db, p.replies)
}

func (e *Engine) parseProfile(text []byte) (p profile, err error) {
	_, err = fmt.Sscanf(string(text), profileFormat, &p.user, &p.name, &p.libName, &p.libVersion,
		&p.authenticated, &p.resp3, &p.readOnly, &p.noTouch, &p.noEvict, &p.db, &p.replies)
	if err != nil || p.db < 0 || p.db >= e.config.Databases || p.replies > replySkip || !isPlainWord([]byte(p.name+p.libName+p.libVersion)) {
		return p, resp.Error("ERR invalid client profile")
	}
	return p, nil
}

func (s *Session) profile() profile {
	return profile{
		user: s.user.Name, name: s.name, libName: s.libName, libVersion: s.libVersion,
		authenticated: s.authenticated, resp3: s.Out.RESP3, readOnly: s.readOnly, noTouch: s.noTouch, noEvict: s.noEvict,
		db: s.db, replies: s.replies,
	}
}

// adopt signs the session out until its user is known here.
func (s *Session) adopt(p profile) {
	s.name, s.libName, s.libVersion, s.db, s.replies = p.name, p.libName, p.libVersion, p.db, p.replies
	s.Out.RESP3, s.readOnly, s.noTouch, s.noEvict = p.resp3, p.readOnly, p.noTouch, p.noEvict
	s.user, s.authenticated, s.adoptedUser, s.proof = s.engine.users.fallback, false, "", confirmed
	if p.authenticated {
		s.adoptedUser = p.user
		s.findAdoptedUser()
	}
}

// findAdoptedUser may have to be repeated: a follower can hear of a user from the
// leader's session before it does from the log.
func (s *Session) findAdoptedUser() {
	if s.adoptedUser == "" {
		return
	}
	if user := s.engine.users.byName[s.adoptedUser]; user != nil {
		s.user, s.authenticated, s.adoptedUser = user, true, ""
	}
}

// Mirror takes over what follows a MarkProfile.
func (s *Session) Mirror(text []byte) error {
	p, err := s.engine.parseProfile(text)
	if err == nil {
		s.adopt(p)
	}
	return err
}

// Introduction returns the command that has a session at the leader stand for this one.
// The proof trails the profile, where a leader of version 0.1 overlooks it.
func (s *Session) Introduction() []string {
	info := s.conn.Info()
	return []string{ForwardCommand, info.Addr, info.LocalAddr, s.profile().String() + proofPrefix + string(s.proof)}
}

// A forwardedConn is a follower's connection, under the addresses of its client.
type forwardedConn struct {
	Conn
	addr, localAddr string

	told profile // what the follower takes it to be
	open bool    // the introduction has been answered
}

func (f *forwardedConn) Info() ConnInfo {
	info := f.Conn.Info()
	info.Addr, info.LocalAddr = f.addr, f.localAddr
	return info
}

// forward is an admin's command, since it gives the session any user's rights
// without a password. The admin's own rights end with it.
func forward(c *Call) error {
	e, s := c.engine, c.session
	text, by, _ := bytes.Cut(c.Args[3], []byte(proofPrefix))
	p, err := e.parseProfile(text)
	switch {
	case err != nil:
		return err
	case !isPlainWord(c.Args[1]) || !isPlainWord(c.Args[2]) || s.binding() != Free:
		return errSyntax
	case e.standing.Role != replica.Leader:
		return errNoLeader
	case e.users.byName[p.user] == nil || !e.users.byName[p.user].Enabled || !proof(by).opens(e.users.byName[p.user]):
		return ErrUserGone
	}
	s.forwarded = &forwardedConn{Conn: s.conn, addr: string(c.Args[1]), localAddr: string(c.Args[2]), told: p}
	s.conn = s.forwarded
	c.Out.OK()
	return nil
}

// checkForwarded keeps a client from changing the leader when it means its own
// server. Only a transaction brings such a command here.
func checkForwarded(command *Command) error {
	if command.locality == thisServer && command.has(Admin) {
		return errorf("'%s' concerns one server, so a follower cannot run it in a transaction", command.FullName)
	}
	return nil
}

func (s *Session) mark(kind byte) { s.Out.Buf = append(s.Out.Buf, Mark, kind, '\r', '\n') }

// markPushed tells a follower where it may put a reply of its own.
func (s *Session) markPushed() {
	if s.forwarded != nil {
		s.mark(MarkPushed)
	}
}

// markAnswered ends each request of a forwarded session.
func (s *Session) markAnswered() {
	f := s.forwarded
	if !f.open {
		f.open = true
		s.adopt(f.told) // only now, lest its reply mode silence the introduction's OK
		return
	}
	if p := s.profile(); p != f.told {
		f.told = p
		s.Out.Buf = fmt.Appendf(s.Out.Buf, "%c%c%v\r\n", Mark, MarkProfile, p)
	}
	if s.mark(MarkAnswered + byte(s.binding())); s.quitting {
		s.mark(MarkKilled)
	}
}

// sendBack leaves the unanswered requests of a forwarded session to the next leader.
func (s *Session) sendBack() { s.endWith(MarkSentBack) }

func (s *Session) endWith(mark byte) {
	s.Close()
	s.quitting = true
	s.mark(mark)
	s.conn.Wake()
}

// tellFollower ends a forwarded session so that its follower closes the client,
// and reports whether it could. A follower takes a mere hang-up on an idle
// connection for the leader's death, which the client need not notice.
func (s *Session) tellFollower() bool {
	idle := s.forwarded != nil && !s.Waiting() && len(s.Sections) == 0 && s.unsentBytes() == 0
	if idle {
		s.endWith(MarkKilled)
	}
	return idle
}
