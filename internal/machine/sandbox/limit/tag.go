//go:build linux

package limit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A Tag tells the processes of one command from the others in its sandbox, with or without cgroups.
//
// It is kept as the soft limit on file locks. Linux has ignored that limit since 2.4, but a process still inherits it,
// also through setsid and after its parent has gone, and shows it to all. A process that drops its tag only
// outlives its command, as it could by asking an older process to start it.
type Tag uint64

// NewTag returns a tag that no other command has.
func NewTag() Tag { return Tag(1<<40 + rand.Uint64N(1<<52)) }

// Take gives the tag to this process, and so to all that it starts from now on.
func (t Tag) Take() error {
	err := unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(t), Max: unix.RLIM_INFINITY})
	if err != nil {
		return fmt.Errorf("the runner has a limit on file locks (%w); start it with `ulimit -x unlimited`", err)
	}
	return nil
}

// Tag returns the process's tag, or zero.
func (p Process) Tag() (tag Tag) {
	_, line, _ := strings.Cut(read(p.dir, "limits"), "Max file locks")
	_, _ = fmt.Sscan(line, &tag)
	return tag
}

// Tagged returns the processes that have the tag and their descendants, leaving out those that have ended.
// The process with the PID except does not count, and so neither do its children that lack the tag.
func (j Job) Tagged(tag Tag, except int) []Process {
	hasTag := func(p Process) bool { return p.Tag() == tag }
	others := slices.DeleteFunc(j.Processes(), func(p Process) bool { return p.PID == except })
	return slices.DeleteFunc(withDescendants(others, hasTag), Process.HasEnded)
}
