//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/bench"
	"github.com/millrace/millrace/internal/resp"
)

const (
	millrace = "millrace"
	loopback = "127.0.0.1"
	// spareConnections are for the roles beside a crowd.
	spareConnections = 400
	// patience is long because a peer answers nothing while it saves or loads a large stream.
	patience = 5 * time.Minute
)

// A contender is a server program with its settings.
type contender struct {
	name   string
	mode   string // a peer's persistence
	binary string
	flags  []string
}

func (c contender) isPeer() bool { return c.name != millrace }

func (c contender) String() string {
	name := strings.ToUpper(c.name[:1]) + c.name[1:]
	if c.isPeer() {
		return name + " (" + c.mode + ")"
	}
	return name
}

func peerFlags(mode string) ([]string, error) {
	switch mode {
	case "always", "everysec":
		return []string{"--appendonly", "yes", "--appendfsync", mode}, nil
	case "off":
		return []string{"--appendonly", "no", "--save", ""}, nil
	}
	return nil, fmt.Errorf("unknown persistence %q: choose from always, everysec, off", mode)
}

// A server is a running contender and a session with it.
type server struct {
	contender
	*bench.Session
	dir    string
	port   string
	pid    int
	exited chan struct{}
}

// withServer runs f against a new server, and removes the server and its data afterwards.
func (c *comparison) withServer(ctx context.Context, who contender, timeout time.Duration, f func(*server) error) (err error) {
	s := &server{contender: who}
	if s.port, err = freePort(ctx, c.port); err != nil {
		return err
	}
	target := bench.Target{Address: net.JoinHostPort(loopback, s.port), RESP3: c.resp3, Timeout: timeout}
	if s.Session, err = bench.NewSession(target, ""); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp(c.dir, who.name+"-"); err != nil {
		return err
	}
	defer func() {
		s.kill()
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%v: %w\nthe end of its log:\n%s", who, err, s.logTail())
		}
		err = errors.Join(err, os.RemoveAll(s.dir), settleDisk(c.dir))
	}()
	if err := s.start(ctx); err != nil {
		return err
	}
	return f(s)
}

// freePort returns the wanted port if nothing is listening on it, or any free one for 0.
func freePort(ctx context.Context, wanted uint16) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, strconv.Itoa(int(wanted))))
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, errors.Join(err, listener.Close())
}

// start starts the program and waits until it serves.
func (s *server) start(ctx context.Context) error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, s.binary, slices.Concat(s.flags, []string{"--bind", loopback, "--port", s.port, "--dir", s.dir})...)
	// The default is too low for the workloads with a connection for each item.
	cmd.Args = append(cmd.Args, "--maxclients", strconv.Itoa(bench.MaxConnections+spareConnections))
	if !s.isPeer() {
		cmd.Args = append(cmd.Args, "--advertise", s.address())
	}
	cmd.Stdout, cmd.Stderr = log, log
	// A group of its own lets kill reach the children that a peer forks to save.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.pid, s.exited = cmd.Process.Pid, exited
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(exited)
	}()
	if err := s.retry(ctx, "PING"); err != nil {
		return err
	}
	pid, err := s.info(ctx, "server", "process_id")
	if err == nil && pid != int64(s.pid) {
		err = fmt.Errorf("port %s is served by process %d, not by the one that was started", s.port, pid)
	}
	return err
}

// retry sends a command until the server is there and free to run it.
func (s *server) retry(ctx context.Context, args ...string) error {
	for giveUp := time.Now().Add(patience); ; {
		_, err := s.Do(ctx, args...)
		if !isTransient(err) || time.Now().After(giveUp) {
			return err
		}
		select {
		case <-s.exited:
			return errors.New("the server exited")
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func isTransient(err error) bool {
	var refusal resp.Error
	if errors.As(err, &refusal) {
		return strings.HasPrefix(string(refusal), "LOADING") || strings.Contains(string(refusal), "in progress")
	}
	return err != nil
}

// kill is kill -9.
func (s *server) kill() {
	if s.pid != 0 {
		_ = syscall.Kill(-s.pid, syscall.SIGKILL) // it may be gone already
		<-s.exited
		s.pid = 0
	}
}

// stop asks the server to end, and waits until it has.
func (s *server) stop() error {
	if err := syscall.Kill(s.pid, syscall.SIGTERM); err != nil {
		return err
	}
	<-s.exited
	s.pid = 0
	return nil
}

// info returns a number from the reply to INFO.
func (s *server) info(ctx context.Context, section, name string) (int64, error) {
	reply, err := s.Do(ctx, "INFO", section)
	if err != nil {
		return 0, err
	}
	return numberField(reply.Text, name)
}

func (s *server) logPath() string { return filepath.Join(s.dir, "server.log") }

func (s *server) logTail() []byte {
	const size = 1000
	text, _ := os.ReadFile(s.logPath()) // only an aid to explaining another error
	return text[max(len(text)-size, 0):]
}
