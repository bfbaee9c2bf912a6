//go:build unix

package server

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// A service is a folder with a distribution's configuration file, and a port.
type service struct {
	program, dir, port string
}

func newService(t *testing.T) service {
	if testing.Short() {
		t.Skip("builds the program")
	}
	s := service{servers.Build(t), t.TempDir(), strconv.Itoa(servers.FreePort(t))}
	if err := os.CopyFS(s.dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s service) args(flags ...string) []string {
	return append([]string{filepath.Join(s.dir, "distribution.conf"), "--dir", s.dir, "--port", s.port}, flags...)
}

func (s service) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(s.dir, name)) // a missing file is an empty one
	return string(content)
}

// startDaemon runs a command that leaves the server in the background, until the test ends.
func (s service) startDaemon(t *testing.T, cmd *exec.Cmd) *wire.Conn {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(s.read("server.pid")))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(pid, syscall.SIGTERM)
		if err := wire.Poll(func() (bool, error) { return s.read("server.pid") == "", nil }); err != nil {
			t.Errorf("the pidfile stays: %v", err)
		}
	})
	return wire.Connect(t, "127.0.0.1:"+s.port)
}

func TestDaemonFromADistributionsFile(t *testing.T) {
	s := newService(t)
	conn := s.startDaemon(t, exec.Command(s.program, s.args()...))
	say(t, conn, "CONFIG GET appendfsync", `{"appendfsync": "always"}`)
	if log := s.read("server.log"); strings.Count(log, "no effect") != 1 || !strings.Contains(log, "tcp-backlog") {
		t.Errorf("want one line of ignored directives:\n%s", log)
	}

	conn.Must(t, "CONFIG", "SET", "timeout", "600")
	conn.Must(t, "CONFIG", "REWRITE")
	if file := s.read("distribution.conf"); !strings.Contains(file, "\n\ntimeout 600\n") || !strings.Contains(file, "# Snapshots") {
		t.Errorf("want the new timeout in place, and the comments:\n%s", file)
	}

	pid := s.read("server.pid")
	output, err := exec.Command(s.program, s.args()...).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "millrace-data") || s.read("server.pid") != pid {
		t.Errorf("a second daemon must fail, say why, and leave the pidfile: %v\n%s", err, output)
	}
}

func TestDaemonKeepsTheSettingsFromStandardInput(t *testing.T) {
	for _, name := range []string{"-", "/dev/stdin"} {
		s := newService(t)
		cmd := exec.Command(s.program, name, "--dir", s.dir, "--port", s.port, "--daemonize", "yes", "--pidfile", "server.pid")
		cmd.Stdin = strings.NewReader("requirepass s3cret\n")
		conn := s.startDaemon(t, cmd)
		say(t, conn, "GET k", `re"^NOAUTH"`)
		say(t, conn, "AUTH s3cret", "+OK")
	}
}

func TestLogFileIsReopenedAfterRotation(t *testing.T) {
	s := newService(t)
	conn := s.startDaemon(t, exec.Command(s.program, s.args()...))
	log := filepath.Join(s.dir, "server.log")

	// Redis needs no signal, so the rules that rotate its log send none.
	same(t, os.Rename(log, log+".1"), nil)
	say(t, wire.Connect(t, "127.0.0.1:"+s.port), "POST / HTTP/1.1", "closed")
	same(t, strings.Contains(s.read("server.log"), "closing a client"), true)

	same(t, os.Rename(log, log+".2"), nil)
	pid, _ := strconv.Atoi(strings.TrimSpace(s.read("server.pid"))) // startDaemon has checked it
	same(t, syscall.Kill(pid, syscall.SIGHUP), nil)
	same(t, wire.Poll(func() (bool, error) { return strings.Contains(s.read("server.log"), "SIGHUP"), nil }), nil)
	say(t, conn, "PING", "+PONG")
}

func TestServerOutlivesAHangup(t *testing.T) {
	server := servers.Program(t, newService(t).program)
	server.Signal(syscall.SIGHUP)
	same(t, wire.Poll(func() (bool, error) { return strings.Contains(server.Log(), "SIGHUP") || !server.Running(), nil }), nil)
	say(t, wire.Connect(t, server.Addr()), "PING", "+PONG")
	server.Stop()
}

func TestServerOutlivesTheReaderOfItsLog(t *testing.T) {
	s := newService(t)
	cmd := exec.CommandContext(t.Context(), s.program, "--dir", s.dir, "--port", s.port)
	log, err := cmd.StderrPipe()
	same(t, err, nil)
	same(t, cmd.Start(), nil)
	_, ready := servers.AwaitReady(log)
	same(t, ready, true)
	same(t, log.Close(), nil)

	say(t, wire.Connect(t, "127.0.0.1:"+s.port), "POST / HTTP/1.1", "closed") // which is logged
	say(t, wire.Connect(t, "127.0.0.1:"+s.port), "PING", "+PONG")
	same(t, cmd.Process.Signal(syscall.SIGTERM), nil)
	same(t, cmd.Wait(), nil)
}

// Launchers such as Testcontainers wait for this line of Redis's, or for a part of it.
func TestReadyLineIsRedisLine(t *testing.T) {
	log := servers.Program(t, newService(t).program).Log()
	if !strings.Contains(log, "* Ready to accept connections tcp") {
		t.Errorf("the ready line is missing:\n%s", log)
	}
}

// With on-failure, systemd takes an end by SIGHUP, SIGINT, SIGTERM or SIGPIPE for a
// success. By default it also gives up after five starts, as on a disk that was full.
func TestUnitAlwaysRestartsTheServer(t *testing.T) {
	unit, err := os.ReadFile(filepath.Join(servers.Root(t), "deploy", "millrace.service"))
	same(t, err, nil)
	for _, line := range []string{"Restart=always", "StartLimitIntervalSec=0"} {
		if !strings.Contains(string(unit), "\n"+line+"\n") {
			t.Errorf("the unit lacks %s", line)
		}
	}
}

func TestSystemdIsToldOfReadiness(t *testing.T) {
	s := newService(t)
	path := filepath.Join(s.dir, "notify")
	systemd, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	await := func(want string) {
		t.Helper()
		state := make([]byte, 64)
		_ = systemd.SetDeadline(time.Now().Add(wire.Patience))
		if n, _, err := systemd.ReadFrom(state); err != nil || string(state[:n]) != want {
			t.Fatalf("got %q (%v), want %s", state[:n], err, want)
		}
	}
	cmd := exec.CommandContext(t.Context(), s.program, s.args("--supervised", "auto")...)
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+path)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	await("READY=1")
	info := wire.Connect(t, "127.0.0.1:"+s.port).Must(t, "INFO", "server")
	same(t, strings.Contains(info.Text, "process_supervised:systemd"), true)
	_ = cmd.Process.Signal(syscall.SIGTERM) // it reaches the server only if that stayed in the foreground
	await("STOPPING=1")
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}

func TestClientsCannotTakeTheLogsDescriptors(t *testing.T) {
	s := newService(t)
	limited := []string{"-c", `ulimit -n 512 && exec "$0" "$@"`, s.program}
	conn := s.startDaemon(t, exec.Command("sh", append(limited, s.args("--checkpoint-size", "4kb")...)...))
	say(t, conn, "CONFIG GET maxclients", `{"maxclients": "128"}`)
	if reply, _ := conn.Do("CONFIG", "SET", "maxclients", "129"); !strings.Contains(reply.Text, "try with 128") {
		t.Errorf("maxclients was raised past the limit: %s", wire.Format(reply))
	}

	// The crowd comes while the loop is busy, and so can't refuse anyone.
	conn.Say(t, "EVAL \"for i = 1, 1e7 do end\" 0\r\n")
	for range 600 {
		wire.Connect(t, "127.0.0.1:"+s.port)
	}
	expect(t, conn, "nil")
	for range 20 {
		conn.Must(t, "XADD", "s", "*", "f", strings.Repeat("x", 100_000))
	}
	conn.Must(t, "SAVE")
	if log := s.read("server.log"); !strings.Contains(log, "lowered maxclients") || strings.Contains(log, "too many open files") {
		t.Errorf("want maxclients lowered, and no shortage:\n%s", log)
	}
}
