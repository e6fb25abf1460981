package source

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/pattern"
	"playpen/internal/protocol/refusal"
	"playpen/storage"
	"playpen/storage/tree"
)

// Between these three, a file is changed in every way that can be applied.
var (
	allSent = files{
		"edited": "1\n", "gone/deep/f": "x", "merged": "a\n-\n-\ne\n", "to-folder": "f", "to-file/f": "f",
		"to-link": "f", "from-link": "-> edited", "link-to-folder": "-> gone", "yours": "1\n", "alike": "1\n",
	}
	allTheirs = files{
		"edited": "#!2\n", "new/é f": "", "merged": "a\n-\n-\nE\n", "to-folder/f": "f", "to-file": "f",
		"to-link": "-> edited", "from-link": "f", "link-to-folder/f": "f", "yours": "1\n", "alike": "2\n",
	}
	yourEdits = files{"merged": "A\n-\n-\ne\n", "yours": "2\n", "alike": "2\n", "unsent": "secret"}
)

func with(f files, more ...files) files {
	f = maps.Clone(f)
	for _, other := range more {
		maps.Copy(f, other)
	}
	return f
}

var allMerged = with(allTheirs, yourEdits, files{"merged": "A\n-\n-\nE\n"})

func holds(t *testing.T, s *Source, want files) {
	t.Helper()
	if got := readFiles(t, s.Folder()); !maps.Equal(got, want) {
		t.Errorf("the folder holds\n%q, and not\n%q", got, want)
	}
}

func TestApplyWritesEveryKindOfChange(t *testing.T) {
	s := shown(t, allSent, allTheirs, with(allSent, yourEdits))
	check(t, os.Chmod(filepath.Join(s.Folder(), "edited"), 0o640))
	check(t, apply(t, s))
	holds(t, s, allMerged)
	if info, _ := os.Stat(filepath.Join(s.Folder(), "edited")); info.Mode() != 0o750 {
		t.Errorf("the mode is %v", info.Mode())
	}
	left := tree.Compare(s.base, allTheirs.store(t, s.client.Share.Blobs()))
	if exists(filepath.Join(s.Folder(), "gone")) || s.HasShown() || len(left) > 0 {
		t.Errorf("an empty folder or the diff remains, or the next diff has %v", left)
	}
}

func TestAModeMergesWithTheUsersContent(t *testing.T) {
	s := shown(t, files{"f": "1\n"}, files{"f": "1\n"}, files{"f": "mine\n"})
	old, _ := s.base.Find("f")
	executable := tree.Entry{Path: "f", Kind: tree.Executable, Content: old.Content}
	s.record.Shown = []tree.Change{{Path: "f", Old: old, New: executable}}
	check(t, apply(t, s))
	holds(t, s, files{"f": "mine\n"})
	if info, _ := os.Stat(filepath.Join(s.Folder(), "f")); info.Mode() != 0o755 {
		t.Errorf("the mode is %v", info.Mode())
	}
}

// prepared returns a plan that is ready to take its first step.
func prepared(t *testing.T, s *Source) *Plan {
	plan, err := s.Plan(t.Context(), nil)
	check(t, err)
	t.Cleanup(plan.Close)
	check(t, plan.prepare(t.Context()))
	return plan
}

func TestApplyThatIsKilledAfterAnyStepCanBeRunAgain(t *testing.T) {
	for taken, steps := 0, 1; taken <= steps; taken++ {
		s := shown(t, allSent, allTheirs, with(allSent, yourEdits))
		plan := prepared(t, s)
		steps = len(plan.steps)
		for i := range taken {
			check(t, plan.take(i))
		}
		var err error
		s.record, err = readRecord(s.client.Home, s.workspace)
		check(t, err)
		check(t, apply(t, s))
		holds(t, s, allMerged)
	}
}

func TestApplyThatFailsAtAnyStepLeavesAllAsItWas(t *testing.T) {
	for failing, steps := 0, 1; failing < steps; failing++ {
		yours := with(allSent, yourEdits)
		s := shown(t, allSent, allTheirs, yours)
		plan := prepared(t, s)
		steps = len(plan.steps)
		plan.steps[failing].there, _ = os.Stat(t.TempDir()) // So it seems to have been replaced meanwhile.
		if err := plan.takeAll(); err == nil || !strings.Contains(err.Error(), "nothing was written") {
			t.Fatalf("step %d gave %v", failing, err)
		}
		plan.clearStaging()
		holds(t, s, yours)
	}
}

func TestAConflictWritesNothing(t *testing.T) {
	outside := t.TempDir()
	for name, c := range map[string]struct{ sent, theirs, yours files }{
		"the same line":         {files{"f": "1\n"}, files{"f": "2\n"}, files{"f": "3\n"}},
		"you deleted it":        {files{"f": "1\n"}, files{"f": "2\n"}, files{}},
		"they deleted it":       {files{"f": "1\n"}, files{}, files{"f": "3\n"}},
		"not sent":              {files{}, files{".env": "2\n"}, files{".env": "secret"}},
		"your folder":           {files{"d/a": "1"}, files{"d": "2"}, files{"d/a": "1", "d/unsent": "secret"}},
		"your file is a link":   {files{"f": "1\n"}, files{"f": "2\n"}, files{"f": "-> g", "g": "1\n"}},
		"through a link inside": {files{}, files{"l/f": "2"}, files{"l": "-> d", "d/g": "1"}},
		"through a link":        {files{}, files{"l/f": "2"}, files{"l": "-> " + outside}},
		"a link to your link":   {files{}, files{"new": "-> l/f"}, files{"l": "-> " + outside}},
		"git under another name": {
			files{}, files{"meta/hooks/pre-commit": "#!"}, files{"meta/HEAD": "", "meta/objects/o": "", "meta/refs/r": ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := shown(t, c.sent, with(c.theirs, files{"harmless": "1"}), c.yours)
			if err := apply(t, s); !refusal.Is(err, refusal.Conflict) {
				t.Errorf("got %v", err)
			}
			holds(t, s, c.yours)
			check(t, apply(t, s, "./harmless"))
			holds(t, s, with(c.yours, files{"harmless": "1"}))
		})
	}
	if len(readFiles(t, outside)) > 0 {
		t.Error("a file was written outside")
	}
}

func TestApplyNeverWritesInTheHostsFolder(t *testing.T) {
	s := shown(t, files{}, files{}, files{})
	s.record.Folder = filepath.Dir(string(s.client.Home))
	planted := files{filepath.Base(string(s.client.Home)) + "/keys/retired/x.pub": "key"}
	s.record.Shown = tree.Compare(s.base, planted.store(t, s.client.Share.Blobs()))
	if err := apply(t, s); !refusal.Is(err, refusal.Conflict) {
		t.Errorf("got %v", err)
	}
}

func TestTheHostChecksWhatAMachineLists(t *testing.T) {
	s := shown(t, files{"tracked.log": "1"}, files{}, files{})
	s.record.Rules = pattern.Rules{pattern.Parse("*.log", ""), pattern.Parse("build/", "sub/")}
	content := storage.RefOf([]byte("2"))
	file := func(name string) tree.Change {
		return tree.Change{Path: name, New: tree.Entry{Kind: tree.File, Content: content}}
	}
	link := func(name, to string) tree.Change {
		return tree.Change{Path: name, New: tree.Entry{Kind: tree.Link, Target: to}}
	}
	accepted := func(outputs []job.Output, changes ...tree.Change) (names []string, _ error) {
		got, _, err := s.check(job.Changes{Changes: changes}, outputs)
		for _, c := range got {
			names = append(names, c.Path)
		}
		return names, err
	}
	delivered := []job.Output{{Ref: content}}
	got, err := accepted(delivered,
		file("tracked.log"), file("build/f"), file(".github/x"), link("d/up", "../tracked.log"),
		file("new.log"), file("sub/build/f"),
		file(".git/config"), file("a/.GIT/hooks/x"), file(".g\u200cit/x"), file("git~1/x"), file(".git ./x"),
		file(".git::$INDEX_ALLOCATION/x"), file(`b\.git\x`), file("c/.git"),
		file("bare/HEAD"), file("bare/config"), file("bare/objects/k"), file("bare/refs/k"),
		link("l1", "/etc"), link("l2", ".."), link("d/l3", "../../x"), link("d/l4", "up/.."), link("l5", ".Git/config"))
	if want := []string{".github/x", "build/f", "d/up", "tracked.log"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for name, changes := range map[string][]tree.Change{
		"outside": {file("../x")}, "absolute": {file("/x")}, "below a link": {link("l", "d"), file("l/x")},
	} {
		if got, err := accepted(delivered, changes...); err == nil {
			t.Errorf("%s: got %q", name, got)
		}
	}
	if got, err := accepted(nil, file("from-the-share")); err == nil {
		t.Errorf("content that was not delivered gave %q", got)
	}
}
