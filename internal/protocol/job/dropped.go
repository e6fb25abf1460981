package job

import (
	"fmt"
	"slices"
	"strings"

	"playpen/internal/protocol/text"
)

// The reasons for skipping something that has no content to bring back. They are part of the stored results, and
// runners in golden images send them, so they never change. Any other reason means that an output was dropped.
const (
	SkippedLink    = "symbolic link"
	SkippedPipe    = "named pipe"
	SkippedSpecial = "not a regular file"
	// SkippedMore follows "and N" in the entry that sums up more of those three than can be listed.
	SkippedMore = " more links and special files"
)

// Dropped reports whether a file with content was not brought back.
func (s Skipped) Dropped() bool {
	harmless := []string{SkippedLink, SkippedPipe, SkippedSpecial}
	return !slices.Contains(harmless, s.Reason) && !strings.HasSuffix(s.Reason, SkippedMore)
}

// CheckComplete returns an error if any of the skipped files was an output that had to be dropped.
func CheckComplete(skipped []Skipped) error {
	i := slices.IndexFunc(skipped, Skipped.Dropped)
	if i < 0 {
		return nil
	}
	return fmt.Errorf("not all outputs came back, starting with %s (%s); write less, or choose among them with --collect",
		text.Clip(skipped[i].Path, 200), text.Clip(skipped[i].Reason, 200))
}

// StdoutCut reports whether a part of the run's stdout may be missing. An Outcome does not say which log was cut,
// but one that was cut at the limit is as long as the limit. If neither is, the machine's disk was full.
func (r Run) StdoutCut() bool {
	atLimit := func(s Stream) bool { return r.Logs[s].Size >= MaxLogSize-MaxCutMarkSize }
	return r.Outcome.Truncated && (atLimit(Stdout) || !atLimit(Stderr))
}
