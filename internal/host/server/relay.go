package server

import (
	"crypto/x509"
	"io"
	"log"
	"net"
	"os"
	"sync"

	"golang.org/x/crypto/ssh"

	"playpen/internal/cli/home"
	"playpen/internal/host/relay"
	"playpen/internal/protocol/reach"
)

// newRelay returns the relay of a host that has those listeners.
func newRelay(hostKey ssh.Signer, config home.HostConfig, listeners ...net.Listener) (*relay.Relay, error) {
	// An Ed25519 signature is the same each time, and nobody else can make it. SSH itself signs only digests.
	const purpose = "Playpen: the seed of the certificate authorities that stand in for the servers of secrets"
	seed, err := hostKey.Sign(nil, []byte(purpose))
	if err != nil {
		return nil, err
	}
	r := &relay.Relay{Outside: reach.System(nil), OwnPorts: config.OwnPorts(), Seed: seed.Blob}
	r.Roots = sync.OnceValue(readRoots)
	for _, l := range listeners {
		r.OwnPorts = append(r.OwnPorts, uint16(ownAddress(l).Port))
	}
	log.SetOutput(io.Discard) // net/http logs there what a server sends out of turn, which may hold a secret.
	return r, nil
}

// readRoots returns the system's authorities and those in $SSL_CERT_FILE, which Go itself does not read on macOS.
// Whatever cannot be read shows as a server that is not trusted.
func readRoots() *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	own, _ := os.ReadFile(os.Getenv("SSL_CERT_FILE"))
	roots.AppendCertsFromPEM(own)
	return roots
}
