//go:build linux && integration

package wheels

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"playpen/storage"
)

// index makes a new current folder, whose index/ is the only place where pip looks.
// Each release is a file's name, and then what it needs, with commas between.
func index(t *testing.T, releases ...string) {
	t.Chdir(t.TempDir())
	t.Setenv("PIP_CONFIG_FILE", os.DevNull)
	t.Setenv("PIP_NO_INDEX", "1")
	t.Setenv("PIP_FIND_LINKS", "index")
	for _, release := range releases {
		parts := strings.Split(release, ", ")
		file, content := parts[0], "source, which is never opened"
		if !strings.HasSuffix(file, ".tar.gz") {
			if strings.Count(file, "-") == 1 {
				file += "-py3-none-any"
			}
			metadata := "Provides-Extra: more\n"
			for _, need := range parts[1:] {
				metadata += "Requires-Dist: " + need + "\n"
			}
			name := strings.Split(file, "-")
			file, content = file+".whl", wheelOf(name[0], name[1], metadata)
		}
		write(t, filepath.Join("index", file), content)
	}
}

// outcome returns the set that r makes followed by the notes on it, or else the error.
func outcome(t *testing.T, r Request) string {
	r.Platform = platform
	entries, notes, err := Gather(t.Context(), r, storage.Blobs(t.TempDir()))
	if err != nil {
		return err.Error()
	}
	var set []string
	for _, f := range List(entries) {
		set = append(set, f.String())
	}
	return fmt.Sprint(set, notes)
}

func TestNoOldVersionIsTakenInSilence(t *testing.T) {
	const here, elsewhere = "-cp311-cp311-manylinux_2_17_x86_64", "-cp311-cp311-manylinux_2_99_x86_64"
	index(t, "speller-0.1", "speller-2.0, reader", "reader-1.0.tar.gz",
		"app-0.1", "app-2.0, speller>=2", "careful-1.0, speller<1",
		"lapsed-0.1", "lapsed-2.0.tar.gz", "both-1.0", "both-1.0.tar.gz",
		"model-0.1", "model-2.0, engine", "engine-1.0"+elsewhere,
		"native-1.0"+here, "native-2.0"+elsewhere, "native-2.0.tar.gz")
	for request, want := range map[string]string{
		"speller":         "no wheel of reader 1.0 (needed by speller 2.0) for 3.11.2/x86_64/glibc-2.36; run `pip wheel",
		"app":             "no wheel of reader 1.0 (needed by speller 2.0, needed by app 2.0)",
		"lapsed":          "or ask for lapsed==0.1",
		"model":           "no wheel of engine 1.0 (needed by model 2.0) for 3.11.2/x86_64/glibc-2.36; add `--only-binary",
		"native both":     "[both==1.0 native==1.0] [took native 1.0, as 2.0 has no wheel for this platform]",
		"speller<1":       "[speller==0.1] []",
		"speller careful": "[careful==1.0 speller==0.1] [took speller 0.1, as 2.0 does not go with the other packages]",
	} {
		if got := outcome(t, Request{Packages: strings.Fields(request)}); !strings.Contains(got, want) {
			t.Errorf("%s: got %q; want %q", request, got, want)
		}
	}
	asked := Request{Packages: []string{"speller", "model"}, Options: []string{"--only-binary=:all:"}}
	if got := outcome(t, asked); !strings.HasPrefix(got, "[model==0.1 speller==0.1]") {
		t.Errorf("with --only-binary: %s", got)
	}
}

func TestRequirementsAsPeopleWriteThem(t *testing.T) {
	index(t, `a-1.0, extra; extra == "more"`, "b-1.0", "b-2.0", "c-1.0", "extra-1.0", "unbuilt-1.0.tar.gz")
	t.Setenv("PIP_REQUIRE_VIRTUALENV", "true")
	t.Setenv("no_proxy", "127.0.0.1")
	server := httptest.NewServer(http.FileServer(http.Dir(".")))
	defer server.Close()
	write(t, "sub/base.txt", "b\n-c limits.txt\n")
	write(t, "sub/limits.txt", "b<2\nunused==9\n")
	write(t, "project/pyproject.toml", "")
	hash := " --hash=sha256:" + storage.RefOf([]byte("source, which is never opened")).Digest.String()
	mixed := "\ufeff# é\r\nA[more] \\\r\n  >=1 # why\r\n-r sub/base.txt\r\ngone; sys_platform == 'win32'\r\n" +
		"--no-binary b\r\nc @ " + server.URL + "/index/c-1.0-py3-none-any.whl"
	for content, want := range map[string]string{
		mixed:                     "[a==1.0 b==1.0 c==1.0 extra==1.0] [--no-binary is ignored",
		"a\nunbuilt":              "no wheel of unbuilt 1.0 (from line 2 of r.txt)",
		"unbuilt==1.0" + hash:     "no wheel of unbuilt 1.0 (from line 1 of r.txt)",
		"a\n-e ./project":         "/project (from line 2 of r.txt) is source code",
		"a\nb @ file:///not/here": "b @ file:///not/here (from line 2 of r.txt) names a file that is not on this computer",
		"a\n# caf\xe9":            "line 2 of r.txt is not UTF-8",
		"--require-hashes\nb":     "(line 2)",
		"b==1.0\nb>1":             "requested b>1",
	} {
		if got := outcome(t, Request{Files: []string{write(t, "r.txt", content)}}); !strings.Contains(got, want) {
			t.Errorf("%q: got %q; want %q", content, got, want)
		}
	}
	piped := Request{Files: []string{"-"}, Stdin: strings.NewReader("b")}
	piped.Constraints = []string{server.URL + "/sub/limits.txt"}
	if got := outcome(t, piped); got != "[b==1.0] []" {
		t.Errorf("from stdin and a URL: %s", got)
	}
}
