package server

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func TestAGroupForwardsAndAnswersSentinelOverTLS(t *testing.T) {
	t.Parallel()
	authority := issue(t, "authority", nil)
	own, roots := issue(t, "server", authority), x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	key, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	same(t, err, nil)
	ports := servers.ReservePorts(t, 4)
	address := func(i int) string { return "127.0.0.1:" + strconv.Itoa(ports[i]) }
	for i := range 2 {
		servers.InProcess(t, "--tls-port", strconv.Itoa(ports[i]), "--sentinel-port", strconv.Itoa(ports[2+i]), "--sentinel-name", "queue",
			"--advertise", address(i), "--peers", address(0)+","+address(1),
			"--tls-cert-file", writePEM(t, "CERTIFICATE", own.Leaf.Raw), "--tls-key-file", writePEM(t, "PRIVATE KEY", key),
			"--tls-ca-cert-file", writePEM(t, "CERTIFICATE", authority.Leaf.Raw))
	}
	// ask hangs up after its requests, which a follower has to pass on.
	ask := func(i int, requests string) string {
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{*own}, MinVersion: tls.VersionTLS13}}
		conn, err := dialer.DialContext(t.Context(), "tcp", address(i))
		same(t, err, nil)
		defer conn.Close()
		same(t, conn.SetDeadline(time.Now().Add(wire.Patience)), nil)
		_, err = conn.Write([]byte(requests))
		same(t, err, nil)
		same(t, conn.(*tls.Conn).CloseWrite(), nil)
		replies, err := io.ReadAll(conn)
		same(t, err, nil)
		return string(replies)
	}
	for i := range 2 {
		same(t, wire.Poll(func() (bool, error) { return ask(i, "EXISTS n\r\n")[0] == ':', nil }), nil)
		same(t, ask(i, "INCR n\r\nBLPOP empty 0\r\n"), fmt.Sprintf(":%d\r\n", i+1))
		leader := 0
		if strings.Contains(ask(1, "ROLE\r\n"), "master") {
			leader = 1
		}
		same(t, strings.HasSuffix(ask(2+i, "SENTINEL GET-MASTER-ADDR-BY-NAME queue\r\n"), fmt.Sprintf("\n%d\r\n", ports[leader])), true)
	}
}
