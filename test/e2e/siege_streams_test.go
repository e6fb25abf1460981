//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"playpen/internal/machine/uplink"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/signing"
)

// An impostor is a puppet that claims to keep live workspaces.
type impostor struct {
	*puppet
	// keys and streams have the key and the impostor's end of each run's stream.
	keys, streams sync.Map
	// deaf is locked while it reads nothing from the host.
	deaf sync.Mutex
}

func (s *siege) lie() *impostor {
	l := &impostor{puppet: &puppet{t: s.t, offers: make(chan string, 1000)}}
	link := must(uplink.Dial(s.t.Context(), s.evil.identity()))(s.t)
	l.Control = must(link.Control(wire.Hello{Slots: 1, Live: 1 << 40}, func(c *uplink.Control, m wire.Message) {
		l.deaf.Lock()
		defer l.deaf.Unlock()
		if stream, open := l.streams.Load(m.Run); open && m.Op == wire.OpStream {
			stream.(*wire.Stream).Receive(m)
		} else if offer, err := signing.Verify[job.Job](m.Data, c.Signers()...); err == nil {
			l.keys.Store(m.Run, offer.Predicate().Live.Key)
			l.offers <- m.Run
		}
	}))(s.t)
	return l
}

func (l *impostor) finish() {
	check(l.t, l.call(wire.OpReport, wire.Report{Outcome: job.Exited(0, ""), Logs: reportOf("", "").Logs}, nil))
	check(l.t, l.call(wire.OpFinish, nil, nil))
}

func (s *siege) startOn(l *impostor, workspace string) {
	starting := s.playpen("start", "--on", "evil", workspace)
	l.started()
	l.finish()
	starting.exits(0)
}

// stream starts the next run, and returns its stream.
func (l *impostor) stream() *wire.Stream {
	stream := wire.NewStream(l.offered().run, func(m wire.Message) { _ = l.Send(m) })
	l.streams.Store(l.run, stream)
	l.t.Cleanup(func() { stream.Close() })
	check(l.t, l.call(wire.OpStart, wire.Start{Claim: "mine"}, nil))
	return stream
}

func (l *impostor) tunnel() *wire.Tunnel {
	stream := l.stream()
	key, _ := l.keys.Load(l.run)
	return must(wire.AcceptTunnel(stream, key.(string)))(l.t)
}

// The owner has opened 256 shells on a machine that has been taken over.
func TestHostOutlastsASiegeOnStreams(t *testing.T) {
	t.Parallel()
	r, host := served(t)
	r.join("good").start()
	s := &siege{rig: r, evil: r.join("evil"), host: host}
	l, c, key := s.lie(), client.New(r.home), must(wire.NewTunnelKey())(t)
	holdsOut := func(attack string) {
		r.sh("true", "--on", "good").exits(0)
		peak := peakMemory(t, host)
		if t.Logf("after %s the host's peak is %d MiB", attack, peak>>20); peak >= hostMemory {
			t.Errorf("the host took too much memory")
		}
	}
	var ids []string
	for i := range 4 {
		s.startOn(l, fmt.Sprint("w", i))
		for range job.MaxCommands {
			ids = append(ids, r.submitStream(c, fmt.Sprint("w", i), key))
			l.started()
		}
	}

	r.playpen("start", "--on", "good", "honest").exits(0)
	honest := r.atPrompt("honest")
	chunk := make([]byte, wire.MaxChunk)
	for _, id := range []string{r.show("last").ID, job.NewID(), strings.Repeat("x", 100_000)} {
		check(t, l.Send(wire.Message{Op: wire.OpStream, Run: id, Data: chunk}))
		check(t, l.Send(wire.New(wire.OpStream, id, wire.StreamSignal{End: true})))
	}
	for range 20 {
		check(t, l.Send(wire.New(wire.OpSandboxes, "", wire.Workspaces{IDs: slices.Repeat(ids[:1], 50_000)})))
	}
	check(t, l.call(wire.OpPing, nil, nil))
	honest.does("").types("exit 0\r").leaves(0)
	holdsOut("messages about streams and sandboxes that are not its own")

	// It claims room for what it never reads.
	var sent atomic.Int64
	l.deaf.Lock()
	for _, id := range ids {
		raw := must(c.Socket.Stream(t.Context(), id))(t)
		defer raw.Close()
		go pour(raw, chunk, &sent)
	}
	for range 3 {
		for _, id := range ids {
			check(t, l.Send(wire.New(wire.OpStream, id, wire.StreamSignal{Read: 1 << 40})))
		}
		s.settle(&sent)
	}
	holdsOut("uploads that it never takes")

	// It fills every window, and keeps within each, while no command reads.
	for range wire.StreamWindow + 3 {
		for _, id := range ids {
			check(t, l.Send(wire.Message{Op: wire.OpStream, Run: id, Data: chunk}))
		}
	}
	holdsOut("full windows")
	l.deaf.Unlock()
}

func TestClientOutlastsAHostileRunner(t *testing.T) {
	t.Parallel()
	r, host := served(t)
	s := &siege{rig: r, evil: r.join("evil"), host: host}
	l := s.lie()
	s.startOn(l, "site")

	// It answers nothing, before the login and after it. Each time the user can leave.
	mute := r.sitDown("site")
	must(l.stream().Read(make([]byte, 1)))(t)
	mute.types("\x03")
	l.finish()
	mute.wait()

	stuck := r.sitDown("site")
	fmt.Fprint(l.tunnel().Accept(), "\x1b[?1049hstuck\x1b]0;")
	stuck.sees("stuck").types(strings.Repeat("never read ", 100_000) + "\r~.").sees("\x1b\\[\\?1049l")
	l.finish()
	stuck.sees("was cut").leaves(0)

	// It says that the run has ended, and leaves the stream hanging.
	hanging := r.sitDown("site")
	l.tunnel().Accept()
	l.finish()
	hanging.sees("was cut").leaves(0)

	// It floods as many connections as there may be, none of which is read, and gives an awful reason for one.
	p := r.playpen("forward", "site", "0:80")
	tunnel := l.tunnel()
	f := forwarder{p, strings.TrimSpace(p.shows("\n").stdout.String())}
	var sent atomic.Int64
	for i := range job.MaxForwarded {
		f.dial()
		stream := tunnel.Accept()
		if i == 0 {
			stream.CloseBecause("\x1b]0;title\a\nplaypen: forged" + strings.Repeat("x", 3000))
		} else {
			go pour(stream, make([]byte, wire.MaxChunk), &sent)
		}
	}
	s.settle(&sent)
	peak, said := peakMemory(t, p), p.says("forged").stderr.String()
	if t.Logf("playpen's peak is %d MiB, after %d MiB", peak>>20, sent.Load()>>20); peak >= hostMemory {
		t.Error("playpen took too much memory")
	}
	if strings.Contains(said, "\x1b") || strings.Count(said, "\n") != 2 || len(said) > 1000 {
		t.Errorf("playpen said %.1000q", said)
	}
	p.signal(syscall.SIGTERM)
	l.finish()
	p.exits(130)
}
