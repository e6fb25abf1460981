package relay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
	"playpen/internal/protocol/wire"
)

// The certificate of httptest is for example.com.
const server, value, otherValue = "example.com", "sk-the-real-value", "the-other-value"

var placeholder = job.Placeholder("KEY")

// A rig is a Grant whose every connection leads to one test server.
type rig struct {
	*Grant
	t *testing.T
	// seen has each request that the server has got.
	seen chan *http.Request
}

func newRig(t *testing.T, answer http.HandlerFunc) *rig {
	r := &rig{t: t, seen: make(chan *http.Request, 100)}
	real := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.seen <- request
		answer(w, request)
	}))
	t.Cleanup(real.Close)
	relay := &Relay{Seed: []byte("seed"), Roots: func() *x509.CertPool {
		return real.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	}}
	relay.Outside = reach.Outside{
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("203.0.113.7")}, nil
		},
		Dial: func(context.Context, netip.AddrPort) (net.Conn, error) {
			return net.Dial("tcp", real.Listener.Addr().String())
		},
		Own: func(context.Context) ([]netip.Addr, error) { return nil, nil },
	}
	t.Cleanup(func() { relay.KeepOnly(func(Holder) bool { return false }) })
	r.Grant = relay.Grant(Holder{Run: "one"}, job.Network{
		Allow: []string{server, "other.test", "plain.test"}, Secrets: []string{"KEY@" + server, "OTHER@other.test"},
	})
	r.Supply(map[string]string{"KEY": value, "OTHER": otherValue})
	return r
}

// connect returns the job's end of a connection.
func (r *rig) connect(host string, port uint16) (net.Conn, error) {
	var atHost, atMachine wire.Relayed
	pass := func(to *wire.Relayed) func(wire.Message) {
		queue := make(chan wire.Message, 100)
		go func() {
			for m := range queue {
				to.Receive(m)
			}
		}()
		return func(m wire.Message) {
			m.Data = bytes.Clone(m.Data)
			queue <- m
		}
	}
	ours, _ := atHost.Open("s", true, pass(&atMachine))
	theirs, _ := atMachine.Open("s", false, pass(&atHost))
	answered := make(chan error, 1)
	go r.Serve(ours, reach.Target{Host: host, Port: port}, false, func(answer wire.Connected, err error) {
		if answer.Denied != "" {
			err = errors.New(answer.Denied)
		}
		answered <- err
	})
	near, far := net.Pipe()
	pipe := func(to io.WriteCloser, from io.Reader) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go pipe(theirs, far)
	go pipe(far, theirs)
	return near, <-answered
}

func (r *rig) trust() *tls.Config {
	authority, _ := r.Authority()
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(authority))
	return config
}

// open sends raw text to a host, under a TLS name, and returns what comes back.
func (r *rig) open(host, name, text string) *bufio.Reader {
	conn, err := r.connect(host, 443)
	if err != nil {
		r.t.Fatal(err)
	}
	config := r.trust()
	config.ServerName = name
	secure := tls.Client(conn, config)
	go fmt.Fprint(secure, text)
	return bufio.NewReader(secure)
}

// ask sends a GET with those headers, and returns all of the answer as it came.
func (r *rig) ask(path string, headers ...string) string {
	head := "GET " + path + " HTTP/1.1\r\nHost: " + server + "\r\nConnection: close\r\n"
	answer, _ := io.ReadAll(r.open(server, server, head+strings.Join(append(headers, "\r\n"), "\r\n")))
	return string(answer)
}

func sayOK(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }

func basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

func TestAValueGoesOnlyIntoTheCredentialsOfItsOwnServer(t *testing.T) {
	r := newRig(t, sayOK)
	other := job.Placeholder("OTHER")
	for header, want := range map[string]string{
		"Authorization: Bearer " + placeholder:       "Bearer " + value,
		"Authorization: " + basic("me:"+placeholder): basic("me:" + value),
		"X-Api-Key: " + placeholder:                  value,
		"Private-Token: " + placeholder:              value,
		"User-Agent: " + placeholder:                 placeholder,
		"Idempotency-Key: " + placeholder:            placeholder,
		"X-Amz-Meta-Token: " + placeholder:           placeholder,
		"Authorization: Bearer " + other:             "Bearer " + other,
	} {
		answer, request := r.ask("/"+placeholder+"?key="+placeholder, header), <-r.seen
		name, _, _ := strings.Cut(header, ":")
		if got := request.Header.Get(name); got != want || strings.Contains(request.RequestURI, value) {
			t.Errorf("%s became %q at %s, and got %q", header, got, request.RequestURI, answer)
		}
	}
}

func TestNoAnswerHoldsAValue(t *testing.T) {
	raw := func(w http.ResponseWriter, answer string) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, answer)
		conn.Close()
	}
	echoes := map[string]func(w http.ResponseWriter, heard string){
		"/body":   func(w http.ResponseWriter, heard string) { fmt.Fprint(w, heard) },
		"/header": func(w http.ResponseWriter, heard string) { w.Header().Set("Location", heard) },
		"/bytes": func(w http.ResponseWriter, heard string) {
			for _, c := range heard {
				fmt.Fprint(w, string(c))
				w.(http.Flusher).Flush()
			}
		},
		"/gzip": func(w http.ResponseWriter, heard string) {
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			fmt.Fprint(packer, heard)
			packer.Close()
		},
	}
	leaks := map[string]string{
		"/name":    "HTTP/1.1 200 OK\r\n" + value + ": 1\r\n\r\n",
		"/status":  "HTTP/1.1 200 " + value + "\r\n\r\n",
		"/hint":    "HTTP/1.1 103 Hints\r\nLink: " + value + "\r\n\r\nHTTP/1.1 200 OK\r\n\r\n",
		"/trailer": "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: A\r\n\r\n0\r\nA: " + value + "\r\n\r\n",
		"/brotli":  "HTTP/1.1 200 OK\r\nContent-Encoding: br\r\n\r\nunreadable-" + value[1:],
		"/upgrade": "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\nunreadable",
		"/garbage": value + "\r\n\r\n",
		"/other":   "HTTP/1.1 200 OK\r\n\r\n" + otherValue,
	}
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		if echo := echoes[request.URL.Path]; echo != nil {
			echo(w, request.Header.Get("Authorization"))
		} else {
			raw(w, leaks[request.URL.Path])
		}
	})
	for path := range echoes {
		for _, sent := range []string{"Bearer " + placeholder, basic("me:" + placeholder)} {
			answer, err := http.ReadResponse(bufio.NewReader(strings.NewReader(r.ask(path, "Authorization: "+sent))), nil)
			if err != nil {
				t.Fatal(path, err)
			}
			body, _ := io.ReadAll(answer.Body)
			answer.Body.Close()
			if got := string(body) + answer.Header.Get("Location"); got != sent {
				t.Errorf("%s gives %q", path, got)
			}
		}
	}
	for path := range leaks {
		answer := strings.ToLower(r.ask(path))
		leaked := strings.Contains(answer, value) || strings.Contains(answer, otherValue)
		if leaked || strings.Contains(answer, "unreadable") || !strings.HasPrefix(answer, "http/1.1 ") {
			t.Errorf("%s gives %q", path, answer)
		}
	}
}

func TestTheTargetTheTLSNameAndTheHostHeaderMustAgree(t *testing.T) {
	r := newRig(t, sayOK)
	key := "\r\nAuthorization: " + placeholder + "\r\nConnection: close\r\n\r\n"
	for _, c := range []struct{ host, name, request, want string }{
		{server, "other.test", "GET / HTTP/1.1\r\nHost: example.com", ""},
		{server, server, "GET / HTTP/1.1\r\nHost: other.test", "421"},
		{server, server, "GET / HTTP/1.1\r\nHost: example.com:8443", "421"},
		{server, server, "GET https://other.test/ HTTP/1.1\r\nHost: example.com", "421"},
		{server, server, "GET / HTTP/1.1\r\nHost: example.com\r\nHost: other.test", "400"},
		{server, server, "GET / HTTP/1.0", "421"},
		{server, server, "TRACE / HTTP/1.1\r\nHost: example.com", "405"},
		{server, server, "CONNECT example.com:443 HTTP/1.1\r\nHost: example.com", "405"},
		{server, server, "GET / HTTP/1.1\r\nHost: example.com\r\nUpgrade: WebSocket", "501"},
		{"other.test", "other.test", "GET / HTTP/1.1\r\nHost: other.test", "is not trusted"},
	} {
		answer, _ := io.ReadAll(r.open(c.host, c.name, c.request+key))
		if !strings.Contains(string(answer), c.want) || c.want == "" && len(answer) > 0 || len(r.seen) > 0 {
			t.Errorf("%+v reached the server, or got %q", c, answer)
		}
	}
	plain, _ := r.connect(server, 443)
	go fmt.Fprint(plain, "GET / HTTP/1.1\r\nHost: example.com"+key)
	if _, _ = io.ReadAll(plain); len(r.seen) > 0 {
		t.Error("plain HTTP has reached the server")
	}
	for _, target := range []reach.Target{
		{Host: server, Port: 80}, {Host: "plain.test", Port: 443}, {Host: job.Loopback, Port: 1},
	} {
		if _, err := r.connect(target.Host, target.Port); err == nil {
			t.Errorf("the host has connected to %s, for a machine that is not fenced", target)
		}
	}
}

func TestARequestCannotHideAnother(t *testing.T) {
	r := newRig(t, sayOK)
	hidden := "GET /hidden HTTP/1.1\r\nHost: other.test\r\nAuthorization: " + placeholder + "\r\n\r\n"
	for _, framing := range []string{
		fmt.Sprintf("Content-Length: %d\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 5+len(hidden)),
		fmt.Sprintf("Content-Length: 0\r\nContent-Length: %d\r\n\r\n", len(hidden)),
		"Transfer-Encoding: identity, chunked\r\n\r\n0\r\n\r\n",
		fmt.Sprintf("Connection: Content-Length\r\nContent-Length: %d\r\n\r\n", len(hidden)),
	} {
		last := "GET / HTTP/1.1\r\nHost: example.com\r\nConnection: close\r\n\r\n"
		_, _ = io.ReadAll(r.open(server, server, "POST / HTTP/1.1\r\nHost: example.com\r\n"+framing+hidden+last))
		for len(r.seen) > 0 {
			if request := <-r.seen; request.Host != server {
				t.Errorf("%q has reached %s", framing, request.Host)
			}
		}
	}
}

func TestAnAnswerStreamsUntilItsHolderEnds(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprint(w, "token\n")
		w.(http.Flusher).Flush()
		<-request.Context().Done()
	})
	traffic := r.Traffic.Watch(job.SeenByHost)
	answer, err := http.ReadResponse(r.open(server, server, "GET / HTTP/1.1\r\nHost: example.com\r\n\r\n"), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	body := bufio.NewReader(answer.Body)
	if line, _ := body.ReadString('\n'); line != "token\n" {
		t.Errorf("it begins with %q", line)
	}
	r.relay.KeepOnly(func(Holder) bool { return false })
	if _, err := io.ReadAll(body); err == nil {
		t.Error("an answer that was cut passes for a whole one")
	}
	if got := traffic(); len(got) != 1 || got[0].Target != "example.com:443" || got[0].Count != 1 || got[0].Received == 0 {
		t.Errorf("the traffic is %+v", got)
	}
}

func TestAnAuthorityOutlastsTheHostAndServesOneHolder(t *testing.T) {
	issue := func(seed string, h Holder) (*authority, *x509.Certificate) {
		a, _ := newAuthority([]byte(seed), h)
		issued, _ := a.certificateFor(server)
		leaf, _ := x509.ParseCertificate(issued.Certificate[0])
		return a, leaf
	}
	w := job.Workspace{Name: "w", ID: "1"}
	trusted, _ := issue("seed", Holder{Workspace: w, Start: 1})
	roots := x509.NewCertPool()
	roots.AddCert(trusted.certificate)
	for i, c := range []struct {
		seed   string
		holder Holder
	}{
		{"seed", Holder{Workspace: w, Start: 1}},
		{"seed", Holder{Workspace: w, Start: 2}},
		{"other", Holder{Workspace: w, Start: 1}},
	} {
		_, leaf := issue(c.seed, c.holder)
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: server}); (err == nil) != (i == 0) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
