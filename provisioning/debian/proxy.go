package debian

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
	"playpen/internal/protocol/text"
)

// proxyInGuest is where a build's script finds its HTTP proxy.
const proxyInGuest = "10.0.2.100:3128"

// serveProxy serves a script's proxy until ctx ends, and returns the command with which QEMU connects to it.
// The folder slots is where those commands count one another.
func serveProxy(ctx context.Context, slots string) (forward string, _ error) {
	relay, err := home.Program("playpen-serve")
	if err != nil {
		return "", err
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	internet := reach.Policy{Internet: true, AtHost: true, Outside: reach.System(nil)}
	server := &http.Server{Handler: proxy{internet}, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { server.Close() })
	go func() { _ = server.Serve(l) }()
	return text.Command([]string{relay, "--relay", l.Addr().String(), "--relay-slots", slots}), nil
}

// A proxy is an HTTP proxy that makes only the connections which its policy allows.
type proxy struct{ reach.Policy }

func (p proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	refuse := func(w http.ResponseWriter, _ *http.Request, err error) {
		if errors.As(err, new(*reach.Denial)) {
			err = errors.New("a build's script reaches only the public internet; bring anything else with --file")
		}
		http.Error(w, err.Error(), http.StatusForbidden)
	}
	if r.Method != http.MethodConnect {
		transport := &http.Transport{DialContext: p.dial, DisableKeepAlives: true, DisableCompression: true}
		forwarder := httputil.ReverseProxy{
			Rewrite: func(*httputil.ProxyRequest) {}, Transport: transport, ErrorHandler: refuse,
		}
		forwarder.ServeHTTP(w, r)
		return
	}
	server, err := p.dial(r.Context(), "tcp", r.Host)
	if err != nil {
		refuse(w, r, err)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, buffered)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (p proxy) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return nil, err
	}
	host, isValid := job.CanonicalHost(host)
	if !isValid {
		return nil, errors.New("that is not the name of a host")
	}
	return p.Connect(ctx, reach.Target{Host: host, Port: uint16(port)})
}
