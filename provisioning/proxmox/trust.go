package proxmox

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"playpen/internal/protocol/text"
	"playpen/storage"
)

const maxCAFile = 1 << 20

// servedCertificate says which of the certificates that a node lists is the one that its API presents.
const servedCertificate = "pveproxy-ssl.pem (or pve-ssl.pem, if there is no such file)"

func (g Guest) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case g.Fingerprint != "" && g.CAFile != "":
		return nil, errors.New("both a fingerprint and a CA are given; keep one of --fingerprint and --ca")
	case g.Fingerprint != "":
		pin, err := parseFingerprint(g.Fingerprint)
		if err != nil {
			return nil, err
		}
		// The pin takes the place of the chain, the name and the dates.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(s tls.ConnectionState) error {
			if sum := sha256.Sum256(s.PeerCertificates[0].Raw); !bytes.Equal(sum[:], pin) {
				return &tls.CertificateVerificationError{
					UnverifiedCertificates: s.PeerCertificates, Err: errors.New("it is not the pinned one"),
				}
			}
			return nil
		}
	case g.CAFile != "":
		const next = "give --ca a copy of /etc/pve/pve-root-ca.pem"
		data, err := storage.ReadFile(g.CAFile, maxCAFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the CA file: %w; %s", err, next)
		}
		data, _ = text.Normalize(data)
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("%s holds no PEM certificate; %s", g.CAFile, next)
		}
	}
	return config, nil
}

// parseFingerprint also takes openssl's whole line, "sha256 Fingerprint=AB:…".
func parseFingerprint(s string) ([]byte, error) {
	s = s[strings.LastIndex(s, "=")+1:]
	pin, err := hex.DecodeString(strings.ReplaceAll(strings.TrimSpace(s), ":", ""))
	if err != nil || len(pin) != sha256.Size {
		return nil, errors.New("the fingerprint is not a SHA-256 of 64 hex digits; " +
			"give --fingerprint the one that `pvenode cert info` prints for " + servedCertificate)
	}
	return pin, nil
}

func (c *client) untrusted(e *tls.CertificateVerificationError) error {
	sum := sha256.Sum256(e.UnverifiedCertificates[0].Raw)
	return fmt.Errorf("the certificate of %s is not trusted (%s); if `pvenode cert info` there shows the same for %s, "+
		"use --fingerprint %s, or else --ca with the cluster's pve-root-ca.pem",
		c.address, c.clean(e.Err.Error()), servedCertificate, strings.ReplaceAll(fmt.Sprintf("% X", sum), " ", ":"))
}
