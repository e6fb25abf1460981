package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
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
	// resultTimeout is how long it has to deliver the log of a shell that has ended by itself.
	resultTimeout = 5 * time.Minute
	// maxReason caps what is shown of a runner's own words.
	maxReason = 300
)

// A Stream is a shell or a forwarded port that has started. Its bytes go straight to the runner, in a tunnel
// whose key was made for this run alone and is named in its signed job.
type Stream struct {
	*wire.Tunnel
	ID string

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
	key, err := wire.NewTunnelKey()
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
	go func() {
		<-s.over // No honest runner ends its run while there is more to read.
		raw.Close()
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeTimeout, errors.New("its machine does not answer"))
	defer cancel()
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	if s.Tunnel, err = wire.DialTunnel(raw, key); err != nil {
		return cmp.Or(context.Cause(ctx), errors.New(text.Clip(err.Error(), maxReason)))
	}
	return nil
}

// AwaitResult waits until the run has ended, as it should soon once its shell has. A long log takes a while to deliver.
func (s *Stream) AwaitResult(ctx context.Context) {
	select {
	case <-s.over:
	case <-ctx.Done():
	case <-time.After(resultTimeout):
	}
}

// End closes the connection, and waits a little to hear how the run ended.
func (s *Stream) End() (job.Run, error) {
	if s.Tunnel != nil {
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
func (s *Stream) Forward(l *net.TCPListener, note func(string)) {
	note = withoutRepeats(note)
	slots := make(chan struct{}, job.MaxForwarded)
	for {
		conn, err := l.AcceptTCP()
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
			if reason := wire.Splice(conn, conn, s.Open()); reason != "" {
				note("closed a connection: " + text.Clip(reason, maxReason))
			}
		}()
	}
}

// withoutRepeats leaves out a line that has only just been said. A browser tries a dead port many times over.
func withoutRepeats(note func(string)) func(string) {
	var mu sync.Mutex
	var last string
	var said time.Time
	return func(line string) {
		mu.Lock()
		defer mu.Unlock()
		if line != last || time.Since(said) > time.Minute {
			last, said = line, time.Now()
			note(line)
		}
	}
}
