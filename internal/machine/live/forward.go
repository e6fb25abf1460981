//go:build linux

package live

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// servePort connects each stream of the tunnel to the job's port, until the tunnel ends.
func (e *execution) servePort(ctx context.Context, tunnel *wire.Tunnel) (sandbox.Exit, error) {
	ctx, cancel := context.WithCancel(ctx)
	var open sync.WaitGroup
	defer open.Wait()
	defer cancel()
	// The sender keeps to its limit. The rest is for connections that it has closed, and we have not yet.
	slots := make(chan struct{}, 2*job.MaxForwarded)
	for stream := tunnel.Accept(); stream != nil; stream = tunnel.Accept() {
		if len(slots) == cap(slots) {
			stream.CloseBecause("the server in the workspace has left too many connections unread; restart it")
			continue
		}
		slots <- struct{}{}
		open.Go(func() {
			defer func() { <-slots }()
			e.connect(ctx, stream)
		})
	}
	return sandbox.Exit{}, nil
}

func (e *execution) connect(ctx context.Context, stream *wire.Stream) {
	port := e.Live.Port
	conn, err := e.box.Dial(port)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		stream.CloseBecause(fmt.Sprintf("nothing listens on port %d in the workspace; start its server there", port))
	case err != nil:
		stream.CloseBecause(fmt.Sprintf("cannot reach port %d in the workspace: %v; check on its server", port, err))
	default:
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		wire.Splice(conn.(*net.TCPConn), conn, stream)
	}
}
