//go:build linux

package e2e

import (
	"io"
	"net"
	"os"
	"testing"

	"playpen/internal/protocol/wire"
)

// To the client, this is a host that dies once it has recorded the run.
func TestSubmissionWhoseAnswerIsLostIsFollowed(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	behind := r.path("behind")
	check(t, os.Rename(r.home.Socket(), behind))
	l := must(net.Listen("unix", r.home.Socket()))(t)
	l.(*net.UnixListener).SetUnlinkOnClose(false)
	defer l.Close()
	run := r.sh("echo once")
	client := must(l.Accept())(t)
	host := must(net.Dial("unix", behind))(t)
	defer host.Close()
	go func() { _, _ = io.Copy(host, client) }()
	check(t, must(wire.NewConn(host).Receive())(t).Decode(nil))
	check(t, os.Rename(behind, r.home.Socket()))
	client.Close()
	run.exits(0).prints("once\n")
	if runs := decode[[]report](r.playpen("runs", "--json")); len(runs) != 1 {
		t.Errorf("the ledger has %+v", runs)
	}
}
