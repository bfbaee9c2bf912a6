package bench

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/tool/remote"
)

const hangUp = "hang up"

// A fakeServer knows just enough to count one stream's entries. A reply in faults replaces the true one.
type fakeServer struct {
	faults map[string]string

	mu       sync.Mutex
	entries  int
	unlinked []string
}

func (f *fakeServer) answer(args []string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if fault, ok := f.faults[args[0]]; ok {
		return fault
	}
	switch args[0] {
	case "XADD":
		f.entries++
		return "$3\r\n1-1\r\n"
	case "XLEN":
		return fmt.Sprintf(":%d\r\n", f.entries)
	case "XREADGROUP":
		return "*1\r\n*2\r\n$1\r\ns\r\n" + twoEntries
	case "SCAN":
		return "*2\r\n$1\r\n0\r\n" + string(resp.AppendCommand(nil, strings.Replace(args[3], "*", "stream", 1), "precious"))
	case "UNLINK":
		f.unlinked = append(f.unlinked, args[1:]...)
	}
	return "+OK\r\n"
}

func (f *fakeServer) serve(conn net.Conn) {
	defer conn.Close()
	for in := bufio.NewReader(conn); ; {
		request, err := resp.ReadReply(in)
		if err != nil {
			return
		}
		reply := f.answer(arguments(request))
		if reply == hangUp {
			return
		}
		if _, err := conn.Write([]byte(reply)); err != nil {
			return
		}
	}
}

func (f *fakeServer) session(t *testing.T, useTLS bool, timeout time.Duration) *Session {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	target := Target{Server: remote.Server{Address: listener.Addr().String(), Timeout: timeout}}
	if useTLS {
		donor := httptest.NewTLSServer(nil) // only for its certificate
		donor.Close()
		listener = tls.NewListener(listener, donor.TLS)
		target.TLS = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		target.TLS.RootCAs.AddCert(donor.Certificate())
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go f.serve(conn)
		}
	}()
	session, err := NewSession(target, "test:")
	if err != nil {
		t.Fatal(err)
	}
	return session
}

// eachDriver runs test over plain TCP and over TLS.
func eachDriver(t *testing.T, test func(t *testing.T, useTLS bool)) {
	t.Run("plain", func(t *testing.T) { t.Parallel(); test(t, false) })
	t.Run("tls", func(t *testing.T) { t.Parallel(); test(t, true) })
}

func small(t *testing.T, name string) Workload {
	t.Helper()
	selected, err := Select(name)
	if err != nil {
		t.Fatal(err)
	}
	return selected[0].With(Params{Clients: 2, Items: 5, Duration: 20 * time.Millisecond})
}

func TestRunCountsWhatTheServerDidAndDeletesOnlyItsKeys(t *testing.T) {
	eachDriver(t, func(t *testing.T, useTLS bool) {
		overflowsSocket := small(t, "xadd-pipelined").With(Params{Pipeline: 8, Size: 1 << 20})
		for _, w := range []Workload{small(t, "xadd"), small(t, "xadd-paced"), overflowsSocket} {
			var server fakeServer
			session := server.session(t, useTLS, 0)
			result, err := session.Run(t.Context(), w)
			if err != nil {
				t.Fatalf("%s: %v", w.Name, err)
			}
			server.mu.Lock()
			if result.Operations == 0 || result.Operations != int64(server.entries) || result.Latency.Max == 0 {
				t.Errorf("%+v, from %d entries", result, server.entries)
			}
			if len(server.unlinked) != 1 || server.unlinked[0] != session.Key("stream") {
				t.Errorf("%s deleted %q", w.Name, server.unlinked)
			}
			server.mu.Unlock()
		}
	})
}

func TestAWrongAnswerFailsTheRun(t *testing.T) {
	tests := []struct{ workload, command, reply, want string }{
		{"xadd", "XADD", "-OOM full\r\n", "OOM full"},
		{"xadd", "XADD", "$-1\r\n", "unexpected reply"},
		{"xadd", "XADD", hangUp, "closed a connection"},
		{"xadd", "XLEN", ":0\r\n", "XLEN is 0"},
		{"drain", "XACK", ":1\r\n", "with 2 messages"},
		{"drain", "XACK", ":2\r\n", "of a backlog of 5"},
		{"xrange", "XRANGE", twoEntries, "gave 2 entries"},
		{"publish", "PUBLISH", ":1\r\n", "unexpected reply"},
		{"queue-batched", "XREADGROUP", "", "no progress"},
	}
	eachDriver(t, func(t *testing.T, useTLS bool) {
		for _, test := range tests {
			server := fakeServer{faults: map[string]string{test.command: test.reply}}
			timeout := remote.DefaultTimeout
			if test.reply == "" {
				timeout = time.Second
			}
			w := small(t, test.workload).With(Params{Duration: 200 * time.Millisecond})
			_, err := server.session(t, useTLS, timeout).Run(t.Context(), w)
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("%s with %q to %s: got %v, want %q", test.workload, test.reply, test.command, err, test.want)
			}
		}
	})
}

func TestCancellingEndsARun(t *testing.T) {
	eachDriver(t, func(t *testing.T, useTLS bool) {
		session := new(fakeServer).session(t, useTLS, 0)
		ctx, cancel := context.WithCancel(t.Context())
		session.Progress = func(string, float64) { cancel() }
		if _, err := session.Run(ctx, small(t, "xadd").With(Params{Duration: time.Hour})); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestBadChoicesAreRefused(t *testing.T) {
	if _, err := NewSession(Target{}, "*"); err == nil {
		t.Error("a prefix may be a pattern")
	}
	if _, err := Select("nothing"); err == nil {
		t.Error("an unknown workload was selected")
	}
	for _, p := range []Params{{Clients: -1}, {Duration: -1}, {Clients: 10_000, Size: 1 << 20}} {
		if small(t, "xadd").With(p).Validate() == nil {
			t.Errorf("%#v is valid", p)
		}
	}
}
