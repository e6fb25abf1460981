//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
)

const (
	// jobID is in a range that distributions, systemd and container tools leave unused.
	jobID  = 1879100000
	nobody = 65534
)

// Owner returns the user and group that jobs really run as. An ordinary user can
// use only their own; root uses one that owns nothing on the machine.
func Owner() (uid, gid int) {
	if os.Geteuid() != 0 {
		return os.Geteuid(), os.Getegid()
	}
	return unusedID(), unusedID()
}

// Chown gives a file or folder to Owner. It follows no link.
func Chown(path string) error {
	uid, gid := Owner()
	if uid == os.Geteuid() {
		return nil
	}
	err := os.Lchown(path, uid, gid)
	if errors.Is(err, syscall.EINVAL) {
		return unavailable(errors.New("root has no other user to run jobs as"))
	} else if errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("%w; set $PLAYPEN_RUNNER_HOME to a folder on a local Linux file system", err)
	}
	return err
}

var unusedID = sync.OnceValue(func() int {
	ranges, _ := os.ReadFile("/proc/self/uid_map")
	for line := range strings.Lines(string(ranges)) {
		var first, outside, count int64
		if _, err := fmt.Sscan(line, &first, &outside, &count); err == nil && first <= jobID && jobID < first+count {
			return jobID
		}
	}
	return nobody // In a container, which has few IDs.
})
