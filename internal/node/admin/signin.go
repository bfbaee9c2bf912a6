package admin

import (
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	signInLifetime = 12 * time.Hour
	maxSignIns     = 1000
)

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
