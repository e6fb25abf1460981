//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// A meddler passes bytes on, keeps a copy, and changes one of them if it has a turn left.
type meddler struct {
	to     io.Writer
	copy   *output
	turns  *atomic.Int32
	passed int
}

func (m *meddler) Write(p []byte) (int, error) {
	_, _ = m.copy.Write(p)
	const at = 50_000
	if m.passed <= at && at < m.passed+len(p) && m.turns.Add(-1) >= 0 {
		p = bytes.Clone(p)
		p[at-m.passed] ^= 1
	}
	m.passed += len(p)
	return m.to.Write(p)
}

// tap relays a port of the host at another address of loopback. It spoils one
// connection in each direction that carries much, and returns how many of those are left.
func (r *rig) tap(port int, seen *output) (up, down *atomic.Int32) {
	var l net.Listener
	// A program that another test is just starting may still hold a listener that this one has closed.
	eventually(r.t, "the port is free", func() bool {
		l, _ = net.Listen("tcp", fmt.Sprint("127.0.0.2:", port))
		return l != nil
	})
	r.t.Cleanup(func() { l.Close() })
	up, down = new(atomic.Int32), new(atomic.Int32)
	up.Store(1)
	down.Store(1)
	pass := func(to, from net.Conn, turns *atomic.Int32) {
		_, _ = io.Copy(&meddler{to: to, copy: seen, turns: turns}, from)
		to.Close()
	}
	go func() {
		for machine, err := l.Accept(); err == nil; machine, err = l.Accept() {
			if host, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
				go pass(host, machine, up)
				go pass(machine, host, down)
			}
		}
	}()
	return up, down
}

func TestNetworkReadsAndAltersNothing(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	var seen output
	logs, inputs := r.tap(r.port, &seen)
	outputs, _ := r.tap(r.port+1, &seen)
	r.join("laptop").start("--host", "127.0.0.2")
	secret := strings.Repeat("the secret\n", 20_000)
	r.sh("cat in; cat in > out", "--file", r.write("in", secret)).exits(0).prints(secret)
	if r.read("playpen-out/last/out") != secret || strings.Contains(seen.String(), "secret") ||
		strings.Contains(seen.String(), "X-Amz") {
		t.Error("the output was changed, or the network could read")
	}
	if inputs.Load() > 0 || logs.Load() > 0 || outputs.Load() > 0 {
		t.Error("an input, a log or an output went by unchanged")
	}
}

func TestRunnerRefusesAnotherBucket(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.tap(r.port, new(output))
	impostor := &httptest.Server{Listener: must(net.Listen("tcp", fmt.Sprint("127.0.0.2:", r.port+1)))(t),
		Config: &http.Server{
			Handler:  http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the impostor was sent an output") }),
			ErrorLog: log.New(io.Discard, "", 0),
		}}
	impostor.StartTLS()
	defer impostor.Close()
	m := r.join("laptop").start("--host", "127.0.0.2")
	r.sh(uploadedOutput, "--detach").exits(0)
	m.runner.says("not the one that the host named")
	m.runner.kill()
}
