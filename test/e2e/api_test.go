//go:build linux

package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// An api is a web service that wants a key. Its certificate is good for 127.0.0.1 and api.example.com.
type api struct {
	*http.ServeMux
	key atomic.Value
	// heard is sent to by a client that has read a token. The next token waits for that.
	heard chan struct{}
}

func newKey() string { return "sk-" + rand.Text() }

func newAPI() *api {
	a := &api{ServeMux: http.NewServeMux(), heard: make(chan struct{}, 1)}
	a.key.Store(newKey())
	a.HandleFunc("/", a.guarded(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }))
	a.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.Header.Get("Authorization")) })
	a.HandleFunc("/peer", a.guarded(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.RemoteAddr) }))
	a.HandleFunc("/redirect", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("to"), http.StatusTemporaryRedirect)
	})
	a.HandleFunc("/digest", a.guarded(func(w http.ResponseWriter, r *http.Request) {
		digest := sha256.New()
		_, _ = io.Copy(digest, r.Body)
		fmt.Fprintf(w, "%x  -\n", digest.Sum(nil))
	}))
	a.HandleFunc("/heard", func(http.ResponseWriter, *http.Request) { a.heard <- struct{}{} })
	a.HandleFunc("/v1/chat/completions", a.guarded(a.streamTokens))
	return a
}

func (a *api) value() string { return a.key.Load().(string) }

// guarded takes the key as a bearer's token, or as the password of Basic authentication.
func (a *api) guarded(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		if password == a.value() || r.Header.Get("Authorization") == "Bearer "+a.value() {
			next(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="api"`)
		http.Error(w, "wrong key", http.StatusUnauthorized)
	}
}

// streamTokens answers as OpenAI's API does. It never ends if something on the way holds a token back.
func (a *api) streamTokens(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "text/event-stream")
	for _, token := range []string{"o", "k"} {
		fmt.Fprintf(w, `data: {"choices": [{"index": 0, "delta": {"content": %q}}]}`+"\n\n", token)
		w.(http.Flusher).Flush()
		select {
		case <-a.heard:
		case <-r.Context().Done():
			return
		}
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

// A localAPI is an api on the host's loopback.
type localAPI struct {
	*api
	server *httptest.Server
	port   string
}

// trustedAPI starts one, and has the programs that r starts from now on trust it.
func (r *rig) trustedAPI() localAPI {
	a := newAPI()
	server := httptest.NewTLSServer(a)
	r.t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	r.env = append(r.env, "SSL_CERT_FILE="+r.path(r.write("authority.pem", string(authority))))
	return localAPI{a, server, portOf(server)}
}

func portOf(server *httptest.Server) string { return server.URL[strings.LastIndex(server.URL, ":")+1:] }

// flags lets a job use $KEY there.
func (a localAPI) flags(more ...string) []string {
	return append([]string{"--secret", "KEY@127.0.0.1:" + a.port, "--host-port", a.port}, more...)
}

// get returns a command that prints the answer to a request with $KEY, whatever its status.
func (a localAPI) get(path string) string {
	return `curl -sS -H "Authorization: Bearer $KEY" ` + strconv.Quote(a.server.URL+path)
}

// with returns a rig whose commands have more variables, each NAME=VALUE.
func (r *rig) with(variables ...string) *rig {
	own := *r
	own.env = slices.Concat(r.env, variables)
	return &own
}

// A connection is an entry of `connections` in a report.
type connection struct {
	Target                string
	Count, Sent, Received int
	SeenBy                string `json:"seen_by"`
}

type trafficReport struct {
	report
	Connections []connection
}
