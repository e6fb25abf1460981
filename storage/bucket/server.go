package bucket

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"playpen/storage"
)

// A Server is the embedded bucket. Its secret and its TLS key live only in memory,
// so a restart voids every grant, and machines learn the certificate anew over SSH.
type Server struct {
	Dir
	secret      string
	presigner   *minio.Client
	certificate tls.Certificate

	// writing holds the keys being uploaded, so that a grant fills one temporary file at most.
	writing sync.Map
	// dropped holds the IDs whose grants are void.
	dropped sync.Map
}

// NewServer returns a Server that is not yet serving.
func NewServer(dir Dir) (*Server, error) {
	s := &Server{Dir: dir, secret: rand.Text() + rand.Text()}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// The certificate is pinned, so its dates are never consulted.
	template := &x509.Certificate{
		DNSNames: []string{Host}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	s.certificate = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	s.presigner, err = minio.New(Host, &minio.Options{
		Creds: credentials.NewStaticV4(name, s.secret, ""), Secure: true, BucketLookup: minio.BucketLookupPath,
		Region: region, // Or minio-go would ask the network for it.
	})
	return s, err
}

// Certificate returns the digest of the server's TLS certificate, for clients to pin.
func (s *Server) Certificate() storage.Digest {
	return storage.RefOf(s.certificate.Certificate[0]).Digest
}

// Serve answers on l until ctx ends.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	server := &http.Server{
		Handler:           http.HandlerFunc(s.handle),
		ReadHeaderTimeout: 15 * time.Second,
		ReadTimeout:       stallTimeout, // Reading the body of a granted request extends this deadline.
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    8 << 10,
		ConnState:         (&connectionLimiter{conns: map[string][]net.Conn{}}).track,
		ErrorLog:          log.New(io.Discard, "", 0), // It would repeat what strangers send.

		DisableGeneralOptionsHandler: true,
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	config := &tls.Config{Certificates: []tls.Certificate{s.certificate}, MinVersion: tls.VersionTLS13}
	err := server.Serve(tls.NewListener(l, config))
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
