// Package web is the page of `playpen ui`. It shows what hostile code has made, in the owner's own browser.
//
// A page from `playpen forward` is hostile too, and is on loopback as well. Cookies are shared between ports, so
// the token is in the path and nowhere else. A service worker outlives its page, and would see that path on any
// later visit to its origin. So each site has a host of its own, chosen at random, where nothing was served before.
package web

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"log"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"playpen/internal/operator/client"
)

//go:embed pages static
var files embed.FS

// maxAtOnce bounds the memory that pages and pictures take while they are being made.
const maxAtOnce = 4

// launchTime is how long a browser has to use the path that it was started with.
const launchTime = time.Minute

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"

// A Site is the page's server.
type Site struct {
	client   *client.Client
	listener net.Listener
	// host is the one value of the Host header that is answered, and token starts every path.
	host, token string
	// launch is a path that leads to the token once, so that the token is in no browser's command line.
	launch    string
	mayLaunch atomic.Bool

	pages *template.Template
	turns chan struct{}
	logs  logCache
	diffs diffCache
}

// Listen opens the site's port on loopback. Port 0 is any that is free.
func Listen(c *client.Client, port int) (*Site, error) {
	s := &Site{client: c, token: rand.Text(), launch: rand.Text(), turns: make(chan struct{}, maxAtOnce)}
	var err error
	if s.pages, err = template.New("").Funcs(helpers).ParseFS(files, "pages/*.html"); err != nil {
		return nil, err
	}
	address, name := privateHost()
	if s.listener, err = net.Listen("tcp", net.JoinHostPort(address, strconv.Itoa(port))); err != nil {
		return nil, fmt.Errorf("%w; give another --port, or none", err)
	}
	s.host = name
	if port := s.listener.Addr().(*net.TCPAddr).Port; port != 80 { // Browsers leave that one out.
		s.host = net.JoinHostPort(name, strconv.Itoa(port))
	}
	return s, nil
}

// privateHost returns a loopback address, and a name for it that no browser has seen.
func privateHost() (address, name string) {
	if runtime.GOOS != "linux" { // Only Linux answers at all of 127.0.0.0/8.
		return "127.0.0.1", strings.ToLower(rand.Text()) + ".localhost"
	}
	var random [3]byte
	rand.Read(random[:])
	address = fmt.Sprintf("127.%d.%d.%d", 1+random[0]%254, random[1], 1+random[2]%254)
	return address, address
}

// Address returns where the first page is. Whoever has it can use the site.
func (s *Site) Address() string { return "http://" + s.host + s.base() }

func (s *Site) base() string { return "/" + s.token + "/" }

// OpenBrowser starts the user's browser at the first page, and waits for the program that does so.
func (s *Site) OpenBrowser() error {
	s.mayLaunch.Store(true)
	time.AfterFunc(launchTime, func() { s.mayLaunch.Store(false) })
	opener := map[string]string{"darwin": "open", "linux": "xdg-open"}[runtime.GOOS]
	err := exec.Command(opener, "http://"+s.host+"/"+s.launch).Run()
	if err != nil {
		s.mayLaunch.Store(false)
	}
	return err
}

// Serve answers until ctx ends.
func (s *Site) Serve(ctx context.Context) error {
	server := &http.Server{
		Handler: s.guard(s.routes()), ReadTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Site) routes() http.Handler {
	routes := http.NewServeMux()
	for pattern, view := range map[string]view{
		"GET /{$}": s.runs, "GET /runs/{id}": s.run, "GET /workspaces": s.workspaces, "GET /workspaces/{id}": s.workspace,
		"GET /machines": s.machines, "GET /status": s.blank, "GET /": s.missing,
		"GET /runs/{id}/cancel": s.askToCancel, "POST /runs/{id}/cancel": s.cancel,
		"GET /workspaces/{id}/stop": s.askToStop, "POST /workspaces/{id}/stop": s.stop,
		"GET /machines/{name}/reset": s.askToReset, "POST /machines/{name}/reset": s.reset,
	} {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.render(w, r, view) })
	}
	routes.HandleFunc("GET /runs/{id}/outputs/{place}", s.download)
	routes.HandleFunc("GET /runs/{id}/pictures/{place}", s.picture)
	routes.HandleFunc("GET /runs/{id}/logs/{stream}", s.downloadLog)
	routes.Handle("GET /static/", http.FileServerFS(files))
	return http.StripPrefix("/"+s.token, routes)
}

// guard passes on only the requests that come from the site's own pages, or from its address.
func (s *Site) guard(next http.Handler) http.Handler {
	equal := func(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
			"Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		first, _, hasMore := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		origin, onlyReads := r.Header.Get("Origin"), r.Method == http.MethodGet || r.Method == http.MethodHead
		switch {
		case r.Host != s.host || origin != "http://"+s.host && (origin != "" || !onlyReads):
			http.Error(w, "This request is not from Playpen's own page.", http.StatusForbidden)
		case equal(first, s.token) && hasMore:
			next.ServeHTTP(w, r)
		case equal(first, s.token), equal(first, s.launch) && s.mayLaunch.Swap(false):
			http.Redirect(w, r, s.base(), http.StatusSeeOther)
		default:
			http.Error(w, "Open the whole address that `playpen ui` has printed.", http.StatusForbidden)
		}
	})
}

// takeTurn waits until few enough others are at work. It returns nil if the browser has gone.
func (s *Site) takeTurn(r *http.Request) (done func()) {
	select {
	case s.turns <- struct{}{}:
		return func() { <-s.turns }
	case <-r.Context().Done():
		return nil
	}
}
