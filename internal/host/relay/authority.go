package relay

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"sync"
	"time"

	"playpen/internal/protocol/job"
)

// An authority signs the certificates with which the host stands in for servers. Only one holder's sandbox trusts it.
// Its key is derived and never stored, so the next playpen-serve has the one that running processes already trust.
type authority struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
	// issued has a *tls.Certificate for each of the holder's servers.
	issued sync.Map
}

// A machine that was restored from a snapshot may have any time on its clock.
var notBefore, notAfter = time.Unix(0, 0), time.Date(2049, 12, 31, 0, 0, 0, 0, time.UTC)

func newAuthority(seed []byte, h Holder) (*authority, error) {
	name := fmt.Sprintf("Playpen %s%s %d", h.Run, h.Workspace.ID, h.Start)
	a := &authority{}
	for attempt := 0; a.key == nil; attempt++ { // One number in four billion is too large for a key.
		raw, err := hkdf.Key(sha256.New, seed, nil, fmt.Sprint(name, " ", attempt), 32)
		if err != nil {
			return nil, err
		}
		a.key, _ = ecdsa.ParseRawPrivateKey(elliptic.P256(), raw)
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, NotBefore: notBefore, NotAfter: notAfter,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	a.certificate, err = x509.ParseCertificate(encoded)
	return a, err
}

func (a *authority) pem() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw}))
}

// certificateFor returns a certificate for one canonical host.
func (a *authority) certificateFor(host string) (*tls.Certificate, error) {
	if known, ok := a.issued.Load(host); ok {
		return known.(*tls.Certificate), nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Playpen's host"}, NotBefore: notBefore, NotAfter: notAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames: []string{host},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses, template.DNSNames = []net.IP{ip}, nil
	}
	if host == job.Loopback {
		template.DNSNames = []string{"localhost"}
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	certificate := &tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: key}
	a.issued.Store(host, certificate)
	return certificate, nil
}
