//go:build linux

package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/protocol/text"
)

// grace is how long processes may go on after the command has ended, as the `tee` of
// `exec > >(tee log)` must to write all of its input.
const grace = time.Second

// finish tells the runner how the command ended, and then when no process is left.
// It runs in the process that all of the job's descend from.
func finish(reports *json.Encoder, exit Exit) {
	if !reapAll(unix.WNOHANG) {
		_ = reports.Encode(report{Exit: exit})
		reapAll(0)
	}
	_ = reports.Encode(report{Exit: exit, Empty: true})
}

// reapAll reaps children until wait4 with those options returns none. It reports whether none is left.
func reapAll(options int) bool {
	for {
		reaped, err := unix.Wait4(-1, nil, options|unix.WALL, nil)
		if reaped <= 0 && !errors.Is(err, unix.EINTR) {
			return errors.Is(err, unix.ECHILD)
		}
	}
}

// awaitRemaining waits for the processes that outlive the command, and names those that have to be killed.
func (s *supervisor) awaitRemaining() (names []string, empty bool) {
	// A timeout may kill them while we wait, and then it is too late to ask.
	names = s.job().Names()
	_ = s.control.SetReadDeadline(time.Now().Add(grace))
	var last report
	err := s.reports.Decode(&last)
	switch {
	case err == nil:
		return nil, last.Empty
	case errors.Is(err, os.ErrDeadlineExceeded):
		return s.job().Names(), false
	}
	return names, false
}

// killedNotice is the line that tells the user of the processes that were killed.
func killedNotice(names []string) string {
	const mostNames = 10
	distinct := slices.Compact(slices.Sorted(slices.Values(names)))
	if len(distinct) > mostNames {
		distinct = append(distinct[:mostNames], "and others")
	}
	count := "1 process that was"
	if len(names) > 1 {
		count = fmt.Sprintf("%d processes that were", len(names))
	}
	const format = "playpen: killed %s still running after the job ended (%s); to let such work finish, wait for it"
	return fmt.Sprintf(format, count, text.Line(strings.Join(distinct, ", ")))
}
