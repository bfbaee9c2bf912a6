package server

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/node"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// issue returns a certificate for loopback. Without an issuer it is an authority.
func issue(t *testing.T, name string, issuer *tls.Certificate) *tls.Certificate {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	same(t, err, nil)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, public, issuer.PrivateKey)
	same(t, err, nil)
	leaf, err := x509.ParseCertificate(der)
	same(t, err, nil)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}

func writePEM(t *testing.T, kind string, der []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pem")
	same(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600), nil)
	return path
}

// serveTLS starts a server whose certificate is from authority, and returns its
// address and the roots that trust it.
func serveTLS(t *testing.T, authority *tls.Certificate, flags ...string) (string, *x509.CertPool) {
	t.Helper()
	own, roots := issue(t, "server", authority), x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	key, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	same(t, err, nil)
	return servers.InProcess(t, append(flags, "--tls-port", strconv.Itoa(servers.FreePort(t)),
		"--tls-cert-file", writePEM(t, "CERTIFICATE", own.Leaf.Raw), "--tls-key-file", writePEM(t, "PRIVATE KEY", key))...), roots
}

func TestTLSTrustsAFolderOfAuthorities(t *testing.T) {
	t.Parallel()
	authority := issue(t, "authority", nil)
	folder := filepath.Dir(writePEM(t, "CERTIFICATE", authority.Leaf.Raw))
	same(t, os.WriteFile(filepath.Join(folder, "README"), []byte("no certificate"), 0o600), nil)
	addr, roots := serveTLS(t, authority, "--tls-ca-cert-dir", folder)
	for issuer, want := range map[*tls.Certificate]string{authority: "+OK\r\n", issue(t, "authority", nil): ""} {
		shown := []tls.Certificate{*issue(t, "worker", issuer)}
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, Certificates: shown, MinVersion: tls.VersionTLS13}}
		conn, err := dialer.DialContext(t.Context(), "tcp", addr)
		same(t, err, nil)
		_, _ = conn.Write([]byte("QUIT\r\n")) // a refusal shows in what is read
		got, _ := io.ReadAll(conn)
		same(t, string(got), want)
		_ = conn.Close()
	}
}

func TestTLSSignsInByCertificate(t *testing.T) {
	t.Parallel()
	authority := issue(t, "authority", nil)
	addr, roots := serveTLS(t, authority, "--tls-ca-cert-file", writePEM(t, "CERTIFICATE", authority.Leaf.Raw),
		"--tls-auth-clients-user", "CN", "--user", "worker", "on", "+@all", "~*")
	dial := func(shown ...tls.Certificate) *redis.Client {
		settings := &tls.Config{RootCAs: roots, Certificates: shown, MinVersion: tls.VersionTLS12}
		client := redis.NewClient(&redis.Options{Addr: addr, MaxRetries: -1, TLSConfig: settings})
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	wire.Connect(t, addr) // a handshake that never starts holds nobody up

	worker, large := dial(*issue(t, "worker", authority)), strings.Repeat("x", 2<<20)
	same(t, must(t, worker.ACLWhoAmI(t.Context())), "worker")
	same(t, must(t, worker.Echo(t.Context(), large)) == large, true)
	same(t, must(t, dial(*issue(t, "unknown", authority)).ACLWhoAmI(t.Context())), "default")
	same(t, dial().Ping(t.Context()).Err() != nil, true)
	same(t, dial(*issue(t, "worker", issue(t, "authority", nil))).Ping(t.Context()).Err() != nil, true)
}

func startWith(t *testing.T, dir string, flags ...string) (*node.Server, error) {
	t.Helper()
	settings := config.Default()
	same(t, settings.ApplyFlags(append([]string{"--port", "0", "--dir", dir}, flags...)), nil)
	return node.Start(node.Options{Config: settings})
}

func TestUnixSocketReplacesOnlyAStaleOne(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: "socket"})
	same(t, err, nil)
	stale.SetUnlinkOnClose(false)
	same(t, stale.Close(), nil)
	same(t, os.WriteFile("file", nil, 0o600), nil)

	client := redis.NewClient(&redis.Options{Network: "unix", Addr: servers.InProcess(t, "--unixsocket", "socket", "--unixsocketperm", "660")})
	defer client.Close()
	for _, taken := range []string{"socket", "file"} {
		_, err := startWith(t, t.TempDir(), "--unixsocket", taken)
		same(t, err != nil, true)
	}
	same(t, must(t, client.Ping(t.Context())), "PONG")
	info, err := os.Stat("socket")
	same(t, err, nil)
	same(t, info.Mode().Perm(), 0o660)
}

func TestConfiguredUsersFollowTheConfiguration(t *testing.T) {
	t.Parallel()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "users.acl")
	session := func(flags []string, linesAndReplies ...string) {
		t.Helper()
		server, err := startWith(t, dir, flags...)
		same(t, err, nil)
		defer server.Close()
		conn := wire.Connect(t, server.Addr().String())
		for i := 0; i < len(linesAndReplies); i += 2 {
			say(t, conn, linesAndReplies[i], linesAndReplies[i+1])
		}
	}
	const wrong = "-WRONGPASS invalid username-password pair or user is disabled."
	session([]string{"--requirepass", "old"}, "AUTH old", "+OK", "ACL SETUSER made", "+OK")
	session([]string{"--requirepass", "new"}, "AUTH old", wrong, "AUTH new", "+OK")
	same(t, os.WriteFile(file, []byte("\ufeffuser filed on >pw (+get ~a)\r\n\r\n"), 0o600), nil)
	session([]string{"--aclfile", file}, "ACL USERS", `["default", "filed", "made"]`, "AUTH filed pw", "+OK")
	session(nil, "ACL USERS", `["default", "made"]`)
	session([]string{"--aclfile", file}, "ACL SAVE", "+OK", "ACL DELUSER made", "1", "ACL SETUSER unsaved", "+OK",
		"ACL LOAD", "+OK", "ACL USERS", `["default", "filed", "made"]`)

	same(t, os.WriteFile(file, []byte("\nuser filed on >two words\n"), 0o600), nil)
	_, err := startWith(t, dir, "--aclfile", file)
	same(t, err != nil && err.Error() == file+":2: rule 3: Syntax error", true)

	// Read as one comment, this would leave the server without a password.
	same(t, os.WriteFile(file, []byte("# users\ruser default on >pw +@all\r"), 0o600), nil)
	_, err = startWith(t, dir, "--aclfile", file)
	same(t, err != nil && strings.Contains(err.Error(), file+":1: a carriage return"), true)

	utf16 := "\xff\xfe" + strings.Join(strings.Split("user wide on\r\n", ""), "\x00") + "\x00"
	same(t, os.WriteFile(file, []byte(utf16), 0o600), nil)
	session([]string{"--aclfile", file}, "ACL USERS", `["default", "wide"]`)
}

// It is not parallel: the server gives a subscriber only so long to catch up, and
// the fast one needs the processor for that.
func TestOnlyTheSlowSubscriberIsDropped(t *testing.T) {
	const messages = 600
	server := servers.Millrace(t, "--client-output-buffer-limit", "pubsub 8mb 0 0")
	publisher, fast, slow := wire.Connect(t, server.Addr()), wire.Connect(t, server.Addr()), wire.Connect(t, server.Addr())
	fast.Must(t, "SUBSCRIBE", "news")
	slow.Must(t, "SUBSCRIBE", "news")
	request, sent := resp.AppendCommand(nil, "PUBLISH", "news", strings.Repeat("x", 64<<10)), make(chan error, 1)
	go func() { sent <- publisher.SendRaw([]byte(strings.Repeat(string(request), messages))) }()
	for range messages {
		expect(t, fast, `["message", "news", ?string]`)
	}
	same(t, <-sent, nil)
	say(t, wire.Connect(t, server.Addr()), "PUBSUB NUMSUB news", `["news", 1]`)
	same(t, wire.Poll(func() (bool, error) { return strings.Contains(server.Log(), "client-output-buffer-limit"), nil }), nil)
}
