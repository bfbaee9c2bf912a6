package listen

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/config"
)

// watchInterval is how often the files are compared with those last tried.
const watchInterval = time.Second

// Certificates are what a server shows and trusts in a TLS handshake. They can be
// replaced while it runs, which leaves open connections alone. Any goroutine may use them.
type Certificates struct {
	log      *slog.Logger
	peerHost string // by which peers check this server's certificate; empty if none does
	current  atomic.Pointer[credentials]

	mutex    sync.Mutex
	settings config.TLS
	tried    [sha256.Size]byte // the digest of the files at the last attempt
}

// credentials are the files as they were at one time.
type credentials struct {
	server *tls.Config
	peer   *tls.Config // nil if peers speak plain TCP
}

// LoadCertificates returns nil if the server takes no TLS connections.
func LoadCertificates(cfg *config.Config, log *slog.Logger) (*Certificates, error) {
	if cfg.TLS.Port == 0 && !cfg.HTTPTLS {
		return nil, nil
	}
	c := &Certificates{log: log, settings: cfg.TLS, tried: digestFiles(cfg.TLS)}
	if cfg.PeersUseTLS() {
		c.peerHost, _, _ = net.SplitHostPort(cfg.Replication.Advertise) // It is empty if unset.
	}
	loaded, err := loadCredentials(cfg.TLS, cfg.PeersUseTLS())
	c.current.Store(loaded)
	return c, err
}

func loadCredentials(settings config.TLS, withPeers bool) (_ *credentials, err error) {
	if settings.Port == 0 {
		settings.AuthClients = config.ClientAuthNone // Only HTTP uses them.
	}
	var loaded credentials
	loaded.server, err = newTLSConfig(&settings)
	if err == nil && withPeers {
		loaded.peer, err = PeerTLS(&settings)
	}
	return &loaded, err
}

// Peer is for dialing other members. It is nil if they speak plain TCP, or c is nil.
func (c *Certificates) Peer() *tls.Config {
	if c == nil {
		return nil
	}
	return c.current.Load().peer
}

// forClients is new after each reload, and so are its ticket keys. No session
// can therefore be resumed under an authority that has been dropped.
func (c *Certificates) forClients() *tls.Config { return c.current.Load().server }

// ForHTTP asks for no client's certificate, since health checks have none to show.
func (c *Certificates) ForHTTP() *tls.Config {
	settings := c.current.Load().server
	return &tls.Config{
		MinVersion: settings.MinVersion, MaxVersion: settings.MaxVersion, CipherSuites: settings.CipherSuites,
		SessionTicketsDisabled: settings.SessionTicketsDisabled,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return &c.current.Load().server.Certificates[0], nil
		},
	}
}

// Use switches to the files that settings name. After an error nothing has changed.
func (c *Certificates) Use(settings config.TLS) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	digest := digestFiles(settings)
	err := c.replace(settings, "CONFIG SET")
	if err == nil {
		c.settings, c.tried = settings, digest
	}
	return err
}

// Reload reads the same files again, and logs the outcome.
func (c *Certificates) Reload(reason string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.tried = digestFiles(c.settings)
	if err := c.replace(c.settings, reason); err != nil {
		c.log.Warn("keeping the old TLS certificates", "reason", reason, "error", err)
	}
}

// Watch reloads the files whenever they change, until ctx ends. It polls, because
// notifications miss a swapped symbolic link, which is how Kubernetes renews a secret.
func (c *Certificates) Watch(ctx context.Context) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		c.mutex.Lock()
		settings, tried := c.settings, c.tried
		c.mutex.Unlock()
		if digestFiles(settings) != tried {
			c.Reload("their files have changed")
		}
	}
}

func (c *Certificates) replace(settings config.TLS, reason string) error {
	old := c.current.Load()
	next, err := loadCredentials(settings, old.peer != nil)
	if err != nil {
		return err
	}
	leaf := next.server.Certificates[0].Leaf
	if now := time.Now(); now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		return fmt.Errorf("%s is valid only from %v to %v", settings.CertFile, leaf.NotBefore, leaf.NotAfter)
	}
	// If the old one fails the check too, the peers must trust other authorities than this server does.
	if err := next.checkAsPeer(c.peerHost); err != nil && old.checkAsPeer(c.peerHost) == nil {
		return fmt.Errorf("the other members would refuse %s: %w", settings.CertFile, err)
	}
	c.current.Store(next)
	c.log.Info("reloaded the TLS certificates", "reason", reason, "expires", leaf.NotAfter)
	return nil
}

// checkAsPeer verifies the server's own certificate as a member with the same authorities would.
func (c *credentials) checkAsPeer(host string) error {
	if host == "" {
		return nil
	}
	own := c.server.Certificates[0]
	opts := x509.VerifyOptions{DNSName: host, Roots: c.peer.RootCAs, Intermediates: x509.NewCertPool()}
	for _, der := range own.Certificate[1:] {
		intermediate, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		opts.Intermediates.AddCert(intermediate)
	}
	_, err := own.Leaf.Verify(opts)
	if err == nil && c.server.ClientAuth != tls.NoClientCert {
		opts.KeyUsages = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} // It also shows this one when it dials.
		_, err = own.Leaf.Verify(opts)
	}
	return err
}

// digestFiles counts a file that cannot be read as empty. Loading it reports the reason.
func digestFiles(settings config.TLS) [sha256.Size]byte {
	var state []byte
	for _, path := range []string{settings.CertFile, settings.KeyFile, settings.CACertFile} {
		content, _ := os.ReadFile(path)
		state = append(state, content...)
	}
	// A folder may hold hundreds of authorities, which are too many to read every second.
	entries, _ := os.ReadDir(settings.CACertDir)
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(settings.CACertDir, entry.Name())); err == nil {
			state = fmt.Appendln(state, entry.Name(), info.Size(), info.ModTime())
		}
	}
	return sha256.Sum256(state)
}
