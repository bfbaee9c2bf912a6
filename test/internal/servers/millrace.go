package servers

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"testing"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/node"
)

// childVariable turns a test binary into a server. That saves building one, and keeps the race detector on.
const childVariable = "MILLRACE_TEST_SERVER"

// Main is the TestMain of every package that calls Millrace.
func Main(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		m.Run()
		_ = os.RemoveAll(built.dir)
		return
	}
	if err := serveUntilStopped(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serveUntilStopped() error {
	stopped, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	server, err := start(os.Args[1:], os.Stderr)
	if err != nil {
		return err
	}
	fmt.Println(childVariable)
	<-stopped.Done()
	return server.Close()
}

func parse(args []string) (*config.Config, error) {
	if namesFile(args) {
		return config.Load(args, config.Texts{})
	}
	settings := config.Default()
	return settings, settings.ApplyFlags(args)
}

func start(flags []string, log io.Writer) (*node.Server, error) {
	settings, err := parse(flags)
	if err != nil {
		return nil, err
	}
	handler := slog.NewTextHandler(log, &slog.HandlerOptions{Level: settings.Leveler()})
	return node.Start(node.Options{Config: settings, Logger: slog.New(handler)})
}

// Millrace starts Millrace in a child process, which a test can kill.
func Millrace(t testing.TB, flags ...string) *Process {
	t.Helper()
	return launch(t, millraceProcess(t, flags))
}

func millraceProcess(t testing.TB, flags []string) *Process {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// The race detector would otherwise wait a second at each exit.
	env := []string{childVariable + "=1", "GORACE=atexit_sleep_ms=0"}
	return &Process{path: self, flags: flags, env: env, readyText: childVariable}
}

// InProcess starts Millrace inside the test's process, and returns its address.
func InProcess(t testing.TB, flags ...string) string {
	t.Helper()
	server, err := start(slices.Concat([]string{"--port", "0", "--dir", t.TempDir(), "--loglevel", "warning"}, flags), t.Output())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server.Addr().String()
}
