//go:build linux

package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// A relayer is a puppet that has the host make connections for its run.
type relayer struct {
	*puppet
	session *uplink.Session
}

func (m *machine) relayer() relayer {
	p := &puppet{t: m.rig.t, offers: make(chan string, 16)}
	hello := func() wire.Hello { return wire.Hello{Slots: 1, Live: 1} }
	session := uplink.NewSession(m.identity(), hello, func(_ *uplink.Control, m wire.Message) {
		if m.Op == wire.OpOffer {
			p.offers <- m.Run
		}
	})
	p.Control = must(session.Connect(p.t.Context()))(p.t)
	return relayer{p, session}
}

// connect returns nil if the host refuses.
func (l relayer) connect(port string) *wire.Stream {
	to := wire.Connect{Host: "localhost", Port: uint16(must(strconv.Atoi(port))(l.t))}
	stream, _, _ := l.session.Relay(l.t.Context(), l.run, to)
	return stream
}

// overTLS speaks TLS on a stream, and believes any certificate.
func overTLS(stream *wire.Stream) io.Writer {
	type addressless struct{ net.Conn }
	return tls.Client(struct {
		addressless
		*wire.Stream
	}{Stream: stream}, &tls.Config{InsecureSkipVerify: true})
}

// tinyHeaders returns about size bytes of headers that all differ, and so take the most memory.
func tinyHeaders(size int) string {
	var headers strings.Builder
	for i := int64(0); headers.Len() < size; i++ {
		headers.WriteString(strconv.FormatInt(i, 36) + ":\n")
	}
	return headers.String()
}

func descriptorsOf(t *testing.T, p *process) int {
	return len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.cmd.Process.Pid)))(t))
}

// A machine asks for a thousand connections, and reads from none. Nor do their servers, which send without end.
func TestHostOutlastsASiegeOnTheRelay(t *testing.T) {
	t.Parallel()
	var sent, answered atomic.Int64
	chunk := make([]byte, wire.MaxChunk)
	flood := func(conn *net.TCPConn, through io.Writer) {
		_, _ = conn.SetReadBuffer(16<<10), conn.SetWriteBuffer(64<<10)
		pour(through, chunk, &sent)
	}
	plain := serveTCP(t, func(conn *net.TCPConn) { flood(conn, conn) })
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			answered.Add(1)
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
			flood(conn.(*tls.Conn).NetConn().(*net.TCPConn), conn)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	_, secret, _ := net.SplitHostPort(server.Listener.Addr().String())

	r := newRig(t)
	r.init()
	serve := r.command("playpen-serve")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	serve.Env = append(serve.Env, "SSL_CERT_FILE="+r.path(r.write("authority.pem", string(authority))))
	host := start(t, serve).says("serving the share")
	r.join("good").start()
	s := &siege{rig: r, evil: r.join("evil"), host: host}
	l := s.evil.relayer()
	r.sh("true", "--on", "good").exits(0)

	asking := func(rest string) func(*wire.Stream) {
		return func(stream *wire.Stream) {
			conn := overTLS(stream)
			fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: 127.0.0.1:%s\r\nContent-Length: %d\r\n%s", secret, int64(1<<40), rest)
			if sent.Add(1); strings.HasSuffix(rest, "\r\n") {
				pour(conn, chunk, &sent)
			}
		}
	}
	attacks := []struct {
		name, port string
		use        func(*wire.Stream)
	}{
		{"plain connections", plain, func(stream *wire.Stream) { pour(stream, chunk, &sent) }},
		{"a secret's connections", secret, asking("\r\n")},
		{"many headers", secret, asking(tinyHeaders(15<<10) + "\r\n")},
		{"many headers that never end", secret, asking(tinyHeaders(15 << 10))},
		{"too many headers that never end", secret, asking(tinyHeaders(60 << 10))},
	}
	for _, a := range attacks {
		before := descriptorsOf(t, host)
		run := r.sh("true", "--on", "evil", "--host-port", plain+","+secret, "--secret", "OPERATOR_SECRET@localhost:"+secret)
		l.started()
		var streams []*wire.Stream
		for range 1000 {
			if stream := l.connect(a.port); stream != nil {
				streams = append(streams, stream)
			}
		}
		// This also shows that the attack before has left no place taken.
		if len(streams) != wire.MaxRelayed {
			t.Fatalf("%s: the host made %d", a.name, len(streams))
		}
		var using sync.WaitGroup
		for _, stream := range streams {
			using.Go(func() { a.use(stream) })
		}
		if a.name == "a secret's connections" {
			eventually(t, "all requests have arrived", func() bool { return answered.Load() >= wire.MaxRelayed })
		}
		s.settle(&sent)
		check(t, l.call(wire.OpPing, nil, nil))
		r.sh("true", "--on", "good").exits(0)
		peak := peakMemory(t, host)
		if t.Logf("after %s the host's peak is %d MiB", a.name, peak>>20); peak >= hostMemory {
			t.Error("the host took too much memory")
		}
		// The host is now left with the last bytes of each upload, which its server will never take.
		for _, stream := range streams {
			stream.CloseWrite()
		}
		l.finishWith(nil)
		run.exits(0)
		using.Wait()
		eventually(t, "the host has closed the connections", func() bool { return descriptorsOf(t, host) <= before+4 })
	}
	if answered.Load() != wire.MaxRelayed {
		t.Errorf("the secret's server got %d requests, and not those of one attack", answered.Load())
	}
}

func (l relayer) finishWith(claimed []job.Connection) {
	report := wire.Report{Outcome: job.Exited(0, ""), Logs: reportOf("", "").Logs, Connections: claimed}
	check(l.t, l.call(wire.OpReport, report, nil))
	check(l.t, l.call(wire.OpFinish, nil, nil))
}

func TestAMachineCannotSpeakForTheHostOfItsConnections(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	l := r.join("evil").relayer()
	port := serveTCP(t, func(conn *net.TCPConn) { fmt.Fprint(conn, "four") })
	run := r.sh("true", "--host-port", port, "--json")
	l.started()
	must(io.ReadAll(l.connect(port)))(t)
	l.finishWith([]job.Connection{{Target: "innocent.test:443", Count: 1, SeenBy: job.SeenByHost}})
	want := []job.Connection{
		{Target: "127.0.0.1:" + port, Count: 1, Received: 4, SeenBy: job.SeenByHost},
		{Target: "innocent.test:443", Count: 1, SeenBy: job.SeenByMachine},
	}
	if got := decode[struct{ Connections []job.Connection }](run.exits(0)).Connections; !slices.Equal(got, want) {
		t.Errorf("the results list %+v", got)
	}
}
