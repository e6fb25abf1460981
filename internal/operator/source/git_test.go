//go:build integration

package source

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestGitAppliesTheDiff(t *testing.T) {
	s, patch := awkwardDiff(t, false)
	git := exec.Command("git", "apply", "--whitespace=nowarn")
	git.Dir, git.Stdin = s.Folder(), strings.NewReader(patch)
	if said, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s\n%s", err, said, patch)
	}
	holds(t, s, awkwardTheirs)
	if info, _ := os.Stat(filepath.Join(s.Folder(), "script")); info.Mode()&0o100 == 0 {
		t.Error("the script cannot be executed")
	}
}
