package source

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// awkward has a change of each kind that a diff could garble or hide.
var awkwardSent, awkwardTheirs = files{
	"crlf": "a\r\nb\r\n", "no end": "a", "emptied": "a\n", "empty": "", "image": "\x00\x01\x02", "to-link": "a\n",
	"latin": "caf\xe9\n", "script": "echo\n", "old image": "\x00\x00", "to-folder": "a\n", "to-file/f": "a\n",
}, files{
	"crlf": "a\r\nB\r\n", "no end": "b", "emptied": "", "new empty é": "", "to-link": "-> crlf",
	"image": strings.Repeat("\x00\x01\xfe", 100), "latin": "th\xe9\n", "script": "#!echo\n",
	"erased": "evil\x1b[2K\rinnocent\n", "reordered": "a \u202e b\n", "nul": "# \x00\nthe line that is to be hidden\n",
	"line\nbreak \x1b[2J": "a\n", `"quoted" \`: "a\n", "space at the end ": "a\n", "link\x1b": "-> \x1b[2J",
	"--- a": "--- a/x\n+++ b/x\n@@ -1 +1 @@\n", "to-folder/f": "a\n", "to-file": "a\n",
}

func awkwardDiff(t *testing.T, onlyToRead bool) (*Source, string) {
	s := shown(t, awkwardSent, awkwardTheirs, awkwardSent)
	patch, err := Diff{s.record.Shown, s.client.Share.Blobs()}.Text(t.Context(), onlyToRead)
	check(t, err)
	return s, patch
}

func TestDiffCannotDriveATerminalOrHideALine(t *testing.T) {
	for _, onlyToRead := range []bool{true, false} {
		_, patch := awkwardDiff(t, onlyToRead)
		if strings.ContainsAny(strings.ReplaceAll(patch, "\r\n", ""), "\x00\x1b\r\u202e") || !utf8.ValidString(patch) {
			t.Errorf("it is not plain: %q", patch)
		}
		for _, line := range []string{
			`# +evil\x1b[2K\rinnocent`, `# +a \u202e b`, "# +the line that is to be hidden", `# +th\xe9`, "+B\r",
			`+++ "b/line\012break \033[2J"` + "\t", "new mode 100755", "diff --git a/new empty é b/new empty é",
		} {
			if !strings.Contains(patch, "\n"+line+"\n") {
				t.Errorf("it lacks %q", line)
			}
		}
		if strings.Contains(patch, "GIT binary patch") == onlyToRead {
			t.Errorf("with onlyToRead %t it is:\n%s", onlyToRead, patch)
		}
	}
}

func TestFilesThatToolsActOnAreKnown(t *testing.T) {
	actsByItself := newActsByItself()
	for name, want := range map[string]bool{
		".envrc": true, "tests/conftest.py": true, ".github/workflows/ci.yml": true, "Makefile": true, "x/HEAD": true,
		"web/package.json": true, "a.pth": true, "src/app.py": false, "README.md": false, "docs/makefile.md": false,
	} {
		if actsByItself(name) != want {
			t.Errorf("%s should give %t", name, want)
		}
	}
}
