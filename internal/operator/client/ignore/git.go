package ignore

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/unicode/norm"

	"playpen/internal/protocol/pattern"
)

const gitTimeout = time.Minute

// trackedBy returns a function that lists what git tracks in dir, with the folders that hold it. Each path starts
// with base. Git is asked at the first call. With no repository, or no git, nothing is tracked and so less is sent.
func trackedBy(dir, base string) func() map[string]bool {
	return sync.OnceValue(func() map[string]bool {
		tracked := map[string]bool{}
		for name := range strings.SplitSeq(askGit(dir, "ls-files", "-z"), "\x00") {
			addWithFolders(tracked, base+name)
		}
		return tracked
	})
}

// askGit returns what git prints, which is nothing if it fails.
func askGit(dir string, args ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
	defer cancel()
	// The repository may be a stranger's, and core.fsmonitor is the one setting that makes ls-files run a program.
	safely := []string{"-c", "core.fsmonitor=", "-c", "safe.directory=*"}
	git := exec.CommandContext(ctx, "git", append(safely, args...)...)
	git.Dir = dir
	// Under a git hook, these variables would name another repository.
	git.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") })
	answer, _ := git.Output()
	return strings.TrimSuffix(string(answer), "\n")
}

// rulesFromElsewhere returns the rules of the user's own ignore file, of the repository's info/exclude, and of the
// .gitignore files above dir. There are none if dir is in no repository, or is itself ignored there.
func rulesFromElsewhere(dir string) (rules pattern.Rules, _ error) {
	exclude := askGit(dir, "rev-parse", "--path-format=absolute", "--git-path", "info/exclude")
	if exclude == "" {
		return nil, nil
	}
	prefix := askGit(dir, "rev-parse", "--show-prefix")
	if prefix != "" && askGit(dir, "check-ignore", "--no-index", "../"+path.Base(prefix)) != "" {
		return nil, nil
	}
	configHome := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(os.Getenv("HOME"), ".config"))
	own := cmp.Or(askGit(dir, "config", "--path", "core.excludesFile"), filepath.Join(configHome, "git", "ignore"))
	files := [][2]string{{own, prefix}, {exclude, prefix}}
	for above := prefix; above != ""; _, above, _ = strings.Cut(above, "/") {
		files = append(files, [2]string{dir + strings.Repeat("/..", strings.Count(above, "/")) + "/.gitignore", above})
	}
	for _, file := range files {
		read, err := readGitRules(file[0], "")
		if err != nil {
			return nil, err
		}
		for _, r := range read {
			r.Above = norm.NFC.String(file[1])
			rules = append(rules, r)
		}
	}
	return rules, nil
}

func addWithFolders(set map[string]bool, name string) {
	for name = path.Clean(norm.NFC.String(name)); !set[name]; name = path.Dir(name) {
		set[name] = true
	}
}
