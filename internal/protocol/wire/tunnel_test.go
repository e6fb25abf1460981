package wire

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"golang.org/x/crypto/ssh"
)

func tunnelKey(t *testing.T) (_ ssh.Signer, authorized string) {
	key, err := NewTunnelKey()
	if err != nil {
		t.Fatal(err)
	}
	return key, string(ssh.MarshalAuthorizedKey(key.PublicKey()))
}

func tunnelPair(t *testing.T) (playpen, runner *Tunnel) {
	near, far := streamPair()
	key, authorized := tunnelKey(t)
	accepted := make(chan *Tunnel)
	go func() {
		runner, _ := AcceptTunnel(far, authorized)
		accepted <- runner
	}()
	playpen, err := DialTunnel(near, key)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(playpen.Close)
	return playpen, <-accepted
}

func TestTunnelOpensOnlyForTheSignedKey(t *testing.T) {
	near, far := streamPair()
	_, authorized := tunnelKey(t)
	other, _ := tunnelKey(t)
	go func() {
		if tunnel, err := DialTunnel(near, other); err == nil {
			tunnel.Close()
		}
	}()
	if _, err := AcceptTunnel(far, authorized); err == nil {
		t.Error("another key was let in")
	}
}

func TestUnreadStreamHoldsLittleAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		playpen, runner := tunnelPair(t)
		stalled, source := playpen.Open(), runner.Accept()
		go func() { _, _ = source.Write(make([]byte, 16<<20)) }()
		if synctest.Wait(); stalled.Held() != 256<<10 {
			t.Errorf("%d bytes are held", stalled.Held())
		}
		other, echo := playpen.Open(), runner.Accept()
		go func() {
			_, _ = io.Copy(echo, echo)
			echo.CloseWrite()
		}()
		_, _ = io.WriteString(other, "hello")
		other.CloseWrite()
		if got, err := io.ReadAll(other); string(got) != "hello" || err != nil {
			t.Errorf("read %q: %v", got, err)
		}
		other.Close()
		if synctest.Wait(); len(playpen.streams) != 1 || len(runner.streams) != 1 {
			t.Error("a closed stream is still kept")
		}
		runner.Close()
		if _, err := io.ReadAll(stalled); !errors.As(err, new(*ClosedError)) {
			t.Errorf("the end of the tunnel gave %v", err)
		}
	})
}

func TestTunnelEndsWhenTheRunnerBeginsAnything(t *testing.T) {
	chunk := ssh.Marshal(tunnelMessage{Stream: "1", Data: []byte("x")})
	padded := ssh.Marshal(tunnelMessage{Stream: "1", Body: make([]byte, 100_000), Data: []byte("x")})
	for name, misbehave := range map[string]func(*Tunnel){
		"a stream":            func(runner *Tunnel) { runner.Open() },
		"padded data":         func(runner *Tunnel) { _, _, _ = runner.conn.SendRequest(string(OpStream), false, padded) },
		"a size":              func(runner *Tunnel) { runner.Resize(Terminal{}) },
		"an SSH channel":      func(runner *Tunnel) { _, _, _ = runner.conn.OpenChannel("session", nil) },
		"a call":              func(runner *Tunnel) { _, _, _ = runner.conn.SendRequest(string(OpStream), true, chunk) },
		"an unknown request":  func(runner *Tunnel) { _, _, _ = runner.conn.SendRequest("other", false, chunk) },
		"a malformed request": func(runner *Tunnel) { _, _, _ = runner.conn.SendRequest(string(OpStream), false, nil) },
	} {
		synctest.Test(t, func(t *testing.T) {
			playpen, runner := tunnelPair(t)
			go misbehave(runner)
			if synctest.Wait(); !isClosed(playpen.Ended()) {
				t.Errorf("the tunnel is open after %s", name)
			}
		})
	}
}
