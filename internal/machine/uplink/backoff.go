package uplink

import (
	"context"
	"math/rand/v2"
	"time"
)

const maxBackoff = 5 * time.Second

// A Backoff spaces out attempts, and says each cause of failure once.
type Backoff struct {
	Logf func(format string, args ...any)
	// Delay is the last pause, which the next one doubles.
	Delay time.Duration
	said  string
}

// Wait pauses after a failure, and reports whether to try again.
func (b *Backoff) Wait(ctx context.Context, cause error) bool {
	if ctx.Err() != nil {
		return false
	}
	if cause.Error() != b.said {
		b.said = cause.Error()
		b.Logf("%v; trying again", cause)
	}
	b.Delay = min(max(2*b.Delay, 50*time.Millisecond), maxBackoff)
	select {
	case <-time.After(b.Delay/2 + rand.N(b.Delay/2)):
		return true
	case <-ctx.Done():
		return false
	}
}
