package listen

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/millrace/millrace/internal/config"
)

func newTLSConfig(settings *config.TLS) (*tls.Config, error) {
	certificate, err := tls.LoadX509KeyPair(settings.CertFile, settings.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("tls-cert-file %s, tls-key-file %s: %w", settings.CertFile, settings.KeyFile, err)
	}
	cfg := &tls.Config{ // config allows no version below 1.2
		Certificates: []tls.Certificate{certificate},
		MinVersion:   settings.MinVersion, MaxVersion: settings.MaxVersion, CipherSuites: settings.Ciphers,
		SessionTicketsDisabled: !settings.SessionCaching,
	}
	switch settings.AuthClients {
	case config.ClientAuthNone:
		return cfg, nil
	case config.ClientAuthOptional:
		cfg.ClientAuth = tls.VerifyClientCertIfGiven
	case config.ClientAuthRequired:
		cfg.ClientAuth = tls.RequireAndVerifyClientCert
	}
	cfg.ClientCAs, err = loadAuthorities(settings.CACertFile, settings.CACertDir)
	return cfg, err
}

// PeerTLS is for dialing peers. They are trusted by the authorities that
// clients are, or else by the system's.
func PeerTLS(settings *config.TLS) (*tls.Config, error) {
	cfg := &tls.Config{MinVersion: settings.MinVersion, MaxVersion: settings.MaxVersion, CipherSuites: settings.Ciphers}
	var err error
	if settings.CertFile != "" { // a server that only follows Redis over TLS needs none
		cfg, err = newTLSConfig(settings)
	}
	if err == nil && (settings.CACertFile != "" || settings.CACertDir != "") {
		cfg.RootCAs, err = loadAuthorities(settings.CACertFile, settings.CACertDir)
	}
	return cfg, err
}

// loadAuthorities never returns an empty or nil pool: for nil, crypto/tls would
// trust every authority that the system does.
func loadAuthorities(file, dir string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if file != "" {
		if err := addAuthorities(pool, file); err != nil {
			return nil, fmt.Errorf("tls-ca-cert-file: %w", err)
		}
	}
	if dir != "" {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, fmt.Errorf("tls-ca-cert-dir: %w", err)
		}
		for _, entry := range entries {
			_ = addAuthorities(pool, filepath.Join(dir, entry.Name())) // such a folder holds other files too
		}
	}
	if pool.Equal(x509.NewCertPool()) {
		return nil, errors.New("checking clients' certificates needs an authority in tls-ca-cert-file or tls-ca-cert-dir")
	}
	return pool, nil
}

func addAuthorities(pool *x509.CertPool, path string) error {
	pem, err := os.ReadFile(path)
	if err == nil && !pool.AppendCertsFromPEM(pem) {
		return fmt.Errorf("%s holds no certificate in PEM form", path)
	}
	return err
}

// commonName returns the name in the client's verified certificate, if there is one.
func commonName(socket net.Conn) string {
	if secured, ok := socket.(*tls.Conn); ok {
		if chains := secured.ConnectionState().VerifiedChains; len(chains) > 0 {
			return chains[0][0].Subject.CommonName
		}
	}
	return ""
}
