package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// tlsProtocols sets the range of versions. Those before 1.2 may be listed, but
// are never offered.
func tlsProtocols(t *TLS) value {
	return value{
		syntax: "VERSION ...",
		many:   true,
		get: func() string {
			switch {
			case t.MinVersion != t.MaxVersion:
				return "TLSv1.2 TLSv1.3"
			case t.MinVersion == tls.VersionTLS12:
				return "TLSv1.2"
			default:
				return "TLSv1.3"
			}
		},
		set: func(words []string) error {
			var versions []uint16
			if len(words) == 0 {
				versions = []uint16{tls.VersionTLS12, tls.VersionTLS13}
			}
			for _, word := range words {
				switch strings.ToLower(word) {
				case "tlsv1", "tlsv1.1":
				case "tlsv1.2":
					versions = append(versions, tls.VersionTLS12)
				case "tlsv1.3":
					versions = append(versions, tls.VersionTLS13)
				default:
					return fmt.Errorf("unknown version %q: use TLSv1.2, TLSv1.3 or both", word)
				}
			}
			if len(versions) == 0 {
				return errors.New("versions before TLSv1.2 are not supported")
			}
			t.MinVersion, t.MaxVersion = slices.Min(versions), slices.Max(versions)
			return nil
		},
	}
}

// cipherSuites has OpenSSL's names for the TLS 1.2 suites that can be chosen.
var cipherSuites = []choice[uint16]{
	{"ECDHE-ECDSA-AES128-GCM-SHA256", tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256},
	{"ECDHE-ECDSA-AES256-GCM-SHA384", tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384},
	{"ECDHE-ECDSA-CHACHA20-POLY1305", tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256},
	{"ECDHE-RSA-AES128-GCM-SHA256", tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256},
	{"ECDHE-RSA-AES256-GCM-SHA384", tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384},
	{"ECDHE-RSA-CHACHA20-POLY1305", tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256},
}

// tlsCiphers takes only a plain list of suites: to guess at an OpenSSL expression
// such as HIGH:!SHA1 could allow a suite that the operator meant to forbid.
func tlsCiphers(p *[]uint16) value {
	format := func(suites []uint16) string {
		names := make([]string, len(suites))
		for i := range suites {
			names[i] = enum(&suites[i], cipherSuites).get()
		}
		return strings.Join(names, ":")
	}
	return single(p, "SUITE[:SUITE ...]", format, func(list string) ([]uint16, error) {
		var suites []uint16
		for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ':' }) {
			var suite uint16
			if err := enum(&suite, cipherSuites).set([]string{name}); err != nil {
				return nil, err
			}
			suites = append(suites, suite)
		}
		return suites, nil
	})
}

// offerCertificates is the last check of a CONFIG SET, since passing it has an effect.
// Naming a file reloads it even if its path is the same, as in Redis.
func (c *Config) offerCertificates(changes []Setting) error {
	files := []string{"tls-cert-file", "tls-key-file", "tls-ca-cert-file", "tls-ca-cert-dir"}
	i := slices.IndexFunc(changes, func(s Setting) bool { return slices.Contains(files, strings.ToLower(s.Name)) })
	if i < 0 || c.UseCertificates == nil {
		return nil
	}
	if err := c.UseCertificates(c.TLS); err != nil {
		return setFailure(changes[i].Name, fmt.Errorf("Unable to update TLS configuration: %w", err))
	}
	return nil
}
