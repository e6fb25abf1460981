package relay

import (
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
)

// A forwarder passes the requests of one connection on to a secret's server. It follows no redirect.
type forwarder struct {
	grant    *Grant
	target   reach.Target
	upstream *http.Transport
}

// hopHeaders concern one connection alone, and so are not passed on.
var hopHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Expect", "Alt-Svc",
}

func (f *forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	values, everSent := f.grant.secrets()
	refuse := func(status int, reason string) {
		w.Header().Set("Connection", "close")
		http.Error(w, "playpen: "+reason, status)
	}
	switch {
	case !f.isTarget(r.Host):
		const format = "this connection is to %s, and the Host header names another"
		refuse(http.StatusMisdirectedRequest, fmt.Sprintf(format, f.target))
		return
	case r.Method == http.MethodConnect || r.Method == http.MethodTrace || !strings.HasPrefix(r.URL.Path, "/"):
		refuse(http.StatusMethodNotAllowed, "a secret's server is sent only ordinary requests")
		return
	case strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		refuse(http.StatusNotImplemented, "a secret cannot be kept out of a WebSocket; use the server's HTTP API")
		return
	case hasTooManyHeaders(r.Header):
		const format = "a request to a secret's server may have %d headers, of which %d may carry credentials"
		refuse(http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf(format, maxHeaders, maxCredentials))
		return
	case values == nil:
		refuse(http.StatusServiceUnavailable, f.grant.whyNoSecrets())
		return
	}
	_ = http.NewResponseController(w).EnableFullDuplex()
	out := r.Clone(r.Context())
	out.RequestURI, out.Close, out.Trailer = "", false, nil
	out.URL = &url.URL{Scheme: "https", Host: r.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	removeHopHeaders(out.Header)
	out.Header.Set("Accept-Encoding", "identity")
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "") // Otherwise Go would add its own.
	}
	hidden := newScrubber(everSent...)
	for _, name := range f.grant.network.SecretsFor(f.target.Host, f.target.Port) {
		insert(out.Header, job.Placeholder(name), values[name], hidden)
	}
	response, err := f.upstream.RoundTrip(out)
	if err != nil {
		refuse(http.StatusBadGateway, f.explain(err))
		return
	}
	defer response.Body.Close()
	body, err := decoded(response)
	if err != nil {
		refuse(http.StatusBadGateway, fmt.Sprintf("%s has answered in a way that cannot be checked for the secret", f.target))
		return
	}
	passBack(w, response, body, hidden)
}

// These bound the memory that a request takes while it waits for its answer. Each credential may grow by a secret.
const maxHeaders, maxCredentials = 100, 8

func hasTooManyHeaders(h http.Header) bool {
	var all, credentials int
	for name, lines := range h {
		all += len(lines)
		if carriesCredentials(name) {
			credentials += len(lines)
		}
	}
	return all > maxHeaders || credentials > maxCredentials
}

// isTarget reports whether a Host header names the target.
func (f *forwarder) isTarget(header string) bool {
	named := url.URL{Host: header}
	host, ok := job.CanonicalHost(named.Hostname())
	return ok && host == f.target.Host && cmp.Or(named.Port(), "443") == strconv.Itoa(int(f.target.Port))
}

func removeHopHeaders(h http.Header) {
	for _, listed := range h.Values("Connection") {
		for name := range strings.SplitSeq(listed, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopHeaders {
		h.Del(name)
	}
}

// explain quotes only those errors that can hold nothing of the server's answer.
func (f *forwarder) explain(err error) string {
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		const format = "the certificate of %s is not trusted: %v; " +
			"for an authority of your own, start playpen-serve with SSL_CERT_FILE"
		return fmt.Sprintf(format, f.target, failure.Err)
	}
	if errors.As(err, new(*reach.Denial)) || errors.As(err, new(*net.OpError)) {
		return fmt.Sprintf("the host cannot reach %s: %v", f.target, err)
	}
	return fmt.Sprintf("%s has given the host no valid answer over HTTPS", f.target)
}

// credentialEndings are how the names of the headers that carry credentials end. Servers do not show those to anyone.
var credentialEndings = []string{
	"authorization", "api-key", "apikey", "api_key", "auth-key", "access-key", "subscription-key", "functions-key",
	"secret-key", "-token", "-secret", "-auth",
}

func carriesCredentials(header string) bool {
	header = strings.ToLower(header)
	isCredential := slices.ContainsFunc(credentialEndings, func(end string) bool { return strings.HasSuffix(header, end) })
	// Object stores keep headers such as X-Amz-Meta-Token, and give them back.
	return (isCredential || header == "cookie" || header == "token") && !strings.Contains(header, "-meta-")
}

// insert puts a value in the place of its placeholder, in the headers that carry credentials.
func insert(h http.Header, placeholder, value string, hidden *scrubber) {
	for name, lines := range h {
		if !carriesCredentials(name) {
			continue
		}
		for i, line := range lines {
			lines[i] = strings.Replace(line, placeholder, value, 1)
			scheme, theirs, _ := strings.Cut(line, " ")
			login, err := base64.StdEncoding.DecodeString(theirs)
			if strings.EqualFold(scheme, "Basic") && err == nil && strings.Contains(string(login), placeholder) {
				ours := base64.StdEncoding.EncodeToString([]byte(strings.Replace(string(login), placeholder, value, 2)))
				lines[i] = scheme + " " + ours
				hidden.add(ours, theirs)
			}
		}
	}
}

// decoded returns a response's body with no compression. The server was asked for none, but may not have listened.
func decoded(response *http.Response) (io.Reader, error) {
	encoding := strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ","))
	switch {
	case response.StatusCode < http.StatusOK:
		return nil, errors.New("another protocol")
	case encoding == "" || encoding == "identity" || response.Body == http.NoBody:
		return response.Body, nil
	}
	response.Header.Del("Content-Encoding")
	switch encoding {
	case "gzip", "x-gzip":
		return gzip.NewReader(response.Body)
	case "deflate":
		return zlib.NewReader(response.Body)
	}
	return nil, errors.New("another compression")
}

// passBack writes a response with the secrets taken out, each part as soon as it has come. Trailers are left out.
func passBack(w http.ResponseWriter, response *http.Response, body io.Reader, hidden *scrubber) {
	removeHopHeaders(response.Header)
	if response.Body != http.NoBody {
		response.Header.Del("Content-Length") // A placeholder has another length.
	}
	w.Header()["Content-Type"], w.Header()["Date"] = nil, nil // Otherwise Go would add its own.
	for name, lines := range response.Header {
		for _, line := range lines {
			if !hidden.isInName(name) {
				w.Header().Add(name, hidden.scrubWhole(line))
			}
		}
	}
	w.WriteHeader(response.StatusCode)
	control := http.NewResponseController(w)
	if response.ContentLength < 0 { // The first part of such a body may be long in coming.
		_ = control.Flush()
	}
	for part := make([]byte, copySize); ; {
		n, readErr := body.Read(part)
		isWhole := errors.Is(readErr, io.EOF)
		_, err := w.Write(hidden.scrub(part[:n], isWhole))
		if isWhole && err == nil || errors.Is(err, http.ErrBodyNotAllowed) {
			return
		}
		if cmp.Or(err, control.Flush(), readErr) != nil {
			panic(http.ErrAbortHandler) // This cuts the connection, so that a part cannot pass for the whole.
		}
	}
}
