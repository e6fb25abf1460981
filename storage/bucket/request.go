package bucket

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"playpen/storage"
)

const dialTimeout = 10 * time.Second

var errNoObject = errors.New("there is no such object")

func (b *Service) get(ctx context.Context, key string, read func(io.Reader) error) error {
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.settings.Name, key, minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return errNoObject
	} else if err != nil {
		return b.explain(err)
	}
	defer body.Close()
	return read(readerFunc(func(p []byte) (int, error) {
		n, err := body.Read(p)
		if err != nil && !errors.Is(err, io.EOF) {
			err = b.explain(err)
		}
		return n, err
	}))
}

// put signs the digest too, so the service keeps nothing of a source that goes wrong.
func (b *Service) put(ctx context.Context, key string, o Object) error {
	r, w := io.Pipe()
	var source errgroup.Group
	source.Go(func() error {
		err := storage.Copy(ctx, w, o.From, o.Ref)
		w.CloseWithError(err)
		return err
	})
	_, err := minio.Core{Client: b.client}.PutObject(ctx, b.settings.Name, key, r, o.Size, "", o.Digest.String(),
		minio.PutObjectOptions{DisableContentSha256: true}) // That turns off signing chunk by chunk.
	r.Close()
	if err := source.Wait(); err != nil && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	return b.explain(err)
}

// remove deletes one by one, since services disagree on what a bulk request must carry.
func (b *Service) remove(ctx context.Context, prefix string) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(8)
	for o := range b.client.ListObjectsIter(ctx, b.settings.Name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		g.Go(func() error {
			if o.Err != nil {
				return o.Err
			}
			return b.client.RemoveObject(ctx, b.settings.Name, o.Key, minio.RemoveObjectOptions{})
		})
	}
	return b.explain(g.Wait())
}

// explain names the bucket, the cause and the next step. A service's own words are cut short.
func (b *Service) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	answer := minio.ToErrorResponse(err)
	if urlErr := (*url.Error)(nil); errors.As(err, &urlErr) {
		err = urlErr.Err
	}
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("the bucket %s is not trusted (%w); if it has a certificate of your own, name that as ca_file under [bucket] in config.toml", b, err)
	case errors.As(err, new(tls.RecordHeaderError)), errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("the bucket %s does not speak TLS; if that is meant, start its endpoint with http:// in config.toml", b)
	case answer.StatusCode == 0:
		return fmt.Errorf("cannot reach the bucket %s (%w); check that it is running, and its endpoint in config.toml", b, err)
	}
	return fmt.Errorf("the bucket %s answered %d %.40s (%.200s); %s", b, answer.StatusCode, answer.Code, answer.Message, remedy(answer))
}

func remedy(answer minio.ErrorResponse) string {
	switch code := answer.Code; {
	case code == minio.NoSuchBucket:
		return "create it there, or correct name in config.toml"
	case code == minio.AuthorizationHeaderMalformed, code == minio.InvalidRegion, answer.StatusCode == http.StatusMovedPermanently:
		return "correct region in config.toml"
	case code == "RequestTimeTooSkewed":
		return "set the clock of this computer, or the service's"
	case code == minio.InvalidAccessKeyID, code == minio.SignatureDoesNotMatch:
		return "correct the key in the credentials_file"
	case answer.StatusCode == http.StatusForbidden:
		return "check the key in the credentials_file, its rights to the bucket, and any quota"
	}
	return "check that the service is healthy and has room"
}

func newTransport(authority []byte) (*http.Transport, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(authority) > 0 {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authority) {
			return nil, errors.New("the bucket's ca_file holds no certificate; give a PEM file")
		}
	}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, TLSHandshakeTimeout: dialTimeout,
		DisableCompression: true, MaxIdleConnsPerHost: 8, IdleConnTimeout: stallTimeout / 2,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			c, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return patientConn{c}, nil
		},
	}, nil
}

// A patientConn fails once nothing has moved on it, either way, for stallTimeout.
type patientConn struct{ net.Conn }

func (c patientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Read(p)
}

func (c patientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Write(p)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
