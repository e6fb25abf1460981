package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/minio/minio-go/v7"

	"playpen/storage"
)

// Probe checks that b works, and then misuses its grants, on objects of its own which it
// removes again. It returns what a grant could do besides writing its own bytes.
// The error is a *GrantError if b works for the host, but not for machines.
//
// Under Settings.ViaHost no machine gets a grant of b, so Probe tries only what needs none.
func (b *Service) Probe(ctx context.Context) (excess []string, _ error) {
	defer b.transport.CloseIdleConnections()
	if b.settings.ViaHost {
		return probe(ctx, b.withForm(fullForm), b.transport, false)
	}
	return probe(ctx, b, b.transport, true)
}

// Probe is as for a Service. It serves d on a loopback port of its own meanwhile.
func (d Dir) Probe(ctx context.Context) (excess []string, _ error) {
	s, err := NewServer(d)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(s.certificate.Certificate[0])
	if err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go s.Serve(ctx, l) //nolint:errcheck // The requests would fail.
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(certificate)
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, l.Addr().String())
	}
	return probe(ctx, s, &http.Transport{TLSClientConfig: trust, DialContext: dial}, true)
}

// probe tries the misuses that need no grant, and with grants the others too.
func probe(ctx context.Context, b Bucket, transport http.RoundTripper, grants bool) (excess []string, err error) {
	p := newProber(ctx, b, transport)
	defer func() { err = cmp.Or(err, b.Drop(p.id)) }()
	if err := roundTrip(ctx, b, p.id, objectOf(p.secret)); err != nil {
		return nil, err
	}
	if grants {
		if !p.stored(p.grant()) {
			return nil, cmp.Or(p.err, p.refusal())
		}
		excess = p.try(grantMisuses)
	}
	excess = append(excess, p.try(anonymousMisuses)...)
	if p.err != nil {
		return nil, p.err
	}
	return excess, nil
}

// try returns the names of the misuses that work.
func (p *prober) try(misuses []misuse) (excess []string) {
	for _, m := range misuses {
		if m.works(p, p.grant()) {
			excess = append(excess, m.what)
		}
	}
	return excess
}

// A prober sends trial requests to a bucket. It keeps its first error, after which its findings mean nothing.
type prober struct {
	ctx       context.Context
	bucket    Bucket
	transport http.RoundTripper
	id        string
	// secret is the content of an object that no grant is for.
	secret []byte
	// answer is the bucket's last answer, and version is the ID of the object's version that it named, if any.
	answer  minio.ErrorResponse
	version string
	err     error
}

func newProber(ctx context.Context, b Bucket, transport http.RoundTripper) *prober {
	return &prober{ctx: ctx, bucket: b, transport: transport, id: newProbeID(), secret: []byte(rand.Text())}
}

// A trial is the request of a grant, to be sent as it is or altered.
type trial struct {
	method string
	url    url.URL
	header http.Header
	body   []byte
	ref    storage.Ref
}

func (p *prober) grant() trial {
	t := trial{method: http.MethodPut, body: []byte(rand.Text()), header: http.Header{}}
	t.ref = storage.RefOf(t.body)
	sum := md5.Sum(t.body)
	address, header, err := p.bucket.Grant(p.ctx, p.id, t.ref, sum[:])
	u, parseErr := url.Parse(address)
	if p.ok(errors.Join(err, parseErr)) {
		t.url, t.header = *u, header
	}
	return t
}

// ok keeps err if it is the first, and reports whether there has been none.
func (p *prober) ok(err error) bool {
	p.err = cmp.Or(p.err, err)
	return p.err == nil
}

// send returns the start of the answer.
func (p *prober) send(t trial) []byte {
	request, err := http.NewRequestWithContext(p.ctx, t.method, t.url.String(), bytes.NewReader(t.body))
	if !p.ok(err) {
		return nil
	}
	// A server that refuses may hang up, which must not be taken for the next answer.
	request.Header, request.Close = t.header, true
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		p.ok(fmt.Errorf("the bucket stopped answering (%w); try again", err))
		return nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	p.answer = minio.ErrorResponse{}
	_ = xml.Unmarshal(body, &p.answer) // Only a refusal has such a body.
	p.answer.StatusCode = response.StatusCode
	p.version = response.Header.Get("X-Amz-Version-Id")
	return body
}

// state says what is under ref's key: its own bytes, others, or nothing.
func (p *prober) state(ref storage.Ref) (intact, spoilt bool) {
	objects, err := p.bucket.Objects(p.id)
	if err == nil {
		err = storage.Copy(p.ctx, io.Discard, objects, ref)
	}
	if !storage.IsDamage(err) {
		return p.ok(err), false
	}
	return false, errors.As(err, new(*storage.CorruptError))
}
