package bucket

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"playpen/storage"
)

// Probe checks that b works, and then misuses its grants, on objects of its own which it
// removes again. It returns what else than write its own bytes a grant could do.
func (b *Service) Probe(ctx context.Context) (excess []string, _ error) {
	defer b.transport.CloseIdleConnections()
	return probe(ctx, b, b.transport)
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
	return probe(ctx, s, &http.Transport{TLSClientConfig: trust, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, l.Addr().String())
	}})
}

func probe(ctx context.Context, b Bucket, transport http.RoundTripper) (excess []string, err error) {
	p := &prober{ctx: ctx, bucket: b, transport: transport, id: newProbeID(), secret: []byte(rand.Text())}
	defer func() {
		if dropErr := b.Drop(p.id); err == nil {
			err = dropErr
		}
	}()
	if err := roundTrip(ctx, b, p.id, objectOf(p.secret)); err != nil {
		return nil, err
	}
	if g := p.grant(); !p.stored(g) && p.err == nil {
		return nil, p.refusal()
	}
	for _, m := range misuses {
		if m.works(p, p.grant()) {
			excess = append(excess, m.what)
		}
	}
	if p.err != nil {
		return nil, p.err
	}
	return excess, nil
}

// A prober keeps its first error, after which no verdict counts.
type prober struct {
	ctx       context.Context
	bucket    Bucket
	transport http.RoundTripper
	id        string
	// secret is the content of an object that no grant is for.
	secret []byte
	status int // Of the last answer.
	err    error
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
	if u, parseErr := url.Parse(address); p.ok(errors.Join(err, parseErr)) {
		t.url, t.header = *u, header
	}
	return t
}

func (p *prober) refusal() error {
	return fmt.Errorf("the bucket refuses a fair grant (%d %s); check the key that signs grants, and its right to put", p.status, http.StatusText(p.status))
}

func (p *prober) ok(err error) bool {
	if p.err == nil {
		p.err = err
	}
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
	p.status = response.StatusCode
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	return answer
}

// state says what is under ref's key: its own bytes, others, or nothing.
func (p *prober) state(ref storage.Ref) (intact, spoilt bool) {
	objects, err := p.bucket.Objects(p.id)
	if err == nil {
		err = storage.Copy(p.ctx, io.Discard, objects, ref)
	}
	if !isDamage(err) {
		return p.ok(err), false
	}
	return false, errors.As(err, new(*storage.CorruptError))
}
