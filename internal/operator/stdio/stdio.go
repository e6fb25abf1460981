// Package stdio is the front end for the Python package, which keeps one `playpen stdio` as its child.
//
// Each message is one line of JSON with the id of a call. Python starts a call by naming a method. It may then send
// "cancel", or "approved" in answer to a question. We send events, and end each call with a "result" or an "error".
// No call depends on another, so Python loses nothing by starting another child. The protocol is private to the two,
// and they refuse each other's messages if their versions differ.
package stdio

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
)

const (
	version        = 2
	maxMessageSize = 256 << 20
)

// A request is a message from Python.
type request struct {
	ID       int64           `json:"id"`
	Version  int             `json:"version"`
	Method   string          `json:"method"`
	Params   json.RawMessage `json:"params"`
	Cancel   bool            `json:"cancel"`
	Approved *bool           `json:"approved"`
}

// A call is one method that is being carried out.
type call struct {
	client   *client.Client
	send     func(kind string, value any)
	cancel   context.CancelFunc
	verdicts chan bool
	sessions *sessions
}

type server struct {
	client *client.Client
	// calls holds a *call for each id.
	calls    sync.Map
	running  sync.WaitGroup
	sessions sessions

	sending sync.Mutex
	out     *json.Encoder
}

// Serve answers until in ends or ctx does. It then cancels the runs that are under way, and waits for them.
func Serve(ctx context.Context, h home.Host, in io.Reader, out io.Writer) error {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A Python that dies must not orphan its jobs.
	s := &server{client: client.New(h), out: json.NewEncoder(out)}
	defer s.client.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer s.sessions.stopIfOrphaned(ctx, h, os.Getppid())
	defer s.running.Wait()
	requests := make(chan request)
	go func() { stop(read(in, requests)) }()
	for {
		select {
		case r := <-requests:
			s.handle(ctx, r)
		case <-ctx.Done():
			if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		}
	}
}

func read(in io.Reader, requests chan<- request) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxMessageSize)
	for lines.Scan() {
		var r request
		if err := json.Unmarshal(lines.Bytes(), &r); err != nil {
			return fmt.Errorf("this command is for the Python package, and cannot read its input: %w", err)
		}
		requests <- r
	}
	return lines.Err()
}

func (s *server) handle(ctx context.Context, r request) {
	known, _ := s.calls.Load(r.ID)
	c, underWay := known.(*call)
	switch {
	case r.Method != "":
		s.start(ctx, r)
	case underWay && r.Cancel:
		c.cancel()
	case underWay && r.Approved != nil && len(c.verdicts) == 0:
		c.verdicts <- *r.Approved
	}
}

func (s *server) start(ctx context.Context, r request) {
	c := &call{client: s.client.Renewed(), verdicts: make(chan bool, 1), sessions: &s.sessions}
	ctx, c.cancel = context.WithCancel(ctx)
	c.send = func(kind string, value any) {
		s.sending.Lock()
		defer s.sending.Unlock()
		_ = s.out.Encode(map[string]any{"id": r.ID, kind: value}) // If Python has gone, our input ends too.
	}
	s.calls.Store(r.ID, c)
	s.running.Go(func() {
		defer s.calls.Delete(r.ID)
		defer c.cancel()
		result, err := c.carryOut(ctx, r)
		if err != nil {
			c.send("error", explain(err))
		} else {
			c.send("result", result)
		}
	})
}
