//go:build linux

package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/protocol/text"
)

// grace is how long processes may go on after the command has ended, as the `tee` of
// `exec > >(tee log)` must to write all of its input.
const grace = time.Second

// awaitRemaining waits for the processes that outlive a sandbox's only command, and names those that are still there.
func (s *Sandbox) awaitRemaining(ctx context.Context, p *Process) (names []string, empty bool) {
	if p.isLast() {
		return nil, true
	}
	// A limit may kill them while we wait, and then it is too late to ask.
	names = s.supervisor.job().Names()
	select {
	case <-p.last:
		return nil, true
	case <-time.After(grace):
		return s.supervisor.job().Names(), false
	case <-ctx.Done():
	case <-s.Done():
	}
	return names, false
}

// Settle gives the processes that a command has left in a live sandbox up to a second to finish what they are
// writing. It returns once its logs are closed or all of those processes are asleep, as a server soon is.
func (s *Sandbox) Settle(tag Tag, logsClosed <-chan struct{}) {
	// A search can miss work that one process hands to another, so it takes two quiet ones in a row.
	for quiet, began := 0, time.Now(); quiet < 2 && time.Since(began) < grace; {
		select {
		case <-logsClosed:
			return
		case <-time.After(2 * time.Millisecond):
		}
		quiet++
		if slices.ContainsFunc(s.supervisor.job().Tagged(tag, 0), limit.Process.IsBusy) {
			quiet = 0
		}
	}
}

// killedNotice is the line that tells the user of the processes that were killed.
func killedNotice(names []string) string {
	count := "1 process that was"
	if len(names) > 1 {
		count = fmt.Sprintf("%d processes that were", len(names))
	}
	const format = "playpen: killed %s still running after the job ended (%s); to let such work finish, wait for it"
	return fmt.Sprintf(format, count, listNames(names))
}

// listNames lists the names of processes, which the job has chosen, for a person to read.
func listNames(names []string) string {
	const mostNames = 10
	distinct := slices.Compact(slices.Sorted(slices.Values(names)))
	if len(distinct) > mostNames {
		distinct = append(distinct[:mostNames], "and others")
	}
	return text.Line(strings.Join(distinct, ", "))
}
