package agent

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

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

func TestABlockThatLooksBesideItselfRunsInWork(t *testing.T) {
	for code, want := range map[string]bool{
		"Flask(__name__)": true, "Blueprint('a',\n __name__, url_prefix='/')": true, "Quart(import_name=__name__)": true,
		"Flask('__main__')": true, "sys.modules[__name__]": true, "from dotenv import load_dotenv": true,
		"from decouple import config": true, "inspect.stack()[0].filename": true, `cd "$(dirname "$0")"`: true,
		"if __name__ == '__main__': main()": false, `if (__name__ == "__main__"): main()`: false,
		"logging.getLogger(__name__)": false, "print(type(e).__name__, os.environ)": false,
	} {
		var live job.Live
		if (Block{Code: code, Filename: job.UnnamedPythonBlock}).mark(&live); live.InWork != want {
			t.Errorf("%q gives %v", code, live.InWork)
		}
	}
}

func TestOnlyARunBesideItOutdatesAnOutput(t *testing.T) {
	submitted := time.Now()
	seen := Seen{
		"newer":          {Landed: submitted.Add(time.Second), Searched: 3},
		"older":          {Landed: submitted.Add(time.Second), Searched: 1},
		"clock has gone": {Landed: submitted.Add(-time.Second), Searched: 3},
	}
	isOutdated := seen.outdated(&client.Result{Run: job.Run{Submitted: submitted}, Outputs: job.Results{Searched: 2}})
	for name := range seen {
		if got := isOutdated(job.Output{Path: name}); got != (name == "newer") {
			t.Errorf("%q gives %v", name, got)
		}
	}
}

func TestADamagedRecordIsNotTakenForAnEmptyOne(t *testing.T) {
	h, w := home.Host(t.TempDir()), job.Workspace{ID: job.NewID(), Name: "w"}
	check(t, changeSeen(t.Context(), h, w, func(Seen) error { return nil }))
	check(t, os.WriteFile(seenPath(h, w), []byte("{"), 0o600))
	if _, err := readSeen(h, w); err == nil {
		t.Error("it was read")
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

func copierFor(t *testing.T, h string, seen Seen) *Copier {
	c, err := newCopier(home.Host(h), seen)
	check(t, err)
	t.Cleanup(c.close)
	return c
}

func TestWorkDirSendsEachChangeOnce(t *testing.T) {
	dir := openRoot(t)
	seen := Seen{}
	send := func() (names []string) {
		c := copierFor(t, filepath.Join(dir.Name(), "host"), seen)
		check(t, WorkDir(dir.Name()).CopyChanges(c))
		maps.Copy(seen, c.fresh)
		names, err := fs.Glob(c.dest.FS(), "*")
		check(t, err)
		return names
	}
	check(t, dir.Mkdir("host", 0o700))
	for _, name := range []string{"a", "b", ".hidden", "id_rsa", "host/config.toml"} {
		check(t, dir.WriteFile(name, []byte("1"), 0o600))
	}
	first := send()
	check(t, dir.WriteFile("b", []byte("2"), 0o600))
	check(t, dir.Chtimes("b", time.Unix(1, 0), time.Unix(1, 0)))
	check(t, dir.Chtimes("a", time.Unix(1, 0), time.Unix(1, 0)))
	check(t, dir.Chmod("a", 0o700))
	if second := send(); !slices.Equal(first, []string{"a", "b"}) || !slices.Equal(second, []string{"b"}) {
		t.Errorf("sent %q, and then %q", first, second)
	}
}

func TestWorkDirFollowsPlaypenignoreAndNotGitignore(t *testing.T) {
	dir, c := openRoot(t), copierFor(t, t.TempDir(), nil)
	for name, content := range map[string]string{
		".playpenignore": "*.log\n!.npmrc\n!id_rsa\n", ".gitignore": "data\n",
		"a.log": "", ".npmrc": "", "id_rsa": "", "id_dsa": "", "data": "",
	} {
		check(t, dir.WriteFile(name, []byte(content), 0o600))
	}
	check(t, WorkDir(dir.Name()).CopyChanges(c))
	if sent, _ := fs.Glob(c.dest.FS(), "*"); !slices.Equal(sent, []string{".npmrc", "data", "id_rsa"}) {
		t.Errorf("sent %q", sent)
	}
}

func TestARefusedWorkDirIsNotCreated(t *testing.T) {
	host := t.TempDir()
	dir := filepath.Join(host, "work")
	err := WorkDir(dir).CopyChanges(copierFor(t, host, nil))
	if _, statErr := os.Stat(dir); err == nil || statErr == nil {
		t.Errorf("copying gives %v, and looking for the folder gives %v", err, statErr)
	}
}

func TestAFileThatHasBecomeALinkIsNotCopied(t *testing.T) {
	dir := openRoot(t)
	check(t, dir.WriteFile(".secret", nil, 0o600))
	check(t, dir.Symlink(".secret", "link"))
	if err := copierFor(t, "", nil).copy(dir, "link", origin{}); err == nil {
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

func TestNoNameFromAMachineLeadsOutOrStopsAConversation(t *testing.T) {
	dir, host := openRoot(t), t.TempDir()
	var result client.Result
	for name, from := range map[string]string{"a": "../out", "b": "/abs", "c": strings.Repeat("x", 300), "%2Ed": ".d"} {
		check(t, dir.WriteFile(name, nil, 0o600))
		result.Outputs.Outputs = append(result.Outputs.Outputs, job.Output{Path: name, EscapedFrom: from})
	}
	check(t, WorkDir(dir.Name()).Record(t.Context(), home.Host(host), &result))
	c := copierFor(t, host, nil)
	check(t, WorkDir(dir.Name()).CopyChanges(c))
	if sent, _ := fs.Glob(c.dest.FS(), "*"); !slices.Equal(sent, []string{".d", "a", "b", "c"}) {
		t.Errorf("sent %q", sent)
	}
}

func TestEdit(t *testing.T) {
	for _, c := range []struct {
		content string
		edit    Edit
		want    string
	}{
		{"a b\xff", Edit{Old: "a", New: "c"}, "c b\xff"},
		{"a a", Edit{Old: "a", All: true}, " "},
		{"a\r\nb\r\n", Edit{Old: "a\nb", New: "c\nd"}, "c\r\nd\r\n"},
		{"a\r\n", Edit{Old: "a", New: "a\nb"}, "a\r\nb\r\n"},
		{"a\r\nb\nc\n", Edit{Old: "b\nc", New: "c\nb"}, "a\r\nc\nb\n"},
		{"a\rb\rc", Edit{Old: "a\nb", New: "x\ny\nz"}, "x\ry\rz\rc"},
		{"0\na\r\nb\nc\rd\r\n", Edit{Old: "a\nb\nc\nd", New: "A\nB\nC\nD"}, "0\nA\r\nB\nC\rD\r\n"},
		{"a\r\nb a\nb a\rb", Edit{"a\nb", "c\nd", true}, "c\r\nd c\nd c\rd"},
		{"a\r\nb\r\n", Edit{Old: "\nb\n"}, "a"},
		{"a\r\nb\r\n", Edit{Old: "\r", All: true}, "a\nb\n"},
		{"a\nb\n", Edit{"\n", "\r\n", true}, "a\r\nb\r\n"},
		{"a\r\nb", Edit{Old: "a\n\nb"}, "old_text is not in the file"},
		{"a\r\nb a\nb", Edit{Old: "a\nb"}, "old_text is in 2 places"},
		{"a a", Edit{Old: "a"}, "old_text is in 2 places"},
		{"a", Edit{Old: "b"}, "old_text is not in the file"},
		{"a", Edit{All: true}, "old_text is empty"},
		{strings.Repeat("a", 1<<14), Edit{"a", strings.Repeat("b", 1<<13), true}, "the file would be over the limit"},
	} {
		got, _, err := c.edit.apply(c.content)
		if err == nil && got != c.want || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%.40q gives %.40q, %v", c.content, got, err)
		}
	}
}
