package admin

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/resp"
)

const (
	signInLifetime = 12 * time.Hour
	maxSignIns     = 1000
	// maxReplyBytes bounds what one command can make the console hold.
	maxReplyBytes = 80 << 20
)

var errReplyTooLarge = statusError{http.StatusRequestEntityTooLarge, "The reply is too large for the console."}

// credentials are empty for a client that gave none.
type credentials struct {
	User     string `json:"user"`
	Password string `json:"password"`
}

// A session is a connection within the process. It ends with its HTTP request,
// so a change to a user or a password holds from the next one.
type session struct {
	socket  net.Conn
	limited io.LimitedReader
	in      *bufio.Reader
}

// pipeEnd shows the HTTP client's address to CLIENT LIST and the ACL log.
type pipeEnd struct {
	net.Conn
	remote net.Addr
}

func (p pipeEnd) RemoteAddr() net.Addr { return p.remote }

func (s *Server) open(r request, as credentials) (*session, error) {
	if r.condition.NeedsPassword && as == (credentials{}) {
		return nil, errSignIn
	}
	if !isLocal(r.Request) {
		// Else a page with a rebound name need only guess what such a user is called.
		if passwordless, err := s.backend.Passwordless(r.Context(), as.User); err != nil || passwordless {
			return nil, cmp.Or(err, error(errSignIn))
		}
	}
	ours, theirs := net.Pipe()
	context.AfterFunc(r.Context(), func() { _ = ours.Close() })
	s.backend.Connect(pipeEnd{theirs, remoteAddr(r.Request)})
	c := &session{socket: ours, limited: io.LimitedReader{R: ours}}
	c.in = bufio.NewReader(&c.limited)
	hello := []string{"HELLO", "3", "SETNAME", "millrace-http"}
	if as != (credentials{}) {
		hello = append(hello, "AUTH", cmp.Or(as.User, "default"), as.Password)
	}
	_, err := c.do(hello...)
	return c, err
}

// do runs a command. An error reply is returned as a resp.Error.
func (c *session) do(args ...string) (resp.Reply, error) {
	// A pipe has no buffer, and a server that refuses a client writes without
	// reading. A failed write shows as a failed read.
	go func() { _, _ = c.socket.Write(resp.AppendCommand(nil, args...)) }()
	c.limited.N = maxReplyBytes
	reply, err := resp.ReadReply(c.in)
	if err != nil && c.limited.N == 0 {
		err = errReplyTooLarge
	}
	return reply, cmp.Or(err, reply.Err())
}

// checkMaySeeVitals requires the right to INFO, which shows the same figures.
func (c *session) checkMaySeeVitals() error {
	if _, err := c.do("INFO", "modules"); errorCode(err) != "BUSY" {
		return err
	}
	return nil
}

// signIns are the console's users, by token. The page sends its token in a
// header: unlike a cookie, no browser adds that to another site's request.
type signIns struct {
	mu      sync.Mutex
	byToken map[string]signIn
}

type signIn struct {
	credentials
	expires time.Time
}

func (t *signIns) add(as credentials) (token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byToken == nil {
		t.byToken = map[string]signIn{}
	}
	if len(t.byToken) >= maxSignIns {
		delete(t.byToken, slices.MinFunc(slices.Collect(maps.Keys(t.byToken)), func(a, b string) int {
			return t.byToken[a].expires.Compare(t.byToken[b].expires)
		}))
	}
	token = rand.Text()
	t.byToken[token] = signIn{as, time.Now().Add(signInLifetime)}
	return token
}

func (t *signIns) find(token string) (_ credentials, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.byToken[token]
	return found.credentials, time.Now().Before(found.expires)
}

func (t *signIns) remove(token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byToken, token)
}

func (r request) token() string {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return token
	}
	return ""
}

func (s *Server) signIn(w http.ResponseWriter, r request) error {
	var as credentials
	if err := readJSON(w, r, &as, maxHeaderBytes); err != nil {
		return err
	}
	if _, err := s.open(r, as); err != nil {
		return err
	}
	return writeJSON(w, map[string]string{"token": s.signIns.add(as)})
}

func (s *Server) signOut(w http.ResponseWriter, r request) error {
	s.signIns.remove(r.token())
	return writeJSON(w, struct{}{})
}

// signedIn gives next a session of the console's user.
func (s *Server) signedIn(next func(http.ResponseWriter, request, *session) error) handler {
	return func(w http.ResponseWriter, r request) error {
		as, ok := s.signIns.find(r.token())
		if !ok && r.token() != "" {
			return errSignIn
		}
		c, err := s.open(r, as)
		if err != nil {
			return err
		}
		return next(w, r, c)
	}
}
