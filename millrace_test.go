package millrace_test

import (
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace"
	"github.com/millrace/millrace/internal/testkit/must"
)

func TestBadOptions(t *testing.T) {
	with := func(name, value string) millrace.Options {
		return millrace.Options{Ephemeral: true, Directives: []millrace.Directive{{Name: name, Value: value}}}
	}
	for want, opts := range map[string]millrace.Options{
		"set either":                 {},
		"Options.Dir":                {Dir: t.TempDir(), Ephemeral: true},
		`"prot": unknown directive`:  with("prot", "1"),
		`"daemonize": an embedded`:   with("daemonize", "yes"),
		"tls-port needs tls-cert":    with("tls-port", "1"),
		"argument must be between 0": with("port", "-1"),
	} {
		if _, err := millrace.Start(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %q", opts, err, want)
		}
	}
}

func TestWaitReturnsAfterShutdown(t *testing.T) {
	server, err := millrace.Start(millrace.Options{Ephemeral: true, Directives: []millrace.Directive{{Name: "http-addr", Value: "127.0.0.1:0"}}})
	must.Succeed(t, err)
	defer server.Close()
	health, err := http.Get("http://" + server.HTTPAddr().String() + "/healthz")
	must.Succeed(t, err)
	must.Succeed(t, health.Body.Close())
	if health.StatusCode != http.StatusOK {
		t.Errorf("/healthz: %s", health.Status)
	}
	conn, err := net.Dial("tcp", server.Addr().String())
	must.Succeed(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("SHUTDOWN\r\n"))
	must.Succeed(t, err)
	must.Succeed(t, server.Wait())
}

func TestStoppingLeaksNothing(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or finalizers would close what was leaked
	held := func() (goroutines, descriptors int) {
		open, _ := os.ReadDir("/dev/fd") // none where the system has no such folder
		return runtime.NumGoroutine(), len(open)
	}
	serveAndStop(t, millrace.Options{Ephemeral: true}) // the runtime keeps its poller from here on
	goroutines, descriptors := held()
	for range 3 {
		serveAndStop(t, millrace.Options{Ephemeral: true})
		serveAndStop(t, millrace.Options{Dir: t.TempDir()})
	}
	// A goroutine that has signalled its end may take a moment to go.
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		g, d := held()
		if g <= goroutines && d <= descriptors {
			return
		}
		if time.Now().After(deadline) {
			stacks := make([]byte, 1<<20)
			t.Fatalf("%d goroutines and %d descriptors became %d and %d:\n%s",
				goroutines, descriptors, g, d, stacks[:runtime.Stack(stacks, true)])
		}
	}
}

// serveAndStop stops a server that has written a checkpoint and has a client.
func serveAndStop(t *testing.T, opts millrace.Options) {
	t.Helper()
	server, err := millrace.Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := net.Dial("tcp", server.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Write([]byte("XADD s * a b\r\nSAVE\r\nBLPOP list 0\r\n")); err != nil {
		t.Fatal(err)
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := server.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
