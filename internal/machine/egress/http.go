package egress

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
)

const (
	maxHeader     = 64 << 10
	headerTimeout = 30 * time.Second
)

// serveHTTP serves one request of an HTTP proxy's client.
func (p *Proxy) serveHTTP(conn net.Conn) {
	_ = conn.SetReadDeadline(time.Now().Add(headerTimeout))
	capped := &io.LimitedReader{R: conn, N: maxHeader}
	from := bufio.NewReader(capped)
	request, err := http.ReadRequest(from)
	if err != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	capped.N = math.MaxInt64

	tunnel := request.Method == http.MethodConnect
	host, ok := job.CanonicalHost(request.URL.Hostname())
	port, err := strconv.ParseUint(cmp.Or(request.URL.Port(), "80"), 10, 16)
	if !ok || err != nil || port == 0 || !tunnel && request.URL.Scheme != "http" {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n")
		return
	}
	far, err := p.open(reach.Target{Host: host, Port: uint16(port)})
	if err != nil {
		// Any status for a plain request would pass for the server's own answer, so it gets none.
		if tunnel && errors.As(err, new(*reach.Denial)) {
			_, _ = io.WriteString(conn, "HTTP/1.1 403 Denied by Playpen\r\nConnection: close\r\n\r\n")
		} else if tunnel {
			_, _ = io.WriteString(conn, "HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\n")
		}
		return
	}
	defer p.closeWithProxy(far)()
	if tunnel {
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		splice(from, conn, far)
		return
	}
	// The client's next request may be for another server, so this one is told to be the last.
	if request.Header.Get("Upgrade") == "" {
		request.Header.Set("Connection", "close")
	}
	splice(io.MultiReader(headOf(request), from), conn, far)
}

// headOf returns a request's head as its server expects it. The body is passed on as it
// comes, unparsed.
func headOf(r *http.Request) io.Reader {
	var head bytes.Buffer
	fmt.Fprintf(&head, "%s %s %s\r\nHost: %s\r\n", r.Method, r.URL.RequestURI(), r.Proto, r.Host)
	if len(r.TransferEncoding) > 0 {
		head.WriteString("Transfer-Encoding: chunked\r\n")
	}
	_ = r.Header.WriteSubset(&head, map[string]bool{"Host": true, "Proxy-Connection": true, "Proxy-Authorization": true})
	head.WriteString("\r\n")
	return &head
}
