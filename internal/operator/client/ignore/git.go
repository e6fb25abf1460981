package ignore

import (
	"context"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/unicode/norm"
)

const gitTimeout = time.Minute

// trackedBy returns a function that lists what git tracks in dir, with the folders that hold it. Each path starts
// with base. Git is asked at the first call. With no repository, or no git, nothing is tracked and so less is sent.
func trackedBy(dir, base string) func() map[string]bool {
	return sync.OnceValue(func() map[string]bool {
		ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
		defer cancel()
		// The repository may be a stranger's, and core.fsmonitor is the one setting that makes ls-files run a program.
		git := exec.CommandContext(ctx, "git", "-c", "core.fsmonitor=", "-c", "safe.directory=*", "ls-files", "-z")
		git.Dir = dir
		// Under a git hook, these variables would name another repository.
		git.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") })
		listing, _ := git.Output()

		tracked := map[string]bool{}
		for name := range strings.SplitSeq(string(listing), "\x00") {
			addWithFolders(tracked, base+name)
		}
		return tracked
	})
}

func addWithFolders(set map[string]bool, name string) {
	for name = path.Clean(norm.NFC.String(name)); !set[name]; name = path.Dir(name) {
		set[name] = true
	}
}
