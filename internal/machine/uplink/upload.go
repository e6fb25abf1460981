package uplink

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// uploadTimeout lets the largest piece through at under 10 KiB a second.
const uploadTimeout = 30 * time.Minute

// newUploader returns a client that reaches the embedded bucket at the host's
// address under its pinned certificate, and any other bucket in the usual way.
func newUploader(host net.Addr, welcome wire.Welcome) *http.Client {
	bucket, dialer := welcome.Bucket, &net.Dialer{Timeout: connectTimeout}
	outside := outsideTrust(welcome)
	pinned := &tls.Config{
		MinVersion: tls.VersionTLS13,
		// The pin replaces the usual check, and does not depend on this machine's clock.
		InsecureSkipVerify: true,
		VerifyConnection: func(s tls.ConnectionState) error {
			if storage.RefOf(s.PeerCertificates[0].Raw).Digest != bucket.Certificate {
				return errors.New("the bucket's certificate is not the one that the host named")
			}
			return nil
		},
	}
	return &http.Client{
		Timeout:       uploadTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: dialer.DialContext,
			DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				secure := &tls.Dialer{NetDialer: dialer, Config: outside}
				if address == net.JoinHostPort(bucket.Host, "443") {
					ip, _, _ := net.SplitHostPort(host.String())
					address, secure.Config = net.JoinHostPort(ip, strconv.Itoa(bucket.Port)), pinned
				}
				return secure.DialContext(ctx, network, address)
			},
			MaxIdleConnsPerHost:   4,
			IdleConnTimeout:       4 * time.Minute,
			ResponseHeaderTimeout: 2 * time.Minute,
			WriteBufferSize:       128 << 10,
		},
	}
}

// outsideTrust judges a certificate by the host's time, since a snapshot leaves this
// machine's clock wrong by days, and by the host's authority if it named one.
func outsideTrust(welcome wire.Welcome) *tls.Config {
	config, since := &tls.Config{MinVersion: tls.VersionTLS12}, time.Now()
	if !welcome.Now.IsZero() {
		config.Time = func() time.Time { return welcome.Now.Add(time.Since(since)) }
	}
	if len(welcome.Bucket.Authority) > 0 {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(welcome.Bucket.Authority)
	}
	return config
}

// Put uploads size bytes under a grant. An object that is there already counts as
// stored: the host checks it before the run ends.
func (c *Control) Put(ctx context.Context, grant wire.Grant, size int64, body io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-c.done: // The same network carries both, and SSH notices first.
			cancel()
		case <-ctx.Done():
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, grant.URL, body)
	if err != nil {
		return err
	}
	request.Header, request.ContentLength = grant.Header, size
	response, err := c.uploads.Do(request)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		// The URL is the grant itself, and does not belong in a log.
		if strings.HasSuffix(request.URL.Host, ".invalid") {
			return fmt.Errorf("cannot reach the bucket (%w); check that the host's firewall lets its port through", urlErr.Err)
		}
		return fmt.Errorf("cannot reach the bucket (%w); "+
			"run `playpen doctor`, and if the host can reach it, set via_host = true under [bucket]", urlErr.Err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	// The rest of an answer repeats the grant, and differs each time.
	var answer struct{ Code, Message string }
	_ = xml.NewDecoder(io.LimitReader(response.Body, 4096)).Decode(&answer)
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPreconditionFailed {
		return fmt.Errorf("the bucket answered %d: %.200s", response.StatusCode,
			cmp.Or(answer.Message, answer.Code, http.StatusText(response.StatusCode)))
	}
	return nil
}
