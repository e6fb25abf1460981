//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"playpen/internal/protocol/wire"
)

// serveTCP calls serve for each connection to a new port on loopback, and then closes that. It returns the port.
func serveTCP(t *testing.T, serve func(*net.TCPConn)) string {
	l := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.AcceptTCP(); err == nil; conn, err = l.AcceptTCP() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

// isFenced returns what `playpen machines` says of that, in its table and in its JSON.
func (r *rig) isFenced(name string) (fenced bool) {
	r.t.Helper()
	type listed struct {
		Name   string
		Fenced bool
	}
	for _, m := range decode[[]listed](r.playpen("machines", "--json").exits(0)) {
		fenced = fenced || m.Name == name && m.Fenced
	}
	for line := range strings.Lines(r.playpen("machines").line()) {
		if strings.HasPrefix(line, name+" ") && strings.Contains(line, "fenced") != fenced {
			r.t.Errorf("fenced is %v, and the table says %q", fenced, line)
		}
	}
	return fenced
}

func TestSetUpAFencedMachine(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("box").start("--allow-unconfined")
	setup := func(flags ...string) *process {
		return r.start("playpen-reimage", append(append([]string{"setup"}, flags...), "box")...)
	}
	wantFenced := func(want bool) {
		t.Helper()
		if r.isFenced("box") != want {
			t.Fatalf("it is not listed with fenced as %v", want)
		}
		run := r.sh("true", "--on", "box", "--unconfined", "--allow", "a.test")
		if want {
			run.exits(0)
		} else {
			run.exits(125).says("box, which is not fenced", "leave out --allow")
		}
	}
	setup("--new-baseline").exits(0) // So it has a golden key before any unconfined job.
	wantFenced(false)
	setup("--fenced").exits(0).shows("made by this host")
	wantFenced(true)
	setup("--driver", "command", "--command", "/bin/true").exits(0)
	wantFenced(true)
	setup("--fenced=false", "--new-baseline").exits(0).shows("made by the machine itself")
	if got := decode[[]struct {
		Driver string
		Dirty  bool
	}](r.playpen("machines", "--json"))[0]; got.Driver != "command" || got.Dirty {
		t.Errorf("it is listed as %+v", got)
	}
	wantFenced(false)
	setup("--driver", "manual", "--fenced").exits(0)
	wantFenced(true)

	// The next machine of that name is another, of whose network nothing has been said.
	again := func() {
		r.playpen("revoke", "box").exits(0)
		m.runner.kill()
		check(t, os.RemoveAll(string(m.home)))
		m = r.join("box").start("--allow-unconfined")
		wantFenced(false)
	}
	again()
	serve.stop()
	setup("--fenced").exits(0)
	r.serve()
	wantFenced(true)
	again()

	r.start("playpen-reimage", "setup", "--fenced", "absent").fails().says(`no machine named "absent"`)
	r.start("playpen-reimage", "setup", "--driver", "qemu", "--fenced", "vm").fails().says("leave --fenced out")
}

// talk returns a Python program in which connect opens a connection to that port of the host.
func talk(port, program string) string {
	return fmt.Sprintf("import socket\nconnect = lambda: socket.create_connection(('localhost', %s))\n%s", port, program)
}

func TestConnectionsThroughTheHost(t *testing.T) {
	t.Parallel()
	var poured atomic.Int64
	endless := serveTCP(t, func(conn *net.TCPConn) { pour(conn, make([]byte, wire.MaxChunk), &poured) })
	counter := serveTCP(t, func(conn *net.TCPConn) {
		n, err := io.Copy(io.Discard, conn)
		fmt.Fprint(conn, n, err)
	})
	heard := make(chan string, 1)
	listener := serveTCP(t, func(conn *net.TCPConn) {
		_ = conn.CloseWrite()
		all, err := io.ReadAll(conn)
		heard <- fmt.Sprint(len(all), err)
	})
	breaker := serveTCP(t, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	r, _ := served(t)
	link := r.proxy()
	r.join("laptop").start("--host", link.address)
	r.playpen("start", "--host-port", strings.Join([]string{endless, counter, listener, breaker}, ","), "w").exits(0)
	python := func(port, program string) *process {
		return r.playpen("exec", "w", "python3", "-uc", talk(port, program))
	}
	const upload = "s = connect(); s.sendall(bytes(3_000_000)); s.shutdown(socket.SHUT_WR); print(s.makefile().read())"

	// Either side may be done with sending, and go on reading.
	python(counter, upload).exits(0).prints("3000000 <nil>\n")
	python(listener, "s = connect(); print(s.recv(1)); s.sendall(bytes(3_000_000)); s.close()").exits(0).prints("b''\n")
	if got := <-heard; got != "3000000 <nil>" {
		t.Errorf("the server got %s", got)
	}
	python(breaker, "s = connect(); s.send(b'x'); s.recv(1)").fails().says("ConnectionResetError")

	// Other commands and connections go on beside a download that is never read, and one that never ends.
	download := python(endless, `
stalled, s = connect(), connect()
print("begun", len(s.recv(1)))
try:
    while s.recv(1 << 16): pass
except ConnectionResetError:
    print("reset")
print("again", len(connect().recv(1)))`).shows("begun")
	python(counter, upload).exits(0).prints("3000000 <nil>\n")
	soFar := poured.Load()
	eventually(t, "the download goes on", func() bool { return poured.Load() > soFar+1<<20 })

	// Half of a download must not pass for the whole.
	link.cut()
	link.repair()
	download.exits(0).prints("begun 1\nreset\nagain 1\n")
}
