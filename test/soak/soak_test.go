//go:build linux

// Package soak runs a server process under mixed load and kill -9. Nothing confirmed may be lost,
// nothing may be invented, and in a long run the server's use of the machine must level off.
package soak

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

var (
	duration = flag.Duration("duration", time.Second, "how long the load runs; from a minute on, the figures must level off")
	seed     = flag.Uint64("seed", 1, "chooses the moments of the kills")
)

// plan has a letter for each period of a run: k has kills, w lets the server warm up after them,
// and a digit names a window in which the figures are judged.
const plan = "kkww11112222kkw3344k"

func TestMain(m *testing.M) { servers.Main(m) }

func TestSoak(t *testing.T) {
	long, length := *duration >= time.Minute, *duration/time.Duration(len(plan))
	samples, flags := 30, []string(nil)
	if !long { // so that seconds are enough for checkpoints and cold reads
		samples, flags = 3, []string{"--checkpoint-size", "256kb", "--cache-size", "64kb", "--value-cache-size", "1", "--block-size", "4kb"}
	}
	s := &soak{t: t, server: servers.Program(t, servers.Build(t), flags...), activities: activities(long)}
	s.begin()

	random := rand.New(rand.NewPCG(*seed, 0))
	var periods []period
	fmt.Print(tableHead())
	for i, letter := range plan {
		var kills []int
		if letter == 'k' {
			kills = random.Perm(samples)[:min(1+int(length/(10*time.Second)), samples)]
		}
		periods = append(periods, s.runPeriod(length, samples, kills))
		fmt.Print(periods[i].row(time.Duration(i+1) * length))
	}
	s.finish()
	if long {
		if err := checkLevels(periods); err != nil {
			t.Error(err)
		}
	}
}

// An activity is one use of the server, with keys of its own and a record of what it was told.
type activity interface {
	// actors returns the clients for one life of the server.
	actors() []actor
	// verify compares a server that has just started, and has no load, with the record.
	// It settles what the kill left in doubt.
	verify(c *client) error
}

// An actor is one step of a client, which is repeated for as long as the server lives.
type actor func(c *client) error

type soak struct {
	t          *testing.T
	server     *servers.Process
	activities []activity
	replies    atomic.Int64

	observer *client
	clients  []*client
	running  sync.WaitGroup
	killed   atomic.Bool
	saves    int64 // checkpoints of this life that have been counted
}

// check ends the test at err, or if an actor has failed.
func (s *soak) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Error(err)
	}
	if s.t.Failed() {
		s.kill()
		s.t.Fatalf("the server's log:\n%s", s.server.Log())
	}
}

func (s *soak) connect() *client {
	conn, err := wire.Dial(s.server.Addr())
	s.check(err)
	s.clients = append(s.clients, &client{Conn: conn, replies: &s.replies})
	return s.clients[len(s.clients)-1]
}

func (s *soak) await(what string, done func() bool) {
	s.t.Helper()
	if err := wire.Poll(func() (bool, error) { return s.t.Failed() || done(), nil }); err != nil {
		s.t.Errorf("%s: %v", what, err)
	}
	s.check(nil)
}

// begin returns once every kind of work has happened, so that even a slow machine tests them all.
func (s *soak) begin() {
	s.observer = s.connect()
	for q := range queuesAmong(s.activities) {
		s.check(q.create(s.observer))
	}
	s.load()
	for _, c := range s.clients[1:] {
		s.await("an actor's first steps", func() bool { return c.steps.Load() >= 10 })
	}
	s.await("a checkpoint", func() bool { return s.info()("rdb_saves") > 0 })
}

func (s *soak) load() {
	s.killed.Store(false)
	for _, activity := range s.activities {
		for _, act := range activity.actors() {
			c := s.connect()
			s.running.Go(func() {
				err := act(c)
				for ; err == nil; err = act(c) {
					c.steps.Add(1)
				}
				gone := wire.IsClosed(err) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNREFUSED)
				if !gone || !s.killed.Load() {
					s.t.Errorf("%T: %v", activity, err)
				}
			})
		}
	}
}

func (s *soak) kill() {
	s.killed.Store(true)
	s.server.Kill()
	s.running.Wait()
	for _, c := range s.clients {
		_ = c.Close()
	}
	s.clients, s.saves = nil, 0
}

func (s *soak) killAndVerify() {
	s.kill()
	s.check(nil)
	s.server.Start()
	s.observer = s.connect()
	for _, activity := range s.activities {
		if err := activity.verify(s.observer); err != nil {
			s.t.Errorf("%T after a kill: %v", activity, err)
		}
	}
	s.check(nil)
}

// runPeriod kills the server before each of the samples that kills names. The time that
// restarts and their checks take is not counted.
func (s *soak) runPeriod(length time.Duration, samples int, kills []int) period {
	p := period{kills: len(kills)}
	for i := range samples {
		began, before := time.Now(), s.replies.Load()
		time.Sleep(length / time.Duration(samples))
		rate := float64(s.replies.Load()-before) / time.Since(began).Seconds()
		if slices.Contains(kills, i) {
			s.killAndVerify()
			s.load()
		}
		s.sample(&p, rate)
	}
	return p
}

// finish sees every job done, and then has the data checked.
func (s *soak) finish() {
	for q := range queuesAmong(s.activities) {
		q.closed.Store(true)
	}
	for q := range queuesAmong(s.activities) {
		s.await("the last jobs of "+q.key, func() bool { return q.backlog() == 0 })
	}
	s.killAndVerify()
	s.server.Stop()
	output, err := exec.CommandContext(s.t.Context(), servers.Build(s.t), "check", s.server.Dir).CombinedOutput()
	fmt.Println()
	for q := range queuesAmong(s.activities) {
		fmt.Printf("%s: %d jobs, %d dead letters\n", q.key, q.added.confirmed.Load(), q.letters)
	}
	fmt.Printf("millrace check: %s", output)
	s.check(err)
}
