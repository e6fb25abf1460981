package control

import (
	"bytes"
	"fmt"
	"sync"
	"time"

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

	mu sync.Mutex
	// paidUntil is when the machine will have earned the lines that it has caused.
	paidUntil time.Time
}

func (srv *Server) limiter(machine string) *limiter {
	l, _ := srv.limiters.LoadOrStore(machine, new(limiter))
	return l.(*limiter)
}

func (l *limiter) allowLine() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	debt := max(0, time.Until(l.paidUntil))
	if debt >= logBurst*time.Second {
		return false
	}
	l.paidUntil = time.Now().Add(debt + time.Second)
	return true
}

// LogFor logs something that a machine can cause at will, unless it does so too often.
func (srv *Server) LogFor(machine, format string, args ...any) {
	if srv.limiter(machine).allowLine() {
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
