// Package bench generates load for any server that speaks the Redis protocol.
//
// The generator usually shares a machine with the server, so it does as little as it can: requests
// are stamped out of templates, replies are skimmed without allocation, and on Linux one thread
// drives every connection. Each reply is checked all the same. A run touches only keys under a
// prefix of its own, and fails if it stops making progress.
package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/tool/remote"
)

// A Target is a server and the way in which a load uses it. Its Timeout also limits the wait for progress.
type Target struct {
	remote.Server
	Wrapping Wrapping
	WaitAOF  int // replicas that must have synced each batch of writes
}

// A Result describes the measured part of a run.
type Result struct {
	Workload   string  `json:"workload"`
	Params     Params  `json:"params"`
	Unit       string  `json:"unit"` // what Operations counts
	Operations int64   `json:"operations"`
	Seconds    float64 `json:"seconds"`
	Rate       float64 `json:"per_second"`
	Latency    Latency `json:"latency"`
}

// A Session runs workloads under one key prefix. It keeps no connection between calls, so it
// outlives a restart of the server, and its methods may run concurrently.
type Session struct {
	// Progress, if set, is called a few times a second with the part of the stage that is done.
	Progress func(stage string, done float64)

	target     Target
	prefix     string
	hasLibrary atomic.Bool   // for Clean to delete
	runs       atomic.Uint64 // that have been measured
}

// A prefix goes into SCAN's pattern and into templates, so it must mean nothing to either.
var plainPrefix = regexp.MustCompile(`^[\w:./-]*$`)

// NewSession adds a random part to prefix, so that Clean can't match a key that is not the session's.
func NewSession(target Target, prefix string) (*Session, error) {
	if !plainPrefix.MatchString(prefix) {
		return nil, fmt.Errorf("prefix %q may hold only letters, digits and _ : . / -", prefix)
	}
	target.Timeout = cmp.Or(target.Timeout, remote.DefaultTimeout)
	return &Session{target: target, prefix: prefix + rand.Text()[:8] + ":"}, nil
}

// Via returns a session that reaches the same keys another way.
func (s *Session) Via(target Target) *Session {
	target.Timeout = cmp.Or(target.Timeout, s.target.Timeout)
	return &Session{Progress: s.Progress, target: target, prefix: s.prefix}
}

// Address returns the server's.
func (s *Session) Address() string { return s.target.Address }

// Key returns the key that commands call @name.
func (s *Session) Key(name string) string { return s.prefix + name }

// Run is Spread.Run for one session.
func (s *Session) Run(ctx context.Context, w Workload) (Result, error) { return Spread{s}.Run(ctx, w) }

// Prepare creates the keys and loads the scripts that w needs.
func (s *Session) Prepare(ctx context.Context, w Workload) error {
	if err := w.Validate(); err != nil {
		return err
	}
	for _, source := range w.scripts {
		if _, err := s.Do(ctx, "SCRIPT", "LOAD", source); err != nil {
			return err
		}
	}
	if w.library != "" {
		if _, err := s.Do(ctx, "FUNCTION", "LOAD", "REPLACE", w.library); err != nil {
			return err
		}
		s.hasLibrary.Store(true)
	}
	p := w.Params
	p.Pipeline = 0
	for _, step := range w.setup {
		if err := s.Repeat(ctx, step.times(p), p, step.command); err != nil {
			return err
		}
	}
	return nil
}

// Repeat sends commands in rotation over one pipelined connection, until it has sent the given total.
// See template for their placeholders. If p.Pipeline is 0, a long pipeline is chosen.
func (s *Session) Repeat(ctx context.Context, total int, p Params, commands ...string) error {
	const maxPipeline, maxPipelineBytes = 1000, 1 << 20
	p.Clients, p.Duration = 1, 0
	p.Pipeline = cmp.Or(p.Pipeline, max(1, min(maxPipeline, maxPipelineBytes/max(p.Size, 1))))
	l := s.newLoad("preparing", p)
	l.quota = int64(total)
	requests := make([]request, len(commands))
	for i, command := range commands {
		requests[i] = request{command, anything}
	}
	return s.runRoles(ctx, l, []role{send(requests...)})
}

// Measure runs w's clients against the keys that Prepare made.
func (s *Session) Measure(ctx context.Context, w Workload) (Result, error) {
	return Spread{s}.Measure(ctx, w)
}

// measure returns the load once it has finished.
func (s *Session) measure(ctx context.Context, w Workload) (*load, error) {
	l := s.newLoad("measuring", w.Params)
	l.values.random.Seed(0, s.runs.Add(1)) // or a run would ask for just the keys that the last one has left in memory
	if !w.transacts {
		l.wrapper = newWrapper(s.target.Wrapping, s.target.RESP3, s.prefix)
	}
	if l.wrapper.scripted() {
		if _, err := s.Do(ctx, "SCRIPT", "LOAD", relayScript(s.target.RESP3)); err != nil {
			return nil, err
		}
	}
	if replicas := s.target.WaitAOF; replicas > 0 && !w.ReadOnly {
		l.waitAOF = resp.AppendCommand(nil, "WAITAOF", "1", strconv.Itoa(replicas), "0")
	}
	if err := s.runRoles(ctx, l, w.roles); err != nil {
		return nil, err
	}
	if w.audit != nil {
		return l, w.audit(ctx, s, l)
	}
	return l, nil
}

// runRoles connects the clients of every role and runs them until the load is finished.
func (s *Session) runRoles(ctx context.Context, l *load, roles []role) error {
	for _, role := range roles {
		clients := l.Clients
		if role.clients != nil {
			clients = role.clients(l.Params)
		}
		for range clients {
			conn, err := s.target.Dial(ctx)
			if err != nil {
				return err
			}
			defer conn.Close()
			if err := l.addClient(conn, role); err != nil {
				return err
			}
		}
	}
	return l.drive(ctx)
}

// Clean deletes the session's keys, and its library.
func (s *Session) Clean(ctx context.Context) error {
	conn, err := s.target.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if s.hasLibrary.Swap(false) {
		// Where shards share their libraries, another's session may have deleted it.
		if _, err := conn.Do("FUNCTION", "DELETE", libraryName); err != nil && !errors.Is(err, resp.Error("ERR Library not found")) {
			return err
		}
	}
	for cursor := "0"; ; {
		page, err := conn.Do("SCAN", cursor, "MATCH", s.prefix+"*", "COUNT", "1000")
		if err != nil {
			return err
		}
		if len(page.Elements) != 2 {
			return errors.New("SCAN: the reply is not a cursor and keys")
		}
		unlink := []string{"UNLINK"}
		for _, key := range page.Elements[1].Elements {
			if strings.HasPrefix(key.Text, s.prefix) {
				unlink = append(unlink, key.Text)
			}
		}
		if len(unlink) > 1 {
			if _, err := conn.Do(unlink...); err != nil {
				return err
			}
		}
		cursor = page.Elements[0].Text
		if cursor == "0" {
			return nil
		}
	}
}

// Do sends one command on a new connection. An error reply is an error.
func (s *Session) Do(ctx context.Context, args ...string) (resp.Reply, error) {
	return s.target.Do(ctx, args...)
}

// CheckLength returns an error unless the stream @name holds exactly the given number of entries.
func (s *Session) CheckLength(ctx context.Context, name string, entries int64) error {
	length, err := s.Do(ctx, "XLEN", s.Key(name))
	if err == nil && length.Text != strconv.FormatInt(entries, 10) {
		err = fmt.Errorf("%d entries were confirmed, but XLEN is %s", entries, length.Text)
	}
	return err
}
