package relay

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
	"playpen/internal/protocol/wire"
)

const (
	// supplyTimeout is how long a connection waits for a client to supply the secrets again after a restart.
	supplyTimeout = 3 * time.Second
	// headerTimeout also bounds each side's TLS handshake.
	headerTimeout = 30 * time.Second
	idleTimeout   = 5 * time.Minute
	maxHeader     = 64 << 10
	// maxRequestHeader comes to 16 KiB, with what net/http adds. Tiny headers take 25 times their size in memory.
	maxRequestHeader = 12 << 10
	// copySize is that of one TLS record.
	copySize = 16 << 10
)

// awaitSecrets returns a notice for the user if the values are missing.
func (g *Grant) awaitSecrets(ctx context.Context) (notice string) {
	select {
	case <-g.supplied:
		return ""
	case <-ctx.Done():
	case <-time.After(supplyTimeout):
	}
	return g.whyNoSecrets()
}

// standIn plays the server t to the job, and passes each request on with the secrets in it, until ctx or the job's
// connection ends. The first request goes over conn, which redial replaces if the server has closed it.
func (g *Grant) standIn(
	ctx context.Context, stream *wire.Stream, t reach.Target, conn net.Conn,
	redial func(context.Context) (net.Conn, error),
) {
	unused := make(chan net.Conn, 1)
	unused <- conn
	// A server may drop a connection on which nothing comes, and a job may hold its own for a while before it asks.
	defer time.AfterFunc(2*time.Second, func() { closeUnused(unused) }).Stop()
	upstream := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			select {
			case conn := <-unused:
				return conn, nil
			default:
				return redial(ctx)
			}
		},
		// With its own dialer, a Transport speaks only HTTP/1.1, which holds no more of a response than we have asked for.
		TLSHandshakeTimeout: headerTimeout, MaxResponseHeaderBytes: maxHeader, DisableCompression: true,
		TLSClientConfig: &tls.Config{RootCAs: g.relay.Roots()},
	}
	defer upstream.CloseIdleConnections()

	ours, theirs := net.Pipe() // An http.Server needs deadlines, which a stream lacks.
	defer context.AfterFunc(ctx, func() { theirs.Close() })()
	go func() {
		_, _ = io.Copy(theirs, stream)
		theirs.Close()
	}()
	server := &http.Server{
		Handler: &forwarder{grant: g, target: t, upstream: upstream}, ErrorLog: log.New(io.Discard, "", 0),
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxRequestHeader,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	config := &tls.Config{
		NextProtos: []string{"http/1.1"}, GetCertificate: g.certificates(t), SessionTicketsDisabled: true,
	}
	go func() { _ = server.Serve(&oneConn{conn: tls.Server(ours, config)}) }()
	// The wrappers keep io.CopyBuffer from using the stream's larger buffer.
	_, err := io.CopyBuffer(struct{ io.Writer }{stream}, struct{ io.Reader }{theirs}, make([]byte, copySize+1024))
	if err == nil {
		stream.CloseWrite()
	}
	theirs.Close()
}

func closeUnused(unused chan net.Conn) {
	select {
	case conn := <-unused:
		conn.Close()
	default:
	}
}

// certificates refuses a client that asks for any other name than the target's.
// One that connects to an address sends none.
func (g *Grant) certificates(t reach.Target) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		name, _ := job.CanonicalHost(hello.ServerName)
		isForAddress := hello.ServerName == "" && net.ParseIP(t.Host) != nil
		if name != t.Host && !isForAddress {
			return nil, errors.New("the TLS name is not the target")
		}
		a, err := g.authority()
		if err != nil {
			return nil, err
		}
		return a.certificateFor(t.Host)
	}
}

// oneConn is a listener that has one connection. An http.Server goes on serving that after Serve has returned.
type oneConn struct {
	conn net.Conn
	once sync.Once
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	err = net.ErrClosed
	l.once.Do(func() { conn, err = l.conn, nil })
	return conn, err
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }
