//go:build linux

package runner

import (
	"context"
	"math/rand/v2"
	"time"
)

const maxBackoff = 5 * time.Second

// A backoff spaces out attempts, and says each cause of failure once.
type backoff struct {
	logf  func(format string, args ...any)
	delay time.Duration
	said  string
}

// wait reports whether to try again.
func (b *backoff) wait(ctx context.Context, cause error) bool {
	if ctx.Err() != nil {
		return false
	}
	if cause.Error() != b.said {
		b.said = cause.Error()
		b.logf("%v; trying again", cause)
	}
	b.delay = min(max(2*b.delay, 50*time.Millisecond), maxBackoff)
	select {
	case <-time.After(b.delay/2 + rand.N(b.delay/2)):
		return true
	case <-ctx.Done():
		return false
	}
}
