package server

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// tlsFiles are a server's certificate, key and authorities, in a folder of their own.
type tlsFiles struct {
	t             *testing.T
	cert, key, ca string
}

func newTLSFiles(t *testing.T, own *tls.Certificate, authorities ...*tls.Certificate) tlsFiles {
	dir := t.TempDir()
	f := tlsFiles{t, filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), filepath.Join(dir, "ca.pem")}
	f.show(own)
	f.trust(authorities...)
	return f
}

func (f tlsFiles) write(path, kind string, blocks ...[]byte) {
	var content []byte
	for _, der := range blocks {
		content = append(content, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})...)
	}
	same(f.t, os.WriteFile(path+".new", content, 0o600), nil)
	same(f.t, os.Rename(path+".new", path), nil)
}

func (f tlsFiles) show(own *tls.Certificate) {
	key, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	same(f.t, err, nil)
	f.write(f.cert, "CERTIFICATE", own.Leaf.Raw)
	f.write(f.key, "PRIVATE KEY", key)
}

func (f tlsFiles) trust(authorities ...*tls.Certificate) {
	var blocks [][]byte
	for _, authority := range authorities {
		blocks = append(blocks, authority.Leaf.Raw)
	}
	f.write(f.ca, "CERTIFICATE", blocks...)
}

func (f tlsFiles) flags() []string {
	return []string{"--tls-cert-file", f.cert, "--tls-key-file", f.key, "--tls-ca-cert-file", f.ca}
}

func clientTLS(own *tls.Certificate, authorities ...*tls.Certificate) *tls.Config {
	settings := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{*own}, MinVersion: tls.VersionTLS13}
	for _, authority := range authorities {
		settings.RootCAs.AddCert(authority.Leaf)
	}
	return settings
}

// shownAt returns the name in the certificate that a new connection is shown.
func shownAt(t *testing.T, address string, settings *tls.Config) string {
	t.Helper()
	conn, err := (&tls.Dialer{Config: settings}).DialContext(t.Context(), "tcp", address)
	same(t, err, nil)
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName
}

func expire(t *testing.T, own, authority *tls.Certificate) *tls.Certificate {
	own.Leaf.NotAfter = time.Now().Add(-time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, own.Leaf, authority.Leaf, own.Leaf.PublicKey, authority.PrivateKey)
	same(t, err, nil)
	own.Leaf.Raw = der
	return own
}

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	same(t, wire.Poll(func() (bool, error) { return done(), nil }), nil)
}

func TestCertificatesReloadAndABadOneIsRefused(t *testing.T) {
	t.Parallel()
	authority, ports := issue(t, "authority", nil), servers.ReservePorts(t, 2)
	files, settings := newTLSFiles(t, issue(t, "first", authority), authority), clientTLS(issue(t, "client", authority), authority)
	secured, web := "127.0.0.1:"+strconv.Itoa(ports[0]), "127.0.0.1:"+strconv.Itoa(ports[1])
	server := servers.Program(t, servers.Build(t), append(files.flags(), "--tls-port", strconv.Itoa(ports[0]), "--http-addr", web, "--http-tls", "yes")...)
	conn := wire.Connect(t, server.Addr())
	awaitLog := func(part string) { eventually(t, func() bool { return strings.Contains(server.Log(), part) }) }
	shows := func(name string) {
		t.Helper()
		same(t, shownAt(t, secured, settings), name)
		same(t, shownAt(t, web, settings), name)
	}
	shows("first")

	files.show(issue(t, "renewed", authority))
	eventually(t, func() bool { return shownAt(t, secured, settings) == "renewed" })

	other := newTLSFiles(t, issue(t, "other", authority), authority)
	for _, bad := range []string{other.cert, other.cert + ".missing", other.key} {
		if reply := conn.Ask(t, "CONFIG SET tls-cert-file "+bad); !strings.Contains(reply, "Unable to update TLS configuration") {
			t.Errorf("%s with the old key: %s", bad, reply)
		}
	}
	expired := newTLSFiles(t, expire(t, issue(t, "expired", authority), authority))
	if reply := conn.Ask(t, "CONFIG SET tls-cert-file "+expired.cert+" tls-key-file "+expired.key); !strings.Contains(reply, "is valid only") {
		t.Errorf("an expired certificate: %s", reply)
	}
	say(t, conn, "CONFIG GET tls-cert-file", fmt.Sprintf(`["tls-cert-file", %q]`, files.cert))
	shows("renewed")
	say(t, conn, "CONFIG SET tls-cert-file "+other.cert+" tls-key-file "+other.key, "+OK")
	shows("other")

	same(t, os.WriteFile(other.cert, []byte("half written"), 0o600), nil)
	server.Signal(syscall.SIGHUP)
	awaitLog(`"keeping the old TLS certificates" reason=SIGHUP`)
	shows("other")
	other.show(issue(t, "last", authority))
	server.Signal(syscall.SIGHUP)
	awaitLog(`"reloaded the TLS certificates" reason=SIGHUP`)
	shows("last")
}

func TestTheHTTPPortAloneCanUseTLS(t *testing.T) {
	t.Parallel()
	authority, web := issue(t, "authority", nil), "127.0.0.1:"+strconv.Itoa(servers.ReservePorts(t, 1)[0])
	files := newTLSFiles(t, issue(t, "server", authority))
	servers.InProcess(t, "--tls-cert-file", files.cert, "--tls-key-file", files.key, "--http-addr", web, "--http-tls", "yes", "--requirepass", "secret")
	client := http.Client{Transport: &http.Transport{TLSClientConfig: clientTLS(authority, authority), DisableKeepAlives: true}}
	for scheme, want := range map[string]int{"https": http.StatusOK, "http": http.StatusBadRequest} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, scheme+"://default:secret@"+web+"/metrics", nil)
		same(t, err, nil)
		response, err := client.Do(request)
		if err != nil && scheme == "http" {
			continue // The refusal may be lost when the connection is reset.
		}
		same(t, err, nil)
		_, _ = io.Copy(io.Discard, response.Body)
		same(t, response.Body.Close(), nil)
		same(t, response.StatusCode, want)
	}
}

// These are the manual's steps. Each command has a new connection, and so a new tunnel to the leader.
func TestAClusterMovesToANewAuthorityUnderLoad(t *testing.T) {
	t.Parallel()
	old, next, ports := issue(t, "old", nil), issue(t, "next", nil), servers.ReservePorts(t, 3)
	var addresses []string
	for _, port := range ports {
		addresses = append(addresses, "127.0.0.1:"+strconv.Itoa(port))
	}
	var settings atomic.Pointer[tls.Config]
	settings.Store(clientTLS(issue(t, "client", old), old, next))
	do := func(address string, args ...any) error {
		client := redis.NewClient(&redis.Options{Addr: address, TLSConfig: settings.Load(), MaxRetries: -1, ReadTimeout: wire.Patience, DisableIdentity: true})
		defer client.Close()
		return client.Do(t.Context(), args...).Err()
	}
	var files []tlsFiles
	for i, address := range addresses {
		files = append(files, newTLSFiles(t, issue(t, "member", old), old))
		servers.InProcess(t, append(files[i].flags(), "--tls-port", strconv.Itoa(ports[i]), "--advertise", address, "--peers", strings.Join(addresses, ","))...)
	}
	var load sync.WaitGroup
	var stopped atomic.Bool
	var done [3]atomic.Int64
	defer load.Wait()
	defer stopped.Store(true)
	for i, address := range addresses {
		eventually(t, func() bool { return do(address, "INCR", "n") == nil })
		load.Go(func() {
			for ; !stopped.Load(); done[i].Add(1) {
				if err := do(address, "INCR", "n"); err != nil {
					t.Errorf("INCR through %s: %v", address, err)
				}
			}
		})
	}
	onEach := func(change func(tlsFiles)) {
		for i, f := range files {
			change(f)
			same(t, do(addresses[i], "CONFIG", "SET", "tls-cert-file", f.cert), nil)
			for j := range done {
				before := done[j].Load()
				eventually(t, func() bool { return done[j].Load() > before+1 })
			}
		}
	}

	early := newTLSFiles(t, issue(t, "early", next))
	if err := do(addresses[0], "CONFIG", "SET", "tls-cert-file", early.cert, "tls-key-file", early.key); !strings.Contains(fmt.Sprint(err), "would refuse") {
		t.Errorf("a certificate that no member trusts yet: %v", err)
	}
	onEach(func(f tlsFiles) { f.trust(old, next) })
	former := settings.Swap(clientTLS(issue(t, "client", next), old, next))
	onEach(func(f tlsFiles) { f.show(issue(t, "renewed", next)) })
	onEach(func(f tlsFiles) { f.trust(next) })
	stopped.Store(true)
	load.Wait()
	settings.Store(former)
	for _, address := range addresses {
		same(t, shownAt(t, address, former), "renewed")
		same(t, do(address, "PING") != nil, true)
	}
}
