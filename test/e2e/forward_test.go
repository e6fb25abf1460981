//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"playpen/internal/protocol/job"
)

// The ports of testdata/devserver, and one on which it does not listen.
const (
	portWeb, portDownload, portCounts, portEndsFirst, portSix = 8000, 8001, 8002, 8003, 8006
	portDead                                                  = 8009
)

// A forwarder is a running `playpen forward`.
type forwarder struct {
	*process
	address string
}

func (r *rig) forwardTo(port int) forwarder {
	r.t.Helper()
	p := r.playpen("forward", "site", fmt.Sprint("0:", port)).shows("\n")
	return forwarder{p, strings.TrimSpace(p.stdout.String())}
}

func (f forwarder) dial() *net.TCPConn {
	conn := must(net.Dial("tcp", f.address))(f.t)
	f.t.Cleanup(func() { conn.Close() })
	check(f.t, conn.SetDeadline(time.Now().Add(waitLimit)))
	return conn.(*net.TCPConn)
}

// download asks for that many bytes, and returns once the first has come.
func (f forwarder) download(size int64) *net.TCPConn {
	conn := f.dial()
	must(fmt.Fprintln(conn, size+1))(f.t)
	must(io.ReadFull(conn, make([]byte, 1)))(f.t)
	return conn
}

func (r *rig) readsAll(conn net.Conn, want string) {
	r.t.Helper()
	if got, err := io.ReadAll(conn); string(got) != want || err != nil {
		r.t.Errorf("read %q, want %q: %v", got, want, err)
	}
}

// A forwardRig has a workspace named site, in which the server runs.
type forwardRig struct {
	*rig
	host, runner *process
	link         *proxy
}

func TestForward(t *testing.T) {
	t.Parallel()
	r, host := served(t, `lost_after = "9s"`) // So the runner must ping every 3 seconds.
	link := r.proxy()
	m := r.join("laptop").start("--host", link.address)
	build := exec.Command("go", "build", "-trimpath", "-o", r.path("devserver"), "./testdata/devserver")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	start(t, build).exits(0)
	r.playpen("start", "site").exits(0)
	r.playpen("cp", "devserver", "site:devserver").exits(0)
	server := r.playpen("exec", "--detach", "site", "sh", "-c", "chmod +x devserver; exec ./devserver").line()
	r.playpen("logs", "-f", server).shows("listening").kill()
	for _, c := range []struct {
		name string
		test func(forwardRig)
	}{
		{"a WebSocket", forwardRig.webSocket},
		{"half-closed connections", forwardRig.halfClosed},
		{"a port where nothing listens", forwardRig.deadPort},
		{"a server on IPv6 only", func(r forwardRig) { r.readsAll(r.forwardTo(portSix).dial(), "six") }},
		{"bad arguments", forwardRig.badArguments},
		{"a download of 1 GiB", forwardRig.largeDownload},
		{"256 connections that nobody reads", forwardRig.mostConnections},
		{"a cut", forwardRig.cut},
		{"a stop", forwardRig.stopped},
	} {
		t.Run(c.name, func(t *testing.T) {
			own := *r
			own.t = t
			c.test(forwardRig{&own, host, m.runner, link})
		})
	}
}

func (r forwardRig) webSocket() {
	f := r.forwardTo(portWeb)
	config := must(websocket.NewConfig("ws://"+f.address+"/socket", "http://"+f.address))(r.t)
	socket := must(websocket.NewClient(config, f.dial()))(r.t)
	for _, sent := range []string{"reload", "again"} {
		var got string
		check(r.t, errors.Join(websocket.Message.Send(socket, sent), websocket.Message.Receive(socket, &got)))
		if got != sent {
			r.t.Errorf("%q came back as %q", sent, got)
		}
	}
	f.signal(syscall.SIGINT)
	said := f.exits(130).stderr.String()
	warnsOnce := strings.Count(said, "\n") == 1 && strings.Contains(said, "not trust")
	if !strings.HasPrefix(f.address, "127.0.0.1:") || !warnsOnce {
		r.t.Errorf("it listened on %s, and said %q", f.address, said)
	}
	r.hasInteractiveReceipt("last")
}

func (r forwardRig) halfClosed() {
	conn := r.forwardTo(portCounts).dial()
	must(conn.Write(make([]byte, 3_000_000)))(r.t)
	check(r.t, conn.CloseWrite())
	r.readsAll(conn, "3000000")

	conn = r.forwardTo(portEndsFirst).dial()
	r.readsAll(conn, "that is all")
	must(conn.Write(make([]byte, 3_000_000)))(r.t)
	conn.Close()
	r.playpen("exec", "site", "sh", "-c", "until test -s heard; do sleep 0.05; done; cat heard").prints("3000000")
}

func (r forwardRig) deadPort() {
	f := r.forwardTo(portDead)
	for range 3 {
		// The reset may come so soon that it fails the dial.
		if conn, err := net.Dial("tcp", f.address); err == nil {
			if n, _ := io.Copy(io.Discard, conn); conn.Close() != nil || n > 0 {
				r.t.Errorf("%d bytes came", n)
			}
		}
	}
	f.says("nothing listens on port 8009").signal(syscall.SIGINT)
	if said := f.exits(130).stderr.String(); strings.Count(said, "\n") != 2 {
		r.t.Errorf("it said %q", said)
	}
}

func (r forwardRig) badArguments() {
	busy := must(net.Listen("tcp", "127.0.0.1:0"))(r.t)
	defer busy.Close()
	port := busy.Addr().(*net.TCPAddr).Port
	r.playpen("forward", "site", fmt.Sprint(port, ":8000")).exits(1).prints("").says("already in use", "0:8000")
	r.playpen("forward", "nowhere", "0:8000").exits(1).prints("").says("nowhere")
	for _, ports := range []string{"0", "70000", "web", "1:2:3", ":80"} {
		r.playpen("forward", "site", ports).exits(2).says("[LOCAL:]PORT")
	}
}

func (r forwardRig) staysBelow(limit int, programs ...*process) {
	r.t.Helper()
	for _, p := range programs {
		peak := peakMemory(r.t, p)
		if r.t.Logf("%s peaked at %d MiB", p, peak>>20); peak > limit {
			r.t.Errorf("%s took more than %d MiB", p, limit>>20)
		}
	}
}

func (r forwardRig) largeDownload() {
	const size = 1 << 30
	f := r.forwardTo(portDownload)
	stalled := f.download(size)
	// Not even a playpen that has been suspended in the midst of a download holds anything up.
	suspended := r.forwardTo(portDownload)
	for range 8 {
		go func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }(suspended.download(size))
	}
	suspended.signal(syscall.SIGSTOP)
	defer suspended.kill()
	r.playpen("exec", "site", "echo", "beside").exits(0).prints("beside\n")
	f.download(1000)

	got, want, source := crc32.NewIEEE(), crc32.NewIEEE(), rand.NewChaCha8([32]byte{})
	during := r.playpen("exec", "site", "echo", "during")
	for range 16 {
		check(r.t, stalled.SetDeadline(time.Now().Add(waitLimit)))
		must(io.CopyN(got, stalled, size/16))(r.t)
	}
	r.readsAll(stalled, "")
	must(io.CopyN(io.Discard, source, 1))(r.t)
	if must(io.CopyN(want, source, size))(r.t); got.Sum32() != want.Sum32() {
		r.t.Error("other bytes came")
	}
	during.exits(0).prints("during\n")
	r.staysBelow(100<<20, f.process, r.host, r.runner)
	if r.link.dials.Load() != 1 {
		r.t.Error("the runner's connection did not last")
	}
}

func (r forwardRig) mostConnections() {
	f := r.forwardTo(portDownload)
	var last net.Conn
	for range job.MaxForwarded {
		last = f.download(1 << 30)
	}
	r.readsAll(f.dial(), "")
	f.says("the limit of 256")
	r.playpen("exec", "site", "true").exits(0)
	last.Close()
	eventually(r.t, "there is room for another", func() bool {
		conn := f.dial()
		defer conn.Close()
		fmt.Fprintln(conn, 1)
		n, _ := conn.Read(make([]byte, 1))
		return n == 1
	})
	r.staysBelow(hostMemory, f.process, r.host, r.runner)
}

func (r forwardRig) cut() {
	f := r.forwardTo(portDownload)
	conn := f.download(1 << 40)
	r.link.cut()
	r.link.repair()
	if _, err := io.Copy(io.Discard, conn); !errors.Is(err, syscall.ECONNRESET) {
		r.t.Errorf("half of a download ended with %v", err)
	}
	f.exits(1).says("was cut")
	r.readsAll(r.forwardTo(portSix).dial(), "six")
}

func (r forwardRig) stopped() {
	f := r.forwardTo(portWeb)
	r.playpen("stop", "site").exits(0)
	f.exits(1).says("forwarding has ended")
	r.playpen("forward", "site", "0:8000").exits(1).says("playpen start")
}
