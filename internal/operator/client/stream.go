package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

const (
	// handshakeTimeout is how long a runner has to answer on a stream, and endTimeout to say how its run ended.
	handshakeTimeout = 30 * time.Second
	endTimeout       = 10 * time.Second
)

// A Stream is a shell or a forwarded port that has started. Its bytes go straight to the runner, in an SSH connection
// whose key was made for this run alone and is named in its signed job.
type Stream struct {
	ssh.Conn
	ID string
	// Ended is closed once the connection has ended, for whatever reason.
	Ended <-chan struct{}

	follower *Follower
	// over is closed once run and err say how the run ended. GiveUp stops the wait for that.
	over   chan struct{}
	giveUp context.CancelFunc
	run    job.Run
	err    error
}

// OpenStream submits r, which is a shell or a forwarded port, and connects to it. Its stderr, which holds Playpen's own
// notices, goes to notices. Call End on the result.
func OpenStream(ctx context.Context, c *Client, r Request, notices io.Writer, note func(string)) (*Stream, error) {
	key, err := wire.NewStreamKey()
	if err != nil {
		return nil, err
	}
	r.Live.Key = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key.PublicKey())))
	d, err := c.Prepare(ctx, r)
	if err != nil {
		return nil, err
	}
	f, err := c.Submit(ctx, d, note)
	d.Close()
	if err != nil {
		return nil, err
	}
	f.Logs = [...]io.Writer{io.Discard, notices}
	following, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	s := &Stream{ID: f.ID, follower: f, over: make(chan struct{}), giveUp: giveUp}
	go func() {
		defer close(s.over)
		s.run, s.err = f.Wait(following)
	}()
	if err = s.connect(ctx, c, key); err == nil {
		return s, nil
	}
	_ = c.Socket.Cancel(context.WithoutCancel(ctx), s.ID) // If the host is down, the runner gives up by itself.
	if run, _ := s.End(); run.State == job.Refused {
		return nil, run.WhyRefused()
	}
	return nil, fmt.Errorf("cannot connect to run %s: %w; try again", s.ID, err)
}

func (s *Stream) connect(ctx context.Context, c *Client, key ssh.Signer) error {
	raw, err := c.Socket.Stream(ctx, s.ID)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	conn, channels, requests, err := ssh.NewClientConn(wire.AsNetConn(raw), "", &ssh.ClientConfig{
		Auth: []ssh.AuthMethod{ssh.PublicKeys(key)},
		// The machine is not trusted, whoever it is. A login is good only for the connection that it was made on.
		HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	go ssh.DiscardRequests(requests)
	go func() {
		defer close(ended)
		for channel := range channels {
			_ = channel.Reject(ssh.Prohibited, "a machine may open nothing")
		}
	}()
	s.Conn, s.Ended = conn, ended
	return nil
}

// End closes the connection, and waits a little to hear how the run ended.
func (s *Stream) End() (job.Run, error) {
	if s.Conn != nil {
		s.Close()
	}
	defer s.follower.Release()
	defer s.giveUp()
	defer time.AfterFunc(endTimeout, s.giveUp).Stop()
	<-s.over
	if errors.Is(s.err, context.Canceled) {
		return s.run, fmt.Errorf("the connection to the workspace was cut; "+
			"`playpen machines` shows whether its machine is back, and `playpen show %s` how this ended", s.ID)
	}
	return s.run, s.err
}

// Forward passes each connection that l accepts to the job's port, until l is closed. Note is told why one failed.
func (s *Stream) Forward(l net.Listener, note func(string)) {
	slots := make(chan struct{}, job.MaxForwarded)
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // Out of descriptors, for now.
			continue
		}
		if len(slots) == cap(slots) {
			note(fmt.Sprintf("closed a connection, as the limit of %d are open; close some others", job.MaxForwarded))
			conn.Close()
			continue
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			defer conn.Close()
			channel, requests, err := s.OpenChannel(wire.ChannelForward, nil)
			if rejected, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
				note("closed a connection: " + text.Clip(rejected.Message, 300))
			} else if err == nil {
				wire.SpliceChannel(conn, channel, requests)
			}
		}()
	}
}
