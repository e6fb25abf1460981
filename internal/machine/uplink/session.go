package uplink

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"playpen/internal/protocol/wire"
)

// A Session is a control channel that is opened again whenever it is cut. It is safe for concurrent use.
type Session struct {
	// Revoked, if set, is called whenever the host refuses this machine's key.
	Revoked func()
	// NewKey, if set, is called when a connection has been made with another key than the last. Its error ends that.
	NewKey func() error

	id     Identity
	hello  func() wire.Hello
	handle func(*Control, wire.Message)

	mu sync.Mutex
	// control is the newest connection, and refused is the host's reason while it refuses our key.
	control *Control
	refused error
	// changed is closed and replaced whenever one of those two changes.
	changed chan struct{}
}

// NewSession returns a Session that is not yet connected. Each connection starts with what hello returns,
// and gives its messages to handle as Link.Control does.
func NewSession(id Identity, hello func() wire.Hello, handle func(*Control, wire.Message)) *Session {
	return &Session{id: id, hello: hello, handle: handle, changed: make(chan struct{})}
}

// Connect makes one attempt, and must not be called beside KeepConnected.
// The connection ends with ctx, if not before.
func (s *Session) Connect(ctx context.Context) (*Control, error) {
	link, err := Dial(ctx, s.id)
	if err != nil {
		return nil, err
	}
	isNewKey := !bytes.Equal(link.id.Seed, s.id.Seed)
	s.id.Seed = link.id.Seed
	if isNewKey && s.NewKey != nil {
		if err := s.NewKey(); err != nil {
			link.Close()
			return nil, err
		}
	}
	c, err := link.Control(s.hello(), s.handle)
	if err == nil {
		s.set(c, nil)
	}
	return c, err
}

func (s *Session) set(c *Control, refused error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.control, s.refused, s.changed = cmp.Or(c, s.control), refused, make(chan struct{})
}

func (s *Session) state() (_ *Control, changed <-chan struct{}, refused error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.control, s.changed, s.refused
}

// Latest returns the newest connection, which may have been cut, or nil if there has been none.
func (s *Session) Latest() *Control {
	c, _, _ := s.state()
	return c
}

// KeepConnected connects, and connects again after each cut, until ctx ends.
func (s *Session) KeepConnected(ctx context.Context, logf func(format string, args ...any)) {
	retry := Backoff{Logf: logf}
	for c := s.Latest(); ; {
		if c != nil {
			since := time.Now()
			<-c.Done()
			if time.Since(since) > maxBackoff { // A host that cuts us off at once does not get quick retries.
				retry = Backoff{Logf: logf}
			}
			if !retry.Wait(ctx, ErrCut) {
				return
			}
		}
		var err error
		if c, err = s.Connect(ctx); err == nil {
			logf("connected to the host as %s", s.id.Name)
			retry.said = ""
			continue
		}
		if IsRefusal(err) {
			s.set(nil, err)
			if s.Revoked != nil {
				s.Revoked()
			}
		}
		if !retry.Wait(ctx, err) {
			return
		}
	}
}

// Await returns a live connection once there is one. It fails with the host's refusal if this machine has been
// revoked, and with ErrCut if ctx ends first.
func (s *Session) Await(ctx context.Context) (*Control, error) {
	for {
		c, changed, refused := s.state()
		if refused != nil {
			return nil, refused
		}
		if c != nil && !c.IsCut() {
			return c, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ErrCut
		}
	}
}
