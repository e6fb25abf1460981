package bucket

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"playpen/storage"
)

// get opens an object. If there is none under that key, its error is missing.
func (b *Service) get(ctx context.Context, key string, missing error) (io.ReadCloser, error) {
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.settings.Name, key, minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, missing
	}
	return explainedBody{body, b}, b.explain(err)
}

// An explainedBody names the bucket in the error of a read that breaks off.
type explainedBody struct {
	io.ReadCloser
	from *Service
}

func (e explainedBody) Read(p []byte) (int, error) {
	n, err := e.ReadCloser.Read(p)
	if !errors.Is(err, io.EOF) {
		err = e.from.explain(err)
	}
	return n, err
}

// put holds the last byte back until the content has matched its digest, since not every service checks that.
func (b *Service) put(ctx context.Context, key string, o Object) error {
	r, w := io.Pipe()
	var source errgroup.Group
	source.Go(func() error {
		held := &allButLast{w: w, left: o.Size}
		err := storage.Copy(ctx, held, o.From, o.Ref)
		if err == nil {
			_, err = w.Write(held.last)
		}
		w.CloseWithError(err)
		return err
	})
	_, err := minio.Core{Client: b.client}.PutObject(ctx, b.settings.Name, key, r, o.Size, "", o.Digest.String(),
		minio.PutObjectOptions{DisableContentSha256: true}) // That turns off signing chunk by chunk.
	r.Close()
	if err := source.Wait(); err != nil && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		// A service that refuses a request may hang up before its answer is read. One with no body gets that answer.
		body, _, _, refused := minio.Core{Client: b.client}.GetObject(ctx, b.settings.Name, key, minio.GetObjectOptions{})
		if refused == nil {
			body.Close()
		} else if answer := minio.ToErrorResponse(refused); answer.StatusCode != 0 && answer.Code != minio.NoSuchKey {
			err = refused
		}
	}
	return b.explain(err)
}

// allButLast passes on all of the next left bytes but the last one, which it keeps.
type allButLast struct {
	w    io.Writer
	left int64
	last []byte
}

func (a *allButLast) Write(p []byte) (int, error) {
	n := len(p)
	a.left -= int64(n)
	if a.left == 0 && n > 0 {
		p, a.last = p[:n-1], []byte{p[n-1]}
	}
	_, err := a.w.Write(p)
	return n, err
}

// explain names the bucket, the cause and the next step. A service's own words are cut short.
func (b *Service) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	answer := minio.ToErrorResponse(err)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("the bucket %s is not trusted (%w); "+
			"if it has a certificate of your own, name that as ca_file under [bucket] in config.toml", b, err)
	case errors.As(err, new(tls.RecordHeaderError)), errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("the bucket %s does not speak TLS; "+
			"if that is meant, start its endpoint with http:// in config.toml", b)
	case answer.StatusCode == 0:
		return fmt.Errorf("cannot reach the bucket %s (%w); check that it is running, and its endpoint in config.toml, "+
			"with the right one of https:// and http://", b, err)
	}
	return fmt.Errorf("the bucket %s answered %d %.40s (%.200s); %s",
		b, answer.StatusCode, answer.Code, answer.Message, remedy(answer))
}

func remedy(answer minio.ErrorResponse) string {
	code := answer.Code
	switch {
	case code == minio.NoSuchBucket:
		return "create it there, or correct name in config.toml"
	case code == minio.AuthorizationHeaderMalformed, code == minio.InvalidRegion,
		answer.StatusCode == http.StatusMovedPermanently:
		return "correct region in config.toml"
	case code == "RequestTimeTooSkewed":
		return "set the clock of this computer, or the service's"
	case code == minio.InvalidAccessKeyID, code == minio.SignatureDoesNotMatch:
		return "correct the key in the credentials_file"
	case strings.Contains(answer.Message, "HTTP request to an HTTPS server"):
		return "start its endpoint with https:// in config.toml"
	case answer.StatusCode == http.StatusForbidden:
		return "check the bucket's name, the key in the credentials_file, its rights, and any quota"
	}
	return "check that the service is healthy and has room"
}
