package control

import (
	"bytes"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

const (
	// MaxUnsigned bounds the text that a machine may add to a run's record.
	MaxUnsigned = 64 << 10
	// maxItems bounds the values in a message's body, since each takes far more memory than "{},".
	maxItems = MaxUnsigned + 1000
	// maxText bounds an answer or a line of the log, since either may quote the machine.
	maxText = 2000
	// logBurst is how many lines of the host's log a machine may cause at once. After that it gets one a second.
	logBurst = 100
)

// A limiter keeps one machine, over all its connections, from crowding out the others.
type limiter struct {
	// turn is taken for each message, so that a machine has at most one being decoded or waiting for the host.
	// Only that machine's own sessions ever wait for it.
	turn sync.Mutex
	// lines limits what it adds to the log.
	lines *rate.Limiter
}

func (srv *Server) limiter(machine string) *limiter {
	l, _ := srv.limiters.LoadOrStore(machine, &limiter{lines: NewLogLimiter()})
	return l.(*limiter)
}

// NewLogLimiter returns the limit on the lines of the log that a peer can cause at will.
func NewLogLimiter() *rate.Limiter { return rate.NewLimiter(rate.Every(time.Second), logBurst) }

// LogFor logs something that a machine can cause at will, unless it does so too often.
func (srv *Server) LogFor(machine, format string, args ...any) {
	if srv.limiter(machine).lines.Allow() {
		srv.Logf("%s", text.Clip(fmt.Sprintf(format, args...), maxText))
	}
}

// Decode returns the body of a machine's message, unless it would take too much memory.
func Decode[T any](m wire.Message) (body T, err error) {
	if bytes.Count(m.Body, []byte(",")) > maxItems {
		return body, wire.Final("a %.20s message is over the limit of %d items", m.Op, maxItems)
	}
	err = m.Decode(&body)
	return body, err
}
