//go:build linux

package live

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// attachTimeout is how long the sender of a job has to open its stream.
const attachTimeout = 30 * time.Second

// serveStream lets the holder of the job's key in, and has serve answer its channels until they end.
func (e *execution) serveStream(
	ctx context.Context, serve func(context.Context, <-chan ssh.NewChannel) (sandbox.Exit, error),
) (sandbox.Exit, error) {
	defer e.Stream.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		select {
		case <-e.box.Done():
			stop(e.box.Err())
		case <-ctx.Done():
		}
		e.Stream.Close()
	}()
	channels, err := authenticate(e.Stream, e.Live.Key)
	if err != nil {
		reason := "nobody opened the connection with the key that was signed for it"
		return sandbox.Exit{Status: job.ExitPlaypen, Reason: reason}, context.Cause(ctx)
	}
	defer func() { go rejectAll(channels) }()
	exit, err := serve(ctx, channels)
	return exit, cmp.Or(err, context.Cause(ctx))
}

func rejectAll(channels <-chan ssh.NewChannel) {
	for channel := range channels {
		_ = channel.Reject(ssh.Prohibited, "the job was not signed for that")
	}
}

// authenticate is the server's side of the SSH connection in a stream. The host carries that stream, but lacks the
// key, so it cannot type into a shell. Nothing depends on the server's own key, which is made up for the occasion.
func authenticate(stream io.ReadWriteCloser, authorizedKey string) (<-chan ssh.NewChannel, error) {
	signed, _, _, _, err := ssh.ParseAuthorizedKey([]byte(authorizedKey))
	if err != nil {
		return nil, err
	}
	config := &ssh.ServerConfig{MaxAuthTries: 2}
	config.PublicKeyCallback = func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), signed.Marshal()) {
			return nil, errors.New("that key was not signed")
		}
		return nil, nil
	}
	own, err := wire.NewStreamKey()
	if err != nil {
		return nil, err
	}
	config.AddHostKey(own)
	defer time.AfterFunc(attachTimeout, func() { stream.Close() }).Stop()
	_, channels, requests, err := ssh.NewServerConn(wire.AsNetConn(stream), config)
	if err != nil {
		return nil, err
	}
	go ssh.DiscardRequests(requests)
	return channels, nil
}
