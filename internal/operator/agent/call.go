package agent

import (
	"cmp"
	"context"
	"time"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
)

// DefaultPatience is how much longer than its timeout a run may take, for queueing and transfers.
const DefaultPatience = 15 * time.Minute

// A Call waits for runs on behalf of a program. Nobody is there to interrupt it, so every wait has a deadline.
type Call struct {
	Client   *client.Client
	Patience time.Duration
	// Submitted, if set, is told each run's ID as soon as there is one.
	Submitted func(id string)
}

// Run returns a run that has ended, or that ctx has cancelled. If the error is a NotRunError, none of the job ran.
func (c Call) Run(ctx context.Context, r client.Request) (*client.Result, error) {
	limits, err := r.Limits(job.Limits{TimeoutMS: job.DefaultTimeout.Milliseconds()})
	if err != nil {
		return nil, NotRunError{err}
	}
	timeout := limits.Timeout()
	if r.Endless && r.Timeout == "" {
		timeout = job.MaxTimeout
	}
	limited, cancel := c.limit(ctx, timeout)
	defer cancel()

	result, err := c.Client.Run(limited, r, c.Submitted)
	ended := result != nil && result.Run.State.Final()
	cutShort := !ended || result.Run.State == job.Cancelled
	switch {
	case ctx.Err() != nil && !ended:
		result = cancelled(result)
	case ctx.Err() == nil && limited.Err() != nil && cutShort:
		return result, context.Cause(limited)
	case err != nil:
		return result, NotRunError{err}
	case !ended:
		return result, result.Err
	}
	return result, nil
}

// limit ends ctx with a refusal once a job with that timeout has used up our patience.
func (c Call) limit(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	gaveUp := refusal.GaveUp.With(refusal.Fields{"limit": text.Duration(timeout + c.Patience)})
	return context.WithTimeoutCause(ctx, timeout+c.Patience, gaveUp)
}

// cancelled marks a run whose end is not known as cancelled. It may be nil.
func cancelled(result *client.Result) *client.Result {
	result = cmp.Or(result, &client.Result{})
	result.Run.State, result.Run.Outcome = job.Cancelled, job.Ended(job.Cancelled, "")
	return result
}

// A NotRunError says why none of a job ran.
type NotRunError struct{ error }

func (e NotRunError) Unwrap() error { return e.error }

// NotRun marks err as the reason why none of a job ran.
func NotRun(err error) error { return NotRunError{err} }
