//go:build linux && integration

package source

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"playpen/internal/protocol/refusal"
)

func TestGitAppliesTheDiff(t *testing.T) {
	sent, theirs := with(awkwardSent), with(awkwardTheirs)
	for seed := range 300 {
		name := fmt.Sprint("random/", seed)
		sent[name], theirs[name] = someText(2*seed), someText(2*seed+1)
	}
	for i := range 2 * maxFineEdits {
		sent["long"] += fmt.Sprintln(i, "a\n", i)
		theirs["long"] += fmt.Sprintln(i, "b\n", i)
	}
	s := shown(t, sent, theirs, sent)
	patch, err := Diff{s.record.Shown, s.client.Share.Blobs()}.Text(t.Context(), false)
	check(t, err)
	execute(t, s.Folder(), patch, "git", "apply", "--whitespace=nowarn")
	holds(t, s, theirs)
	if info, _ := os.Stat(filepath.Join(s.Folder(), "script")); info.Mode()&0o100 == 0 {
		t.Error("the script cannot be executed")
	}
}

func execute(t *testing.T, dir, stdin string, words ...string) {
	t.Helper()
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", words, err, said)
	}
}

func TestRenamesOnADiskThatIgnoresCase(t *testing.T) {
	dir := t.TempDir()
	execute(t, dir, "", "sh", "-ec", "truncate -s 8M disk; mkntfs -qFf disk; mkdir m; lowntfs-3g -o ignore_case disk m")
	t.Cleanup(func() { execute(t, dir, "", "umount", "m") })
	// Every file is executable there, and is listed in lower case.
	onDisk := func(name string, sent, theirs files) *Source {
		s := shown(t, sent, theirs, nil)
		s.record.Folder = filepath.Join(dir, "m", name)
		sent.writeTo(t, s.Folder())
		return s
	}
	sent, theirs := files{"readme": "#!1", "d/f": "#!2"}, files{"README": "#!1", "D/f": "#!2"}
	s := onDisk("whole", sent, theirs)
	check(t, apply(t, s))
	holds(t, s, sent)

	s = onDisk("parts", sent, theirs)
	if err := apply(t, s, "README"); !refusal.Is(err, refusal.Conflict) {
		t.Errorf("got %v", err)
	}
	check(t, apply(t, s, "D"))
	check(t, apply(t, s, "d"))
	holds(t, s, sent)

	s = onDisk("twins", files{"f": "#!"}, files{"f": "#!", "new": "#!1", "NEW": "#!2"})
	if err := apply(t, s); err == nil {
		t.Error("one file was written over another")
	}
	holds(t, s, files{"f": "#!"})
}
