package s3test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	"playpen/storage/bucket"
)

// A Refusal returns the error with which a service answers a request. A status of 0 lets the request through.
type Refusal func(*http.Request) (status int, message string)

// TwoChecksums refuses what Cloudflare R2 does.
func TwoChecksums(r *http.Request) (int, string) {
	if r.Header.Get("Content-MD5") != "" && r.Header.Get("X-Amz-Checksum-Sha256") != "" {
		return http.StatusBadRequest, "You can only specify one non-default checksum at a time."
	}
	return 0, ""
}

// ConditionalPut refuses what Backblaze B2 does.
func ConditionalPut(r *http.Request) (int, string) {
	if r.Method == http.MethodPut && r.Header.Get("If-None-Match") != "" {
		return http.StatusNotImplemented, "A header you provided implies functionality that is not implemented"
	}
	return 0, ""
}

// SHA256Checksum refuses what Backblaze B2 has also been seen to.
func SHA256Checksum(r *http.Request) (int, string) {
	if r.Header.Get("X-Amz-Checksum-Sha256") != "" {
		return http.StatusBadRequest, "Unsupported header 'x-amz-checksum-sha256' received for this API call."
	}
	return 0, ""
}

// Behind returns the settings of a front on loopback, which gives those refusals and passes all else on unchanged.
// It stands in for a cloud service, which tests cannot reach.
func (s *Server) Behind(refusals ...Refusal) bucket.Settings {
	backend, err := url.Parse(s.Endpoint)
	s.check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.Authority)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(backend)
			r.Out.Host = r.In.Host // The signature covers it.
		},
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
	}
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, refuse := range refusals {
			if status, message := refuse(r); status != 0 {
				_, _ = io.Copy(io.Discard, r.Body)
				w.WriteHeader(status)
				fmt.Fprintf(w, "<Error><Code>Refused</Code><Message>%s</Message></Error>", message)
				return
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	s.t.Cleanup(front.Close)

	settings := s.Settings
	settings.Endpoint = front.URL
	settings.Authority = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})
	return settings
}
