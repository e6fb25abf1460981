//go:build linux

package live

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"

	"golang.org/x/crypto/ssh"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// servePort connects each channel to the job's port, until the stream ends.
func (e *execution) servePort(ctx context.Context, channels <-chan ssh.NewChannel) (sandbox.Exit, error) {
	ctx, cancel := context.WithCancel(ctx)
	var open sync.WaitGroup
	defer open.Wait()
	defer cancel()
	// The sender keeps to its limit. The rest is for connections that it has closed, and we have not yet.
	slots := make(chan struct{}, 2*job.MaxForwarded)
	for request := range channels {
		if request.ChannelType() != wire.ChannelForward || len(slots) == cap(slots) {
			_ = request.Reject(ssh.ResourceShortage, "too many connections are open")
			continue
		}
		slots <- struct{}{}
		open.Go(func() {
			defer func() { <-slots }()
			e.connect(ctx, request)
		})
	}
	return sandbox.Exit{}, nil
}

func (e *execution) connect(ctx context.Context, request ssh.NewChannel) {
	conn, err := e.box.Dial(e.Live.Port)
	if errors.Is(err, syscall.ECONNREFUSED) {
		err = fmt.Errorf("nothing listens on port %d in the workspace; start its server there", e.Live.Port)
	}
	if err != nil {
		_ = request.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if channel, requests, err := request.Accept(); err == nil {
		wire.SpliceChannel(conn, channel, requests)
	}
}
