package server

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// TestProgram runs the real executable, as an operator does.
func TestProgram(t *testing.T) {
	t.Parallel()
	program := servers.Build(t)
	for name, test := range map[string]func(*testing.T, string){
		"stops cleanly":          stopsCleanly,
		"refuses to start":       refusesToStart,
		"takes Redis's flags":    takesRedisFlags,
		"ephemeral":              keepsNothingIfEphemeral,
		"protects itself":        protectsItself,
		"keeps passwords secret": keepsPasswordsOutOfTheLog,
	} {
		t.Run(name, func(t *testing.T) { test(t, program) })
	}
}

func stopsCleanly(t *testing.T, program string) {
	server := servers.Program(t, program)
	for i, stop := range []func(*wire.Conn){
		func(*wire.Conn) { server.Signal(syscall.SIGTERM) },
		func(*wire.Conn) { server.Signal(syscall.SIGINT) },
		func(conn *wire.Conn) { say(t, conn, "SHUTDOWN", "closed") },
		func(conn *wire.Conn) { say(t, conn, "SHUTDOWN NOSAVE", "closed") },
	} {
		conn, waiter := wire.Connect(t, server.Addr()), wire.Connect(t, server.Addr())
		waiter.Say(t, "XREAD BLOCK 0 STREAMS quiet $\r\n")
		say(t, conn, "XADD s * f v", "?string")
		stop(conn)
		same(t, server.Wait(), 0)
		server.Start()
		say(t, wire.Connect(t, server.Addr()), "XLEN s", strconv.Itoa(i+1))
	}
	if _, err := os.Stat(filepath.Join(server.Dir, "millrace-data")); err != nil {
		t.Error(err)
	}
}

func refusesToStart(t *testing.T, program string) {
	first := servers.Program(t, program)
	for reason, flags := range map[string][]string{
		"in use":                 {"--dir", first.Dir},
		"address already in use": {"--port", strconv.Itoa(first.Port)},
		"no-such-directive":      {"--no-such-directive", "1"},
		"appendfsync":            {"--appendfsync", "sometimes"},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), wire.Patience)
		flags = append([]string{"--port", strconv.Itoa(servers.FreePort(t)), "--dir", t.TempDir()}, flags...)
		output, err := exec.CommandContext(ctx, program, flags...).CombinedOutput()
		if err == nil || ctx.Err() != nil || !strings.Contains(string(output), reason) {
			t.Errorf("with %v, want a refusal that says %q; got %v:\n%s", flags, reason, err, output)
		}
		cancel()
	}
	say(t, wire.Connect(t, first.Addr()), "XADD s 1 f v", `"1-0"`)
}

func takesRedisFlags(t *testing.T, program string) {
	server := servers.Program(t, program, "--bind", "127.0.0.1", "--save", "", "--appendonly", "yes",
		"--stream-node-max-entries", "5", "--list-max-ziplist-size", "-2", "--maxclients", "50")
	conn := wire.Connect(t, server.Addr())
	say(t, conn, "CONFIG GET maxclients", `{"maxclients": "50"}`)
	say(t, conn, "CONFIG SET appendonly no", "+OK")
	say(t, conn, "CONFIG SET no-such-directive 1", `re"^ERR .*no-such-directive"`)
	say(t, conn, "XADD s 1 f v", `"1-0"`)
	server.Kill()
	server.Start()
	say(t, wire.Connect(t, server.Addr()), "XLEN s", "1")
}

func keepsNothingIfEphemeral(t *testing.T, program string) {
	server := servers.Program(t, program, "--ephemeral")
	say(t, wire.Connect(t, server.Addr()), "XADD s 1 f v", `"1-0"`)
	server.Stop()
	if !strings.Contains(strings.ToLower(server.Log()), "ephemeral") {
		t.Errorf("the log does not say that nothing is kept:\n%s", server.Log())
	}
	if files, err := os.ReadDir(server.Dir); err != nil || len(files) > 0 {
		t.Errorf("the folder holds %v (%v)", files, err)
	}
	server.Start()
	say(t, wire.Connect(t, server.Addr()), "DBSIZE", "0")
}

// A client that comes through this machine's own network address looks like one from another host.
func protectsItself(t *testing.T, program string) {
	host := ownAddress(t)
	server := servers.Program(t, program, "--bind", "127.0.0.1", host)
	outside := net.JoinHostPort(host, strconv.Itoa(server.Port))
	refused := wire.Connect(t, outside)
	expect(t, refused, `re"^DENIED .*password"`)
	expect(t, refused, "closed")

	say(t, wire.Connect(t, server.Addr()), "CONFIG SET requirepass sesame", "+OK")
	admitted := wire.Connect(t, outside)
	say(t, admitted, "PING", "-NOAUTH Authentication required.")
	say(t, admitted, "AUTH sesame", "+OK")
}

func ownAddress(t *testing.T) string {
	addrs, err := net.InterfaceAddrs()
	for _, addr := range addrs {
		if network, ok := addr.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
			return network.IP.String()
		}
	}
	t.Skipf("this machine has no address but loopback (%v)", err)
	return ""
}

func keepsPasswordsOutOfTheLog(t *testing.T, program string) {
	server := servers.Program(t, program, "--requirepass", "sesame1", "--loglevel", "debug")
	conn := wire.Connect(t, server.Addr())
	say(t, conn, "AUTH sesame2", `re"^WRONGPASS"`)
	say(t, conn, "AUTH sesame1", "+OK")
	say(t, conn, "CONFIG SET requirepass sesame3", "+OK")
	server.Stop()
	if strings.Contains(server.Log(), "sesame") {
		t.Errorf("the log shows a password:\n%s", server.Log())
	}
}
