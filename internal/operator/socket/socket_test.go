package socket

import (
	"errors"
	"net"
	"path/filepath"
	"testing"

	"playpen/internal/cli/unixsocket"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/wire"
)

func TestOnlyAServerThatIsGoneOrStoppingIsDown(t *testing.T) {
	c := Client(filepath.Join(t.TempDir(), "socket"))
	if _, err := c.Status(t.Context()); !errors.Is(err, ErrDown) {
		t.Errorf("with no socket: %v", err)
	}
	// This is how a released server answers a request that it does not know.
	released := wire.Final("the running playpen-serve is of another version; restart it")
	for answer, want := range map[error]error{nil: ErrDown, errors.New("stopping"): ErrDown, released: released} {
		l, err := unixsocket.Listen(string(c))
		if err != nil {
			t.Fatal(err)
		}
		go answerOnce(l, answer)
		if err := c.Apply(t.Context(), ledger.Change{}); err == nil || err.Error() != want.Error() {
			t.Errorf("the answer %v became %v", answer, err)
		}
		l.Close()
	}
	if _, err := c.Status(t.Context()); !errors.Is(err, ErrDown) {
		t.Errorf("with a socket that was left behind: %v", err)
	}
}

// answerOnce fails one request. If the answer is nil, it hangs up instead.
func answerOnce(l net.Listener, answer error) {
	stream, err := l.Accept()
	if err != nil {
		return
	}
	defer stream.Close()
	conn := wire.NewConn(stream)
	if m, err := conn.Receive(); err == nil && answer != nil {
		_ = conn.Send(m.Reply(nil, answer))
	}
}
