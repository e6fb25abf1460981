// Package invitation brings the runner to a machine that has nothing of Playpen's: a
// download over plain HTTP, and a line of shell that trusts it only by its digest.
package invitation

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/netutil"
)

// pathPrefix and then an architecture are where a runner is served.
const pathPrefix = "/playpen-runner-linux-"

// A Download serves runners to anyone who asks. It holds no secret.
type Download struct {
	runners  map[string][]byte
	listener net.Listener
	server   *http.Server
}

// Serve offers the runners, by architecture, until Close. It takes another port if
// that one cannot be had, as when a second invitation is open.
func Serve(ip string, port int, runners map[string][]byte) (*Download, error) {
	l, err := net.Listen("tcp", net.JoinHostPort(ip, strconv.Itoa(port)))
	if err != nil {
		l, err = net.Listen("tcp", net.JoinHostPort(ip, "0"))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot offer the runner (%w); correct the address with `playpen init --listen IP`", err)
	}
	mux := http.NewServeMux()
	for arch, program := range runners {
		mux.HandleFunc("GET "+pathPrefix+arch, func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(program))
		})
	}
	d := &Download{runners: runners, listener: netutil.LimitListener(l, 64), server: &http.Server{
		Handler: mux, MaxHeaderBytes: 8 << 10, ErrorLog: log.New(io.Discard, "", 0),
		ReadTimeout: 10 * time.Second, WriteTimeout: 15 * time.Minute,
	}}
	go func() { _ = d.server.Serve(d.listener) }()
	return d, nil
}

// Port is the port that it listens on.
func (d *Download) Port() int { return d.listener.Addr().(*net.TCPAddr).Port }

// Close stops listening and cuts the transfers. Repeating it is harmless.
func (d *Download) Close() {
	_ = d.server.Close()
	_ = d.listener.Close()
}
