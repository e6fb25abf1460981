package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openRoot(t *testing.T) *os.Root {
	root, err := os.OpenRoot(t.TempDir())
	check(t, err)
	t.Cleanup(func() { root.Close() })
	return root
}

func TestParseBlock(t *testing.T) {
	for code, want := range map[string]string{
		"print(1)": ".block.py", "\uFEFF# filename: /work/pkg/a.py\r\n1": "pkg/a.py",
		"# filename: ../a\n1": "", "# filename: a/\n1": "", " \n": "", "\xff": "",
	} {
		b, err := ParseBlock(code, " PY ")
		if want == "" && !errors.As(err, new(BadBlockError)) || want != "" && (err != nil || b.Filename != want) {
			t.Errorf("%q gives %+v, %v", code, b, err)
		}
	}
}

func TestAnswerIsShortAndHarmless(t *testing.T) {
	a := Answer{output: "\x1b[31mhead\u202e" + strings.Repeat("é", MaxText) + "tail", files: []string{"plot.png"}}
	exitCode := a.AddFailure(refusal.WorkspaceRemoved.With(nil))
	got := a.Text("Run 1\n", "print less")
	for _, want := range []string{
		"Run 1\nhead\uFFFDé", "cut here; print less", "tail\n[playpen] ", "destroyed", "plot.png",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the answer lacks %q", want)
		}
	}
	if len(got) > MaxText || exitCode != 125 {
		t.Errorf("%d bytes, and exit code %d", len(got), exitCode)
	}
}

func TestWorkDirSendsEachChangeOnce(t *testing.T) {
	dir := openRoot(t)
	var seen map[string]string
	send := func() (names []string) {
		dest, w := openRoot(t), workDir{path: dir.Name(), seen: seen}
		check(t, w.copyChanges(&Copier{dest: dest, home: home.Host(filepath.Join(dir.Name(), "host"))}))
		seen = w.seenAfter(nil)
		names, err := fs.Glob(dest.FS(), "*")
		check(t, err)
		return names
	}
	check(t, dir.Mkdir("host", 0o700))
	for _, name := range []string{"a", "b", ".hidden", "id_rsa", "host/config.toml"} {
		check(t, dir.WriteFile(name, []byte("1"), 0o600))
	}
	first := send()
	check(t, dir.WriteFile("b", []byte("22"), 0o600))
	if second := send(); !slices.Equal(first, []string{"a", "b"}) || !slices.Equal(second, []string{"b"}) {
		t.Errorf("sent %q, and then %q", first, second)
	}
}

func TestWorkDirFollowsPlaypenignoreAndNotGitignore(t *testing.T) {
	dir, dest := openRoot(t), openRoot(t)
	for name, content := range map[string]string{
		".playpenignore": "*.log\n!.npmrc\n!id_rsa\n", ".gitignore": "data\n",
		"a.log": "", ".npmrc": "", "id_rsa": "", "id_dsa": "", "data": "",
	} {
		check(t, dir.WriteFile(name, []byte(content), 0o600))
	}
	w := workDir{path: dir.Name()}
	check(t, w.copyChanges(&Copier{dest: dest, home: home.Host(t.TempDir())}))
	if sent, _ := fs.Glob(dest.FS(), "*"); !slices.Equal(sent, []string{".npmrc", "data", "id_rsa"}) {
		t.Errorf("sent %q", sent)
	}
}

func TestARefusedWorkDirIsNotCreated(t *testing.T) {
	host := t.TempDir()
	w := workDir{path: filepath.Join(host, "work")}
	err := w.copyChanges(&Copier{dest: openRoot(t), home: home.Host(host)})
	if _, statErr := os.Stat(w.path); err == nil || statErr == nil {
		t.Errorf("copying gives %v, and looking for the folder gives %v", err, statErr)
	}
}

func TestAFileThatHasBecomeALinkIsNotCopied(t *testing.T) {
	dir := openRoot(t)
	check(t, dir.WriteFile(".secret", nil, 0o600))
	check(t, dir.Symlink(".secret", "link"))
	if err := (&Copier{dest: openRoot(t)}).copy(dir, "link"); err == nil {
		t.Error("the link was followed")
	}
}

func TestAnswerTellsWhatALiveWorkspaceHasLost(t *testing.T) {
	outcome := job.Outcome{State: job.Succeeded, Restarted: "the runner was restarted"}
	var a Answer
	a.AddRun(&client.Result{Run: job.Run{State: job.Succeeded, Outcome: outcome}}, client.Policy{})
	if got := a.Text("", ""); !strings.Contains(got, outcome.Restarted) {
		t.Errorf("the answer is %q", got)
	}
}
